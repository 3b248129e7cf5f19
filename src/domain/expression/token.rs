//! Splits an expression into tokens, so that it can be screened before the crate parses it.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// A name with its dotted parts, or a keyword.
    Name,
    Number,
    Text,
    Symbol,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
}

pub(super) struct Tokens<'a>(pub Vec<Token<'a>>);

impl<'a> Tokens<'a> {
    /// The text `offset` tokens from `at`; empty beyond either end.
    pub(super) fn text(&self, at: usize, offset: isize) -> &'a str {
        self.get(at, offset).map_or("", |token| token.text)
    }

    /// The text of the token before `at`; empty at the start.
    pub(super) fn before(&self, at: usize) -> &'a str {
        self.text(at, -1)
    }

    pub(super) fn is(&self, at: usize, offset: isize, kind: Kind) -> bool {
        self.get(at, offset).is_some_and(|token| token.kind == kind)
    }

    fn get(&self, at: usize, offset: isize) -> Option<&Token<'a>> {
        self.0.get(at.checked_add_signed(offset)?)
    }

    /// The first token from `start` on that is outside all brackets opened since, and that `stops` accepts.
    pub(super) fn seek(&self, start: usize, stops: impl Fn(&str) -> bool) -> usize {
        let mut depth = 0usize;
        for (at, token) in self.0.iter().enumerate().skip(start) {
            if depth == 0 && stops(token.text) {
                return at;
            }
            match token.text {
                "(" | "[" => depth += 1,
                ")" | "]" => depth = depth.saturating_sub(1),
                _ => {}
            }
        }
        self.0.len()
    }

    pub(super) fn is_compared_with_number(&self, at: usize) -> bool {
        let compares = |offset| matches!(self.text(at, offset), "==" | "!=" | "<" | ">" | "<=" | ">=");
        let number = |offset| self.is(at, offset, Kind::Number) || (offset > 0 && self.text(at, offset) == "-");
        (compares(1) && number(2)) || (compares(-1) && number(-2))
    }
}

const PAIRS: [&str; 11] = ["..", "==", "!=", "<=", ">=", "&&", "||", "**", "??", "?.", "/*"];

pub(super) fn tokens(source: &str) -> Vec<Token<'_>> {
    let mut rest = source.trim_start();
    let mut all = Vec::new();
    while let Some(first) = rest.chars().next() {
        let (kind, length) = match first {
            '\'' | '"' | '`' => (Kind::Text, quoted_length(rest, first)),
            '0'..='9' => (Kind::Number, word_length(rest)),
            'a'..='z' | 'A'..='Z' | '_' => (Kind::Name, word_length(rest)),
            _ if rest.starts_with("//") => {
                rest = rest.split_once('\n').map_or("", |(_, next)| next.trim_start());
                continue;
            }
            _ if PAIRS.iter().any(|pair| rest.starts_with(pair)) => (Kind::Symbol, 2),
            _ => (Kind::Symbol, first.len_utf8()),
        };
        all.push(Token { kind, text: &rest[..length] });
        rest = rest[length..].trim_start();
    }
    all
}

fn word_length(text: &str) -> usize {
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '.').unwrap_or(text.len());
    text[..end].find("..").unwrap_or(end)
}

/// To the closing quote, or to the end if there is none, which the parser then reports.
fn quoted_length(text: &str, quote: char) -> usize {
    let mut escaped = false;
    for (at, c) in text.char_indices().skip(1) {
        if c == quote && !escaped {
            return at + 1;
        }
        escaped = c == '\\' && !escaped && quote != '`';
    }
    text.len()
}
