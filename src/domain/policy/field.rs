//! Reads settings from a JSON tree, whether a file or a request held it, and says where a bad one is.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde_json::Value;

use crate::domain::invalid::{check_length, join_path, suggest};
use crate::domain::text::{excerpt, same_name};
use crate::domain::time::parse_duration;
use crate::domain::{Invalid, Quantity, Word};

const MAX_LIST: usize = 256;

/// A value and its path.
#[derive(Clone, Debug)]
pub struct Field<'a> {
    pub value: &'a Value,
    pub path: String,
}

impl<'a> Field<'a> {
    pub fn root(value: &'a Value) -> Self {
        Self { value, path: String::new() }
    }

    pub fn invalid(&self, problem: impl Into<String>) -> Invalid {
        Invalid::new(&self.path, problem)
    }

    /// "is <the value>; <fix>".
    pub fn wrong(&self, fix: &str) -> Invalid {
        let shown = match self.value {
            Value::Array(_) => "a list".into(),
            Value::Object(_) => "a map".into(),
            scalar => excerpt(&scalar.to_string()),
        };
        self.invalid(format!("is {shown}; {fix}"))
    }

    pub fn entries(&self) -> Result<Vec<(&'a str, Self)>, Invalid> {
        match self.value {
            Value::Null => Ok(Vec::new()),
            Value::Object(map) => {
                let child = |key: &str, value| Self { value, path: join_path(&self.path, &excerpt(key)) };
                Ok(map.iter().map(|(key, value)| (key.as_str(), child(key, value))).collect())
            }
            _ => Err(self.wrong("write a map of keys and values")),
        }
    }

    /// Refuses any other key. `user_limit` and `userLimit` are one key, as they are in protobuf's JSON.
    pub fn only(&self, known: &[&str]) -> Result<(), Invalid> {
        let entries = self.entries()?;
        for (i, (key, field)) in entries.iter().enumerate() {
            if !known.iter().any(|name| same_name(name, key)) {
                return Err(field.invalid(format!("is not a known key; {}", suggest(key, known))));
            }
            if let Some((twin, _)) = entries[..i].iter().find(|(other, _)| same_name(other, key)) {
                return Err(field.invalid(format!("repeats {twin}; keep one")));
            }
        }
        Ok(())
    }

    /// The entry under this key, unless it is absent or null.
    pub fn get(&self, key: &str) -> Option<Self> {
        let (written, value) = self.value.as_object()?.iter().find(|(name, _)| same_name(name, key))?;
        (!value.is_null()).then(|| Self { value, path: join_path(&self.path, written) })
    }

    pub fn optional<T>(&self, key: &str, read: impl FnOnce(&Self) -> Result<T, Invalid>) -> Result<Option<T>, Invalid> {
        self.get(key).map(|field| read(&field)).transpose()
    }

    pub fn required<T>(&self, key: &str, read: impl FnOnce(&Self) -> Result<T, Invalid>) -> Result<T, Invalid> {
        self.optional(key, read)?.ok_or_else(|| self.invalid(format!("lacks {key}; add it")))
    }

    /// Overwrites `slot` if the key is there.
    pub fn set<T>(
        &self,
        key: &str,
        slot: &mut T,
        read: impl FnOnce(&Self) -> Result<T, Invalid>,
    ) -> Result<(), Invalid> {
        if let Some(value) = self.optional(key, read)? {
            *slot = value;
        }
        Ok(())
    }

    /// The list under this key; empty if absent. A lone value is a list of one.
    pub fn list<T>(&self, key: &str, read: impl Fn(&Self) -> Result<T, Invalid>) -> Result<Vec<T>, Invalid> {
        let Some(field) = self.get(key) else { return Ok(Vec::new()) };
        let Value::Array(items) = field.value else { return Ok(vec![read(&field)?]) };
        check_length(&field.path, items.len(), MAX_LIST)?;
        items.iter().enumerate().map(|(i, value)| read(&Self { value, path: format!("{}[{i}]", field.path) })).collect()
    }

    pub fn text(&self) -> Result<String, Invalid> {
        match self.value {
            Value::String(text) => Ok(text.clone()),
            Value::Bool(flag) => Ok(flag.to_string()),
            // Protobuf carries every number as a float, and Rust prints a whole one without its fraction.
            Value::Number(number) => Ok(number.as_f64().unwrap_or_default().to_string()),
            _ => Err(self.wrong("write text")),
        }
    }

    pub fn flag(&self) -> Result<bool, Invalid> {
        match self.text()?.trim().to_lowercase().as_str() {
            "true" | "yes" | "on" => Ok(true),
            "false" | "no" | "off" => Ok(false),
            _ => Err(self.wrong("write true or false")),
        }
    }

    pub fn number(&self, range: RangeInclusive<f64>) -> Result<f64, Invalid> {
        let number = self.text().ok().and_then(|text| text.trim().parse().ok()).filter(|number| range.contains(number));
        number.ok_or_else(|| self.wrong(&format!("write a number from {} to {}", range.start(), range.end())))
    }

    pub fn integer(&self, range: RangeInclusive<i32>) -> Result<i32, Invalid> {
        let (low, high) = range.into_inner();
        let whole = self.number(low.into()..=high.into()).ok().filter(|number| number.fract() == 0.0);
        whole
            .map(|number| number as i32)
            .ok_or_else(|| self.wrong(&format!("write a whole number from {low} to {high}")))
    }

    pub fn count(&self) -> Result<u32, Invalid> {
        self.integer(0..=i32::MAX).map(i32::unsigned_abs)
    }

    pub fn duration(&self) -> Result<Duration, Invalid> {
        let parsed = self.text().ok().and_then(|text| parse_duration(&text));
        parsed.ok_or_else(|| self.wrong("write a duration such as 90, 30s, 1h30m or 2d"))
    }

    pub fn quantity(&self) -> Result<Quantity, Invalid> {
        self.text().ok().and_then(|text| Quantity::parse(&text)).ok_or_else(|| self.wrong(Quantity::FIX))
    }

    /// One of an engine's own words, in any letter case.
    pub fn choice(&self, known: &[&'static str]) -> Result<&'static str, Invalid> {
        let text = self.text()?;
        known
            .iter()
            .find(|word| word.eq_ignore_ascii_case(&text))
            .copied()
            .ok_or_else(|| self.wrong(&suggest(&text, known)))
    }

    pub fn condition_status(&self) -> Result<String, Invalid> {
        self.choice(&["True", "False", "Unknown"]).map(String::from)
    }

    /// One of an enum's names, in any letter case, with or without the API's prefix.
    pub fn word<T: Word>(&self, prefix: &str) -> Result<T, Invalid> {
        let text = self.text()?;
        let named = |word: &&T| same_name(&text, word.name()) || same_name(&text, &format!("{prefix}{}", word.name()));
        T::ALL.iter().find(named).copied().ok_or_else(|| {
            let names: Vec<_> = T::ALL.iter().map(|word| word.name()).collect();
            self.wrong(&suggest(&text, &names))
        })
    }
}
