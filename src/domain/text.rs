//! Keeps users' text short and inert wherever it is stored or shown.

use std::borrow::Cow;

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

/// At most this many bytes of the text. Its middle is left out, since an error's cause comes at its end.
pub fn abridge(text: &str, bytes: usize) -> Cow<'_, str> {
    const GAP: &str = " … ";
    if text.len() <= bytes {
        return text.into();
    }
    let room = bytes.saturating_sub(GAP.len());
    let head = cut(text, room * 2 / 5);
    let tail = &text[text.ceil_char_boundary(text.len() - (room - head.len()))..];
    [head, GAP, tail].concat().into()
}

/// Both ends of the text, printable and fit to stand in a sentence.
pub fn excerpt(text: &str) -> String {
    printable(&abridge(text.trim(), 300))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_text_keeps_both_ends_within_its_limit() {
        for length in 0..40 {
            let text = format!("start{}end", "é".repeat(length));
            let short = abridge(&text, 30);
            assert!(short.len() <= 30 && short.starts_with("start") && short.ends_with("end"), "{short}");
            assert_eq!(short == text, text.len() <= 30);
        }
    }
}
