//! The settings that say how a retry is kept off tried hosts.

use super::Field;
use crate::domain::object::is_label_key;
use crate::domain::verdict::vocabulary;
use crate::domain::{Cause, Invalid};

vocabulary! {
    Mode {
        Adaptive = 1 "ADAPTIVE",
        Required = 2 "REQUIRED",
        Preferred = 3 "PREFERRED",
        Off = 4 "OFF",
    }
}

#[derive(Clone, Debug)]
pub struct Placement {
    pub mode: Mode,
    /// 0 for no cap.
    pub max_excluded_hosts: u32,
    pub weight: u32,
    pub host_label: Option<String>,
    /// Empty for all.
    pub avoid_causes: Vec<Cause>,
    pub avoid_domain: Option<DomainStep>,
}

/// After this many failures on hosts that share a label's value, all such hosts are avoided.
#[derive(Clone, Debug)]
pub struct DomainStep {
    pub label: String,
    pub after: u32,
}

impl Default for Placement {
    fn default() -> Self {
        Self {
            mode: Mode::Adaptive,
            max_excluded_hosts: 0,
            weight: 100,
            host_label: None,
            avoid_causes: Vec::new(),
            avoid_domain: None,
        }
    }
}

impl Placement {
    pub fn avoids(&self, cause: Cause) -> bool {
        self.avoid_causes.is_empty() || self.avoid_causes.contains(&cause)
    }

    pub(super) fn overlay(&mut self, field: &Field<'_>) -> Result<(), Invalid> {
        field.only(&["mode", "max_excluded_hosts", "weight", "host_label", "avoid_causes", "avoid_domain"])?;
        field.set("mode", &mut self.mode, |f| f.word("PLACEMENT_MODE_"))?;
        field.set("max_excluded_hosts", &mut self.max_excluded_hosts, Field::count)?;
        field.set("weight", &mut self.weight, |f| f.integer(1..=100).map(i32::unsigned_abs))?;
        field.set("host_label", &mut self.host_label, |f| label_key(f).map(Some))?;
        field.set("avoid_causes", &mut self.avoid_causes, |_| field.list("avoid_causes", |f| f.word("CAUSE_")))?;
        let inherited =
            self.avoid_domain.clone().unwrap_or(DomainStep { label: "topology.kubernetes.io/zone".into(), after: 2 });
        field.set("avoid_domain", &mut self.avoid_domain, |step| {
            step.only(&["label", "after"])?;
            let label = step.optional("label", label_key)?.unwrap_or(inherited.label);
            let after = step.optional("after", Field::count)?.unwrap_or(inherited.after);
            Ok((after > 0).then_some(DomainStep { label, after }))
        })
    }
}

fn label_key(field: &Field<'_>) -> Result<String, Invalid> {
    Some(field.text()?)
        .filter(|key| is_label_key(key))
        .ok_or_else(|| field.wrong("write a label key such as example.com/rack"))
}
