//! The frame around every page, and the small pieces that pages share.

use jiff::Timestamp;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::domain::Word;
use crate::domain::text::excerpt;
use crate::domain::time::show_time;

pub(super) fn document(notice: Option<&str>, content: &Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                link rel="icon" href="data:,";
                title { "retryd" }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                header {
                    h1 { a href="?" { "retryd" } }
                    @if let Some(notice) = notice { span.notice { (notice) } }
                }
                main { (content) }
            }
        }
    }
}

/// A verdict, fault or state, in its colour.
pub(super) fn word(word: impl Word) -> Markup {
    html! { span class={ "word " (word.name()) } { (word.name()) } }
}

pub(super) fn time(time: Timestamp) -> Markup {
    html! { time { (show_time(time)) } }
}

/// A user's name for something, which may be empty or very long.
pub(super) fn name(text: &str) -> Markup {
    html! { @if text.is_empty() { span.soft { "none" } } @else { (excerpt(text)) } }
}

/// With thousands separators.
pub(super) fn number(value: u64) -> String {
    if value < 1000 { value.to_string() } else { format!("{},{:03}", number(value / 1000), value % 1000) }
}
