//! Reads values as people and YAML write them: null for nothing, and numbers or booleans where text is meant.

use std::fmt;
use std::ops::Deref;

use compact_str::CompactString;
use serde::de::{self, Deserializer, MapAccess, Visitor};
use serde::{Deserialize, Serialize, Serializer};

use crate::domain::text::excerpt;
use crate::domain::{Invalid, Quantity};

pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(input: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(input)?.unwrap_or_default())
}

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A string, number or boolean, as text. Most are short enough to need no allocation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Scalar(pub CompactString);

impl Deref for Scalar {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Scalar {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct AsText;

        impl Visitor<'_> for AsText {
            type Value = Scalar;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Scalar, E> {
                Ok(text.into())
            }

            fn visit_bool<E: de::Error>(self, value: bool) -> Result<Scalar, E> {
                self.visit_str(&value.to_string())
            }

            fn visit_i64<E: de::Error>(self, value: i64) -> Result<Scalar, E> {
                self.visit_str(&value.to_string())
            }

            fn visit_u64<E: de::Error>(self, value: u64) -> Result<Scalar, E> {
                self.visit_str(&value.to_string())
            }

            fn visit_f64<E: de::Error>(self, value: f64) -> Result<Scalar, E> {
                self.visit_str(&value.to_string())
            }

            fn visit_unit<E: de::Error>(self) -> Result<Scalar, E> {
                Ok(Scalar::default())
            }
        }

        input.deserialize_any(AsText)
    }
}

/// Labels, annotations or resource amounts. A sorted list, since a tree for each of 15,000 hosts costs far more.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct StringMap(Vec<(CompactString, CompactString)>);

impl StringMap {
    fn of(mut pairs: Vec<(CompactString, CompactString)>) -> Self {
        // Go writes a map's keys in order, so this is seldom needed.
        if !pairs.is_sorted_by(|a, b| a.0 < b.0) {
            // The last of two equal keys wins, as in Go.
            pairs.reverse();
            pairs.sort_by(|a, b| a.0.cmp(&b.0));
            pairs.dedup_by(|a, b| a.0 == b.0);
        }
        pairs.shrink_to_fit();
        Self(pairs)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.binary_search_by(|(name, _)| (**name).cmp(key)).ok().map(|i| &*self.0[i].1)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (&**key, &**value))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn retain(&mut self, keep: impl Fn(&str, &str) -> bool) {
        self.0.retain(|(key, value)| keep(key, value));
        self.0.shrink_to_fit();
    }

    pub fn quantity(&self, resource: &str) -> Option<Quantity> {
        Quantity::parse(self.get(resource)?)
    }

    /// The amounts that parse; `check_quantities` refuses the others.
    pub fn quantities(&self) -> impl Iterator<Item = (&str, Quantity)> {
        self.iter().filter_map(|(resource, amount)| Some((resource, Quantity::parse(amount)?)))
    }

    pub fn check_quantities(&self, field: &str) -> Result<(), Invalid> {
        match self.iter().find(|(_, amount)| Quantity::parse(amount).is_none()) {
            None => Ok(()),
            Some((resource, amount)) => Err(Invalid::new(
                format!("{field}.{}", excerpt(resource)),
                format!("is {:?}", excerpt(amount)),
                Quantity::FIX,
            )),
        }
    }
}

impl<K: Into<CompactString>, V: Into<CompactString>> FromIterator<(K, V)> for StringMap {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        Self::of(pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
    }
}

impl Serialize for StringMap {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for StringMap {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Pairs;

        impl<'de> Visitor<'de> for Pairs {
            type Value = StringMap;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a map of strings")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<StringMap, A::Error> {
                // Most are a container's CPU and memory, which then need no second allocation.
                let mut pairs = Vec::with_capacity(2);
                while let Some((key, Scalar(value))) = map.next_entry()? {
                    pairs.push((key, value));
                }
                Ok(StringMap::of(pairs))
            }
        }

        input.deserialize_map(Pairs)
    }
}
