//! Comparisons that are allowed but can never mean what they say.

use super::screen::{LAST_RETRY, ORDERINGS};
use super::token::{Kind, Tokens};
use crate::domain::invalid::suggest;
use crate::domain::{Cause, Fault, Word};

/// The trap at a name, if there is one.
pub(super) fn trap(tokens: &Tokens<'_>, at: usize) -> Option<String> {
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
    Some(match () {
        _ if tokens.text(at, -1) == "." => return None,
        _ if is_number && (equals_text || listed(Kind::Text)) => {
            format!("{name} gives a number, so it never equals text; drop the quotes")
        }
        _ if (is_number || is_text) && at == 0 && tokens.text(end, 1).is_empty() => {
            format!("{name} is no boolean, so the expression always fails; compare it with something")
        }
        _ if !is_text => return None,
        _ if name.starts_with("lastRetry.") && !LAST_RETRY.contains(&name) => {
            format!("{name} does not exist, so it is always nil; {}", suggest(name, LAST_RETRY))
        }
        _ if tokens.text(at, -1) == "in" => {
            format!("{name} is text, so `in` always fails on it; write {name} contains …")
        }
        _ if ordered && tokens.is(at, 2, Kind::Text) => {
            format!("{name} is text, so it is ordered by spelling; write asInt({name})")
        }
        _ if ordered && tokens.is_compared_with_number(at) => {
            format!("{name} is text, so ordering it with a number always fails; write asInt({name})")
        }
        _ if tokens.is_compared_with_number(at) || listed(Kind::Number) => {
            format!("{name} is text, so it never equals a number; write asInt({name})")
        }
        _ if equals_text && !words.is_empty() && !is_one_of(&words) => {
            format!("{name} never has that value; {}", suggest(tokens.text(at, 2), &words))
        }
        _ => return None,
    })
}
