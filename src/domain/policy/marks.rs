//! The `retryd/` labels and annotations with which a workload's owner changes its policy.

use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::Policy;
use crate::domain::kube::{MARK_PREFIX, Meta};
use crate::domain::settings::{Count, Field, Named};
use crate::domain::text::excerpt;
use crate::domain::{Invalid, Rerun};

pub(super) const POLICY: &str = "retryd/policy";
const USER_LIMIT: &str = "retryd/user-limit";
const RERUN: &str = "retryd/rerun";
/// Those that hold retryd back. A misspelt one must not pass for none.
const RESTRAINING: [&str; 4] = [POLICY, USER_LIMIT, RERUN, "retryd/ignore"];
const MAX_TYPOS: usize = 2;

/// A mark that cannot be read becomes a warning, since it must not stop a workflow.
pub(super) fn apply(policy: &mut Arc<Policy>, pod: &Meta) {
    let keys = pod.labels.iter().chain(pod.annotations.iter()).map(|(key, _)| key);
    let misspelt: Vec<_> = keys.filter_map(misspelling).collect();
    let limit = read::<Count>(pod, USER_LIMIT);
    let rerun = read::<Named<Rerun>>(pod, RERUN);
    if misspelt.is_empty() && limit.is_none() && rerun.is_none() {
        return;
    }
    let policy = Arc::make_mut(policy);
    policy.warnings.extend(misspelt);
    match limit {
        Some(Ok(limit)) => {
            policy.marked_limit = Some(limit.into());
            if !policy.has_callers_limit {
                policy.user_limit = policy.marked_limit;
            }
        }
        Some(Err(invalid)) => policy.warnings.push(invalid),
        None => {}
    }
    match rerun {
        Some(Ok(rerun)) => policy.rerun = Some(rerun.0),
        Some(Err(invalid)) => policy.warnings.push(invalid),
        None => {}
    }
}

/// The object's own mark, whatever its policy says.
pub fn marked_rerun(object: &Meta) -> Option<Rerun> {
    read::<Named<Rerun>>(object, RERUN)?.ok().map(|rerun| rerun.0)
}

fn read<T: DeserializeOwned>(object: &Meta, mark: &str) -> Option<Result<T, Invalid>> {
    Some(Field { value: &object.tag(mark)?.into(), path: mark.into() }.read())
}

fn misspelling(key: &str) -> Option<Invalid> {
    if !key.starts_with(MARK_PREFIX) || RESTRAINING.contains(&key) {
        return None;
    }
    let is_near = |mark: &&str| {
        key.len() <= mark.len() + MAX_TYPOS && strsim::osa_distance(&key.to_lowercase(), mark) <= MAX_TYPOS
    };
    let meant = RESTRAINING.into_iter().find(is_near)?;
    Some(Invalid::new(excerpt(key), "is no mark of retryd's", format!("did you mean {meant}?")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marked(key: &str, value: &str) -> Arc<Policy> {
        let mut policy = Arc::default();
        apply(&mut policy, &Meta { labels: [(key, value)].into_iter().collect(), ..Meta::default() });
        policy
    }

    #[test]
    fn a_mark_is_read_as_people_write_it() {
        for text in ["if-allowed", "IF_ALLOWED", "ifAllowed", "RERUN_IF_ALLOWED", " if-allowed "] {
            assert_eq!(marked(RERUN, text).rerun, Some(Rerun::IfAllowed), "{text}");
        }
    }

    #[test]
    fn a_bad_value_or_a_misspelt_key_is_a_bad_mark_and_no_other_key_is() {
        for (key, value, is_bad) in [
            (RERUN, "nope", true),
            (USER_LIMIT, "-1", true),
            ("retryd/re-run", "never", true),
            ("retryd/user_limit", "0", true),
            ("retryd/ingore", "true", true),
            ("retryd/node", "step", false),
            ("retryd/refunds", "{}", false),
        ] {
            assert_eq!(marked(key, value).bad_marks().count(), usize::from(is_bad), "{key}");
        }
    }
}
