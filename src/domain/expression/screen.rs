//! Checks an expression's tokens: its limits, the errors that Go finds when it compiles, and the silent traps.

use super::functions::ALLOWED;
use super::language::{Dialect, LAST_RETRY, ORDERINGS, contained};
use super::token::{Kind, Tokens, tokens};
use super::traps::trap;
use crate::domain::invalid::suggest;
use crate::domain::pattern::{Refusal, pattern};
use crate::domain::text::excerpt;

const MAX_BYTES: usize = 2048;
const MAX_TOKENS: usize = 256;
const MAX_DEPTH: usize = 10;
/// The crate's grammar backtracks on `[`, so its time multiplies with each level.
const MAX_SQUARE_DEPTH: usize = 2;
const MAX_CONDITIONALS: usize = 8;
const MAX_PATTERNS: usize = 16;
/// The crate compiles them with the default, large caches.
const LEAST_PATTERN_BYTES: usize = 64 << 10;
/// The crate builds every range as a list.
const MAX_RANGE_VALUES: u64 = 4096;

const KEYWORDS: &[&str] =
    &["and", "or", "not", "in", "contains", "startsWith", "endsWith", "matches", "true", "false", "nil"];
const RULE_VARIABLES: &[&str] = &["cause", "fault", "reason", "message", "host", "exitCode", "failures", "seconds"];
const TEXT_OPERATORS: &[&str] = &["contains", "startsWith", "endsWith", "matches"];
/// What may stand beside a whole operand of a comparison.
const BOUNDARIES: &[&str] = &["", "and", "or", "&&", "||", "?", ":", "(", ")", ",", "]", "==", "!="];

pub(super) struct Screened {
    /// The expression as the crate can parse it.
    pub source: String,
    pub traps: Vec<crate::domain::Invalid>,
    pub pattern_bytes: usize,
}

pub(super) fn screen(source: &str, dialect: Dialect) -> Result<Screened, Refusal> {
    if source.len() > MAX_BYTES {
        return Err(Refusal::unsupported(
            format!("is {} bytes long", source.len()),
            format!("shorten it to {MAX_BYTES}"),
        ));
    }
    let tokens = Tokens(tokens(source));
    check_shape(&tokens)?;
    check_ranges(&tokens)?;
    let mut traps = Vec::new();
    let mut pattern_bytes = 0;
    let mut parts: Vec<String> = tokens.0.iter().map(|token| token.text.to_owned()).chain([String::new()]).collect();
    for (at, _) in tokens.0.iter().enumerate().filter(|(_, token)| token.kind == Kind::Name) {
        check_name(&tokens, at, dialect)?;
        pattern_bytes += translate_pattern(&tokens, at, &mut parts)?;
        traps.extend(trap(&tokens, at));
    }
    Ok(Screened { source: rewrite(&tokens, parts), traps, pattern_bytes })
}

fn check_shape(tokens: &Tokens<'_>) -> Result<(), Refusal> {
    if tokens.0.len() > MAX_TOKENS {
        return Err(Refusal::unsupported(
            format!("has {} tokens", tokens.0.len()),
            format!("shorten it to {MAX_TOKENS}"),
        ));
    }
    if tokens.0.iter().filter(|token| matches!(token.text, "matches" | "sprig.regexMatch")).count() > MAX_PATTERNS {
        return Err(Refusal::unsupported(format!("has over {MAX_PATTERNS} patterns"), "join some with |"));
    }
    let mut round = 0usize;
    let mut square = 0usize;
    let mut conditionals = 0;
    for token in &tokens.0 {
        match token.text {
            "(" => round += 1,
            ")" => round = round.saturating_sub(1),
            "[" => square += 1,
            "]" => square = square.saturating_sub(1),
            "?" | "??" => conditionals += 1,
            "{" => {
                return Err(Refusal::unsupported(
                    "holds a brace",
                    "substitute {{…}} first, and use no maps or predicates",
                ));
            }
            "let" | "if" | ";" | "|" | "#" | "$" | "/*" => {
                return Err(Refusal::unsupported(format!("uses {}", token.text), "write it without"));
            }
            _ => {}
        }
        if round + square > MAX_DEPTH || square > MAX_SQUARE_DEPTH || conditionals > MAX_CONDITIONALS {
            return Err(Refusal::unsupported(
                "nests too deeply",
                format!(
                    "use at most {MAX_DEPTH} levels of brackets, {MAX_SQUARE_DEPTH} of them square, and {MAX_CONDITIONALS} of ?"
                ),
            ));
        }
    }
    Ok(())
}

fn check_ranges(tokens: &Tokens<'_>) -> Result<(), Refusal> {
    let mut values = 0u64;
    for at in (0..tokens.0.len()).filter(|at| tokens.text(*at, 0) == "..") {
        let bound = |text: &str| text.parse::<u32>().ok().map(u64::from);
        let negative = tokens.before(at.saturating_sub(1)) == "-";
        let first = at.saturating_sub(1 + usize::from(negative));
        let opens = matches!(tokens.before(first), "in" | "(");
        match (bound(tokens.before(at)), bound(tokens.text(at, 1))) {
            (Some(from), Some(to)) if opens && BOUNDARIES.contains(&tokens.text(at, 2)) => {
                values += if negative { from + to } else { to.saturating_sub(from) };
            }
            _ => {
                return Err(Refusal::unsupported(
                    "has a range that is not two plain numbers",
                    "write it like `in 128..255`",
                ));
            }
        }
    }
    if values > MAX_RANGE_VALUES {
        return Err(Refusal::unsupported(
            format!("has ranges of over {MAX_RANGE_VALUES} values"),
            "compare with < and > instead",
        ));
    }
    Ok(())
}

fn check_name(tokens: &Tokens<'_>, at: usize, dialect: Dialect) -> Result<(), Refusal> {
    let name = tokens.text(at, 0);
    if KEYWORDS.contains(&name) || matches!(tokens.before(at), "." | "?.") {
        return Ok(());
    }
    if tokens.text(at, 1) == "(" {
        return if ALLOWED.contains(&name) {
            Ok(())
        } else if name.starts_with("lastRetry.") {
            Err(Refusal::broken(
                format!("calls {}, but text has no methods", excerpt(name)),
                "use an operator such as contains",
            ))
        } else {
            Err(Refusal::unsupported(
                format!("calls {}, which is not available", excerpt(name)),
                suggest(name, ALLOWED),
            ))
        };
    }
    let own = if dialect == Dialect::Rule { RULE_VARIABLES } else { &[] };
    if name == "retries" && tokens.is_compared_with_number(at) {
        return Err(Refusal::broken("compares retries, which is text, with a number", "write asInt(retries)"));
    }
    if name == "retries" || name.split('.').next() == Some("lastRetry") || own.contains(&name) {
        return Ok(());
    }
    let known = [LAST_RETRY, &["retries"], own].concat();
    Err(Refusal::broken(format!("uses the unknown name {}", excerpt(name)), suggest(name, &known)))
}

/// A pattern must be a literal, so that it is checked and compiled once. Returns what it takes in memory.
fn translate_pattern(tokens: &Tokens<'_>, at: usize, parts: &mut [String]) -> Result<usize, Refusal> {
    let offset = match tokens.text(at, 0) {
        "matches" => 1,
        "sprig.regexMatch" => 2,
        _ => return Ok(0),
    };
    if !tokens.is(at, offset, Kind::Text) || !BOUNDARIES.contains(&tokens.text(at, offset + 1)) {
        return Err(Refusal::unsupported("builds a pattern as it runs", "write the pattern as one quoted string"));
    }
    match contained(|| expr::eval(tokens.text(at, offset), &expr::Context::default())) {
        Ok(expr::Value::String(source)) => {
            let pattern = pattern(&source)?;
            parts[at + offset.unsigned_abs()] = serde_json::Value::from(pattern.regex.as_str()).to_string();
            Ok(pattern.bytes.max(LEAST_PATTERN_BYTES))
        }
        _ => {
            Err(Refusal::broken("has a pattern with a bad escape", r"inside quotes write \\d for \d, or use backticks"))
        }
    }
}

/// Writes what the crate's grammar lacks in terms of what it has. `parts` is the tokens' text, and one more at the end.
fn rewrite(tokens: &Tokens<'_>, mut parts: Vec<String>) -> String {
    let operand_end =
        |start| tokens.seek(start, |text| text != "(" && (BOUNDARIES.contains(&text) || ORDERINGS.contains(&text)));
    for (at, token) in tokens.0.iter().enumerate() {
        match token.text {
            // `a not contains b` is `a contains b == false`.
            "not" if TEXT_OPERATORS.contains(&tokens.text(at, 1)) => {
                parts[at].clear();
                parts[operand_end(at + 2)].insert_str(0, "== false ");
            }
            "!" | "not" if matches!(tokens.text(at, 1), "!" | "not") && !parts[at].is_empty() => {
                parts[at..at + 2].fill(String::new())
            }
            // `sprig.regexMatch(p, s)` is `((s) matches p)`.
            "sprig.regexMatch" if tokens.text(at, 3) == "," => {
                let pattern = std::mem::take(&mut parts[at + 2]);
                parts[at] = "(".into();
                parts[at + 3].clear();
                parts[tokens.seek(at + 2, |text| text == ")")] += &format!(" matches {pattern})");
            }
            name if name.starts_with("sprig.") => parts[at] = parts[at].replace('.', "_"),
            _ => {}
        }
    }
    // `a < b < c` is `a < b && b < c`. Each `b` is copied from before any of this, so that the text stays small.
    let plain = parts.clone();
    for at in (0..tokens.0.len()).filter(|at| ORDERINGS.contains(&tokens.text(*at, 0))) {
        let end = operand_end(at + 1);
        if ORDERINGS.contains(&tokens.text(end, 0)) {
            parts[end].insert_str(0, &format!("&& {} ", plain[at + 1..end].join(" ")));
        }
    }
    parts.join(" ")
}
