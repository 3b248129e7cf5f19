//! The kinds of value that a setting can have, each with how it is read and its part of the schema.

use std::borrow::Cow;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{Deserialize, Deserializer, Error};
use serde_json::Value;

use crate::domain::invalid::suggest;
use crate::domain::time::parse_duration;
use crate::domain::{Quantity, Word};

/// A whole number from `MIN` to `MAX`.
#[derive(Clone, Copy, Debug)]
pub struct Integer<const MIN: i32, const MAX: i32>(pub i32);

pub type Count = Integer<0, { i32::MAX }>;

/// A number from `MIN` to `MAX`.
#[derive(Clone, Copy, Debug)]
pub struct Number<const MIN: i32, const MAX: i32>(pub f64);

/// A length of time.
#[derive(Clone, Copy, Debug)]
pub struct Interval(pub Duration);

/// A Kubernetes quantity.
#[derive(Clone, Copy, Debug)]
pub struct Size(pub Quantity);

/// One of an enum's names, in any letter case, with or without the API's prefix.
#[derive(Clone, Copy, Debug)]
pub struct Named<T>(pub T);

/// Any scalar as text, since YAML and protobuf's JSON quote numbers at will.
pub(super) fn text_of(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Bool(flag) => Some(flag.to_string()),
        // Protobuf carries every number as a float, and Rust prints a whole one without its fraction.
        Value::Number(number) => number.as_f64().map(|number| number.to_string()),
        _ => None,
    }
}

fn parsed<'de, D: Deserializer<'de>, T>(
    input: D,
    parse: impl FnOnce(&str) -> Option<T>,
    fix: &str,
) -> Result<T, D::Error> {
    let text = text_of(&Value::deserialize(input)?);
    text.and_then(|text| parse(text.trim())).ok_or_else(|| D::Error::custom(fix))
}

fn number_within(text: &str, min: i32, max: i32) -> Option<f64> {
    text.parse().ok().filter(|number| (f64::from(min)..=f64::from(max)).contains(number))
}

impl<'de, const MIN: i32, const MAX: i32> Deserialize<'de> for Integer<MIN, MAX> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let whole = |text: &str| number_within(text, MIN, MAX).filter(|number| number.fract() == 0.0);
        parsed(input, whole, &format!("write a whole number from {MIN} to {MAX}")).map(|number| Self(number as i32))
    }
}

impl<const MIN: i32, const MAX: i32> From<Integer<MIN, MAX>> for u32 {
    fn from(integer: Integer<MIN, MAX>) -> Self {
        const { assert!(MIN >= 0) };
        integer.0.unsigned_abs()
    }
}

impl<const MIN: i32, const MAX: i32> JsonSchema for Integer<MIN, MAX> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("Integer from {MIN} to {MAX}").into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["integer", "string"], "minimum": MIN, "maximum": MAX, "pattern": "^-?[0-9]+$"})
    }
}

impl<'de, const MIN: i32, const MAX: i32> Deserialize<'de> for Number<MIN, MAX> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        parsed(input, |text| number_within(text, MIN, MAX), &format!("write a number from {MIN} to {MAX}")).map(Self)
    }
}

impl<const MIN: i32, const MAX: i32> JsonSchema for Number<MIN, MAX> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("Number from {MIN} to {MAX}").into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["number", "string"], "minimum": MIN, "maximum": MAX, "pattern": "^[0-9.]+$"})
    }
}

impl<'de> Deserialize<'de> for Interval {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        parsed(input, parse_duration, "write a duration such as 90, 30s, 1h30m or 2d").map(Self)
    }
}

impl From<Interval> for Duration {
    fn from(interval: Interval) -> Self {
        interval.0
    }
}

impl JsonSchema for Interval {
    fn schema_name() -> Cow<'static, str> {
        "Duration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": ["number", "string"],
            "minimum": 0,
            "pattern": "^([0-9.]+|([0-9.]+ ?[a-zA-Zµ]+ ?)+)$",
            "examples": [90, "30s", "1h30m", "2d"],
        })
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        parsed(input, Quantity::parse, Quantity::FIX).map(Self)
    }
}

impl JsonSchema for Size {
    fn schema_name() -> Cow<'static, str> {
        "Quantity".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["number", "string"], "examples": ["16Gi"]})
    }
}

impl<'de, T: Word> Deserialize<'de> for Named<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let text = String::deserialize(input)?;
        T::from_typed(&text).map(Self).ok_or_else(|| {
            let names: Vec<_> = T::ALL.iter().map(|word| word.name()).collect();
            D::Error::custom(suggest(&text, &names))
        })
    }
}

impl<T: Word> JsonSchema for Named<T> {
    fn schema_name() -> Cow<'static, str> {
        T::PREFIX.trim_end_matches('_').to_lowercase().into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let spellings = |word: &T| [word.name().to_lowercase(), word.name().into(), [T::PREFIX, word.name()].concat()];
        json_schema!({"enum": T::ALL.iter().flat_map(spellings).collect::<Vec<String>>()})
    }
}
