//! The classifier's rules. Each has a name, which is stored with what it finds.

use super::{Evidence, Finding};

pub(super) type Rule = (&'static str, fn(&Evidence) -> Option<Finding>);

pub(super) fn first_match<'a>(rules: impl IntoIterator<Item = &'a Rule>, evidence: &Evidence) -> Option<Finding> {
    rules.into_iter().find_map(|(name, matches)| Some(matches(evidence)?.by_rule(name)))
}
