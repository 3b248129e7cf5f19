//! Regular expressions in RE2's syntax, as Go and Argo take them. Matching is linear in the text, whatever the pattern.

use regex::{Regex, RegexBuilder};

use super::Invalid;
use super::text::excerpt;

const MAX_BYTES: usize = 1024;
/// The regex crate tells a pattern's size only by whether it fits a limit.
const SIZES: [usize; 5] = [4 << 10, 16 << 10, 64 << 10, 256 << 10, 1 << 20];
/// For all the patterns of one policy file or request.
const MAX_TOTAL_BYTES: usize = 16 << 20;

#[derive(Clone, Debug)]
pub struct Pattern {
    /// Its `as_str` is the pattern in the regex crate's own syntax.
    pub regex: Regex,
    /// About what it takes in memory.
    pub bytes: usize,
}

/// Why a pattern or an expression cannot be used. The complaint's field is empty.
#[derive(Clone, Debug)]
pub enum Refusal {
    /// Argo could not run it either.
    Broken(Invalid),
    /// It is past one of retryd's limits.
    Unsupported(Invalid),
}

impl Refusal {
    pub(super) fn broken(problem: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::Broken(Invalid::new("", problem, fix))
    }

    pub(super) fn unsupported(problem: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::Unsupported(Invalid::new("", problem, fix))
    }

    pub fn at(self, path: &str) -> Invalid {
        let (Self::Broken(invalid) | Self::Unsupported(invalid)) = self;
        invalid.within(path)
    }
}

pub fn pattern(source: &str) -> Result<Pattern, Refusal> {
    if source.len() > MAX_BYTES {
        return Err(Refusal::unsupported(
            format!("has a pattern of {} bytes", source.len()),
            format!("shorten it to {MAX_BYTES}"),
        ));
    }
    let source = translate(source);
    for bytes in SIZES {
        match RegexBuilder::new(&source).size_limit(bytes).dfa_size_limit(4 * bytes).nest_limit(32).build() {
            Ok(regex) => return Ok(Pattern { regex, bytes }),
            Err(regex::Error::CompiledTooBig(_)) => {}
            Err(error) => {
                let reason =
                    excerpt(error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: "));
                return Err(Refusal::broken(format!("has an invalid pattern ({reason})"), "use RE2 syntax"));
            }
        }
    }
    Err(Refusal::unsupported("has too large a pattern", "use smaller repeat counts"))
}

/// For the field whose patterns bring the total to this.
pub fn check_total(path: &str, bytes: usize) -> Result<(), Invalid> {
    if bytes > MAX_TOTAL_BYTES {
        let problem = format!("takes the patterns past {} MiB in all", MAX_TOTAL_BYTES >> 20);
        return Err(Invalid::new(
            path,
            problem,
            r"use fewer, with smaller repeat counts and without classes such as \pL",
        ));
    }
    Ok(())
}

/// Unlike the regex crate, RE2 has ASCII classes and `\Q…\E`, and takes a stray brace, or a bracket in a class, literally.
fn translate(source: &str) -> String {
    let mut rest = source;
    let mut out = String::new();
    let mut in_class = false;
    while let Some(first) = rest.chars().next() {
        let escaped = rest.strip_prefix('\\').and_then(|tail| tail.chars().next());
        let (taken, written) = match (first, escaped) {
            (_, Some(class @ ('w' | 'W' | 'd' | 'D' | 's' | 'S'))) => {
                let set = ascii_class(class);
                if !in_class {
                    (2, format!("[{set}]"))
                } else if rest[2..].starts_with('-') {
                    // RE2 takes a dash after a class literally.
                    (3, format!(r"{set}\-"))
                } else {
                    (2, set)
                }
            }
            (_, Some('Q')) => {
                let quoted = rest[2..].split(r"\E").next().unwrap_or_default();
                ((quoted.len() + 4).min(rest.len()), regex::escape(quoted))
            }
            (_, Some('p' | 'P' | 'x')) if rest[2..].starts_with('{') => {
                verbatim(rest, rest.find('}').map_or(rest.len(), |end| end + 1))
            }
            (_, Some(literal @ ('<' | '>'))) => (2, literal.into()),
            (_, Some(other)) => verbatim(rest, 1 + other.len_utf8()),
            ('[', _) if in_class && rest.starts_with("[:") => {
                verbatim(rest, rest.find(":]").filter(|end| *end > 1).map_or(1, |end| end + 2))
            }
            ('[', _) if !in_class => {
                in_class = true;
                verbatim(
                    rest,
                    ["[^]", "[]", "[^"].iter().find(|start| rest.starts_with(**start)).map_or(1, |start| start.len()),
                )
            }
            (']', _) if in_class => {
                in_class = false;
                verbatim(rest, 1)
            }
            ('[' | '&' | '~', _) if in_class => (1, format!(r"\{first}")),
            ('{', _) if !in_class && !is_repeat(rest) => (1, r"\{".into()),
            _ => verbatim(rest, first.len_utf8()),
        };
        out += &written;
        rest = &rest[taken..];
    }
    out
}

fn ascii_class(letter: char) -> String {
    let name = match letter.to_ascii_lowercase() {
        'w' => "word",
        'd' => "digit",
        _ => "space",
    };
    format!("[:{}{name}:]", if letter.is_uppercase() { "^" } else { "" })
}

fn verbatim(text: &str, length: usize) -> (usize, String) {
    (length, text[..length].into())
}

/// Whether the text starts with `{2}`, `{2,}` or `{2,5}`.
fn is_repeat(text: &str) -> bool {
    let is_counts = |inner: &str| {
        inner.starts_with(|c: char| c.is_ascii_digit())
            && inner.replacen(',', "", 1).bytes().all(|byte| byte.is_ascii_digit())
    };
    text[1..].split_once('}').is_some_and(|(inner, _)| is_counts(inner))
}
