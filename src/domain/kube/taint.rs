//! Taints, tolerations, and when one matches the other.

use compact_str::CompactString;

use super::Scalar;
use crate::domain::Invalid;
use crate::domain::text::excerpt;

pub const NO_SCHEDULE: &str = "NoSchedule";
pub const PREFER_NO_SCHEDULE: &str = "PreferNoSchedule";
pub const NO_EXECUTE: &str = "NoExecute";

object! {
    pub struct Taint {
        pub key: String,
        pub value: Scalar,
        pub effect: String,
        pub time_added: Option<jiff::Timestamp>,
    }

    pub struct Toleration {
        pub key: String,
        pub operator: CompactString,
        pub value: Scalar,
        pub effect: CompactString,
        pub toleration_seconds: Option<i64>,
    }
}

impl Taint {
    pub fn new(key: &str, effect: &str) -> Self {
        Self { key: key.into(), effect: effect.into(), ..Self::default() }
    }

    pub fn blocks_placement(&self) -> bool {
        self.effect != PREFER_NO_SCHEDULE
    }

    pub fn is_tolerated(&self, tolerations: &[Toleration]) -> bool {
        tolerations.iter().any(|toleration| toleration.tolerates(self))
    }

    pub fn validate(&self) -> Result<(), Invalid> {
        if self.key.is_empty() {
            return Err(Invalid::new("key", "is empty", "every taint needs a key"));
        }
        check_effect(&self.effect)
    }
}

impl Toleration {
    pub fn exists(key: &str, effect: &str, toleration_seconds: Option<i64>) -> Self {
        Self {
            key: key.into(),
            operator: "Exists".into(),
            effect: effect.into(),
            toleration_seconds,
            ..Self::default()
        }
    }

    /// Whether it is about this key and effect, whatever the taint's value.
    pub fn covers(&self, key: &str, effect: &str) -> bool {
        (self.effect.is_empty() || self.effect == effect) && (self.key.is_empty() || self.key == key)
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.covers(&taint.key, &taint.effect) && (self.operator == "Exists" || self.value == taint.value)
    }

    pub fn validate(&self) -> Result<(), Invalid> {
        match self.operator.as_str() {
            "Exists" if !self.value.is_empty() => return Err(Invalid::new("value", "is set", "Exists takes no value")),
            "Exists" => {}
            "" | "Equal" if self.key.is_empty() => {
                return Err(Invalid::new(
                    "operator",
                    "must be Exists when there is no key",
                    "use Exists, or give a key",
                ));
            }
            "" | "Equal" => {}
            other => return Err(Invalid::new("operator", format!("is {:?}", excerpt(other)), "use Equal or Exists")),
        }
        if self.toleration_seconds.is_some() && self.effect != NO_EXECUTE {
            return Err(Invalid::new(
                "effect",
                "must be NoExecute when tolerationSeconds is set",
                "set it, or remove the seconds",
            ));
        }
        if self.effect.is_empty() { Ok(()) } else { check_effect(&self.effect) }
    }
}

fn check_effect(effect: &str) -> Result<(), Invalid> {
    if [NO_SCHEDULE, PREFER_NO_SCHEDULE, NO_EXECUTE].contains(&effect) {
        return Ok(());
    }
    Err(Invalid::new("effect", format!("is {:?}", excerpt(effect)), "use NoSchedule, PreferNoSchedule or NoExecute"))
}
