//! Keeps users' text short and inert wherever it is stored or shown.

/// How much of a failure's message is stored and matched.
pub const MAX_MESSAGE_BYTES: usize = 4096;

/// The longest prefix of at most `bytes` bytes that ends on a character.
pub fn cut(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// One line with no control or direction-changing characters, safe for a terminal, a log and an SQL text column.
pub fn printable(text: &str) -> String {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return text.into();
    }
    let inert = |c: char| match c {
        '\n' | '\r' | '\t' | '\u{2028}' | '\u{2029}' => ' ',
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => '\u{fffd}',
        c if c.is_control() => '\u{fffd}',
        c => c,
    };
    text.chars().map(inert).collect()
}

/// A printable beginning of the text, fit to stand in a sentence.
pub fn excerpt(text: &str) -> String {
    let text = text.trim();
    let head = cut(text, 300);
    printable(head) + if head.len() < text.len() { "…" } else { "" }
}

/// "1 retry", "3 retries".
pub fn count(number: impl Into<u64>, one: &str, many: &str) -> String {
    let number = number.into();
    format!("{number} {}", if number == 1 { one } else { many })
}

/// "a, b, c and 4 more".
pub fn listing<T: AsRef<str>>(names: &[T]) -> String {
    const SHOWN: usize = 5;
    let shown = names.iter().take(SHOWN).map(AsRef::as_ref).collect::<Vec<_>>().join(", ");
    match names.len().saturating_sub(SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

pub fn contains_any(text: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| text.contains(phrase))
}

/// Whether two names differ only in letter case and separators, as `OutOfMemory` and `out_of_memory` do.
pub fn same_name(a: &str, b: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        name.chars().filter(|c| !matches!(c, '_' | '-' | ' ')).map(|c| c.to_ascii_lowercase())
    }
    letters(a).eq(letters(b))
}
