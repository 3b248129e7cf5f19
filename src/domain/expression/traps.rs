//! Comparisons that are allowed but can never mean what they say.

use super::language::{LAST_RETRY, ORDERINGS};
use super::token::{Kind, Tokens};
use crate::domain::invalid::suggest;
use crate::domain::{Cause, Fault, Invalid, Word};

/// The trap at a name, if there is one.
pub(super) fn trap(tokens: &Tokens<'_>, at: usize) -> Option<Invalid> {
    let name = tokens.text(at, 0);
    // What is compared with a call stands after its closing bracket.
    let end = if tokens.text(at, 1) == "(" { tokens.seek(at + 2, |text| text == ")") } else { at };
    let list = if tokens.text(end, 1) == "not" { 2 } else { 1 };
    let listed = |kind| {
        tokens.text(end, list) == "in"
            && tokens.is(end, list + 1 + isize::from(tokens.text(end, list + 1) == "["), kind)
    };
    let equals_text = matches!(tokens.text(end, 1), "==" | "!=") && tokens.is(end, 2, Kind::Text);
    let is_one_of = |words: &[&str]| words.contains(&tokens.text(end, 2).trim_matches(['"', '\'', '`']));
    let words: Vec<_> = match name {
        "lastRetry.status" => vec!["Failed", "Error"],
        "cause" => Cause::ALL.iter().map(|cause| cause.name()).collect(),
        "fault" => Fault::ALL.iter().map(|fault| fault.name()).collect(),
        _ => Vec::new(),
    };
    let is_number = matches!(
        name,
        "exitCode" | "failures" | "seconds" | "asInt" | "asFloat" | "int" | "float" | "len" | "sprig.int"
    );
    let is_text =
        name.starts_with("lastRetry.") || matches!(name, "retries" | "cause" | "fault" | "reason" | "message" | "host");
    let ordered = ORDERINGS.contains(&tokens.text(at, 1));
    let found = |problem: &str, fix: &str| Some(Invalid::new("", format!("{name} {problem}"), fix));
    let convert = format!("write asInt({name})");
    if tokens.before(at) == "." {
        None
    } else if is_number && (equals_text || listed(Kind::Text)) {
        found("gives a number, so it never equals text", "drop the quotes")
    } else if (is_number || is_text) && at == 0 && tokens.text(end, 1).is_empty() {
        found("is no boolean, so the expression always fails", "compare it with something")
    } else if !is_text {
        None
    } else if name.starts_with("lastRetry.") && !LAST_RETRY.contains(&name) {
        found("does not exist, so it is always nil", &suggest(name, LAST_RETRY))
    } else if tokens.before(at) == "in" {
        found("is text, so `in` always fails on it", &format!("write {name} contains …"))
    } else if ordered && tokens.is(at, 2, Kind::Text) {
        found("is text, so it is ordered by spelling", &convert)
    } else if ordered && tokens.is_compared_with_number(at) {
        found("is text, so ordering it with a number always fails", &convert)
    } else if tokens.is_compared_with_number(at) || listed(Kind::Number) {
        found("is text, so it never equals a number", &convert)
    } else if equals_text && !words.is_empty() && !is_one_of(&words) {
        found("never has that value", &suggest(tokens.text(at, 2), &words))
    } else {
        None
    }
}
