//! Everything that is printed passes here, so that no control character in a pod's text reaches a terminal.

use std::io::{self, BufWriter, IsTerminal, Stdout, Write};

use clap::ValueEnum;
use prost::Message;
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use crate::convert;
use crate::domain::Word;
use crate::domain::text::printable;
use crate::domain::time::{show_duration, show_time};

/// Whether a command that ran to its end has good news.
pub(super) type Passed = bool;

const WRAP_AT: usize = 110;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum Format {
    #[value(alias = "text")]
    Table,
    Json,
}

pub(super) struct Output {
    format: Format,
    has_colour: bool,
    wraps: bool,
    sink: BufWriter<IgnoringBrokenPipe>,
}

impl Output {
    pub(super) fn new(format: Format) -> Self {
        let is_terminal = io::stdout().is_terminal();
        let is_refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
            || std::env::var("TERM").is_ok_and(|term| term == "dumb");
        Self {
            format,
            has_colour: is_terminal && !is_refused,
            wraps: is_terminal,
            sink: BufWriter::new(IgnoringBrokenPipe(io::stdout())),
        }
    }

    pub(super) fn is_json(&self) -> bool {
        self.format == Format::Json
    }

    pub(super) fn line(&mut self, text: &str) -> io::Result<()> {
        writeln!(self.sink, "{}", printable(text))
    }

    /// An indented "label  text". It is wrapped only on a terminal, so that it stays one line for grep.
    pub(super) fn labelled(&mut self, label: &str, text: &str) -> io::Result<()> {
        const INDENT: usize = 12;
        write!(self.sink, "  {label:<9}")?;
        let mut column = INDENT - 1;
        for word in printable(text).split_whitespace() {
            if self.wraps && column > INDENT && column + word.width() >= WRAP_AT {
                column = INDENT - 1;
                write!(self.sink, "\n{:column$}", "")?;
            }
            column += 1 + word.width();
            write!(self.sink, " {}", self.painted(word))?;
        }
        writeln!(self.sink)
    }

    /// Aligned columns; the first row is the header.
    pub(super) fn table(&mut self, rows: impl IntoIterator<Item = Vec<String>>) -> io::Result<()> {
        let rows: Vec<Vec<String>> =
            rows.into_iter().map(|row| row.iter().map(|cell| printable(cell)).collect()).collect();
        let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
        let widths: Vec<_> = (0..columns)
            .map(|at| rows.iter().filter_map(|row| row.get(at)).map(|cell| cell.width()).max().unwrap_or(0))
            .collect();
        for row in &rows {
            let padded = |(cell, width): (&String, &usize)| self.painted(cell) + &" ".repeat(width - cell.width() + 2);
            let line: String = row.iter().zip(&widths).map(padded).collect();
            writeln!(self.sink, "{}", line.trim_end())?;
        }
        Ok(())
    }

    pub(super) fn json(&mut self, value: &impl Serialize) -> io::Result<()> {
        value.serialize(&mut serde_json::Serializer::pretty(Escaping(&mut self.sink)))?;
        writeln!(self.sink)
    }

    /// A response as the API's own JSON. `name` is its message's.
    pub(super) fn message(&mut self, name: &str, message: &impl Message) -> anyhow::Result<()> {
        Ok(self.json(&message_json(name, message)?)?)
    }

    fn painted(&self, word: &str) -> String {
        let colour = match word.trim_end_matches([',', '.']) {
            "SUCCEEDED" | "HEALTHY" | "SERVING" | "yes" => 32,
            "GIVE_UP" | "ENDED" | "QUARANTINED" | "NOT_SERVING" => 31,
            "USER" | "SUSPECT" | "WAIT" => 33,
            "SYSTEM" | "RETRY" => 36,
            _ => return word.into(),
        };
        if self.has_colour { format!("\x1b[{colour}m{word}\x1b[0m") } else { word.into() }
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.sink.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }
}

/// Standard output, whose reader may stop early, as `head` does. The command's exit status must not depend on that.
struct IgnoringBrokenPipe(Stdout);

fn unless_closed<T>(outcome: io::Result<T>, instead: T) -> io::Result<T> {
    outcome.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(instead) } else { Err(error) })
}

impl Write for IgnoringBrokenPipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        unless_closed(self.0.write(bytes), bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        unless_closed(self.0.flush(), ())
    }
}

pub(super) fn message_json(name: &str, message: &impl Message) -> anyhow::Result<serde_json::Value> {
    crate::proto::to_json(name, &message.encode_to_vec(), true).map_err(anyhow::Error::msg)
}

/// The name of an API enum's value; a dash for none.
pub(super) fn name_of<T: Word>(number: i32) -> &'static str {
    T::from_number(number).map_or("-", T::name)
}

pub(super) fn or_dash(text: &str) -> &str {
    if text.is_empty() { "-" } else { text }
}

pub(super) fn time_of(time: Option<prost_types::Timestamp>) -> String {
    convert::timestamp("", time).ok().flatten().map_or("-".into(), show_time)
}

pub(super) fn duration_of(duration: Option<prost_types::Duration>) -> String {
    convert::duration("", duration).ok().flatten().map_or("-".into(), show_duration)
}

/// A row of a table, from anything that prints.
macro_rules! row {
    ($($cell:expr),* $(,)?) => { vec![$($cell.to_string()),*] };
}
pub(super) use row;

/// JSON escapes only the first 32 control characters; terminals obey others too.
struct Escaping<W>(W);

impl<W: Write> Write for Escaping<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // serde_json writes whole strings, so a fragment never ends inside a character.
        for c in String::from_utf8_lossy(bytes).chars() {
            match c {
                '\u{7f}'..='\u{9f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                    write!(self.0, "\\u{:04x}", u32::from(c))?
                }
                c => self.0.write_all(c.encode_utf8(&mut [0; 4]).as_bytes())?,
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
