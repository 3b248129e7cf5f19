//! Which attempts a list or a report is of, and that as conditions on the index.

use jiff::Timestamp;

use super::category::{self, kind_is};
use super::statement::Parameter::Text;
use super::statement::Parameters;
use crate::domain::fleet::Search;
use crate::domain::history::Effect;
use crate::domain::{Cause, Fault, Word};

/// Which attempts, by when they ended. An empty namespace or workload is no filter.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub cluster: String,
    pub namespace: String,
    pub workload: String,
    pub start: Timestamp,
    pub end: Timestamp,
}

/// An attempt must meet all that is set.
#[derive(Clone, Debug, Default)]
pub struct AttemptFilter {
    pub scope: Scope,
    pub without_a_namespace: bool,
    /// Where it ran, or one that its gang's failure blames.
    pub host: String,
    /// Any of these.
    pub causes: Vec<Cause>,
    pub fault: Option<Fault>,
    pub effect: Option<Effect>,
    pub predicted_effect: Option<Effect>,
    pub failures_only: bool,
    pub gave_up_only: bool,
    pub unrecognised_only: bool,
    /// Successes with more memory than an attempt before them was killed at.
    pub outgrown_only: bool,
    pub search: Search,
}

impl Scope {
    /// The conditions on the cluster, the namespace and the workload, whose column differs between the tables.
    pub(super) fn conditions<'a>(&'a self, workload_column: &str, parameters: &mut Parameters<'a>) -> String {
        let mut conditions = format!("cluster = {}", parameters.bind(Text(&self.cluster)));
        for (column, value) in [("namespace", &self.namespace), (workload_column, &self.workload)] {
            if !value.is_empty() {
                conditions += &format!(" AND {column} = {}", parameters.bind(Text(value)));
            }
        }
        conditions
    }

    pub(super) fn window(&self, parameters: &mut Parameters<'_>) -> String {
        format!("ended_at >= {} AND ended_at < {}", parameters.bind(self.start), parameters.bind(self.end))
    }
}

impl AttemptFilter {
    /// All but those on names.
    pub(super) fn conditions<'a>(&'a self, parameters: &mut Parameters<'a>) -> String {
        let mut conditions =
            vec![self.scope.conditions("workload", parameters), self.scope.window(parameters), self.on_kinds()];
        conditions.extend(self.without_a_namespace.then(|| "namespace = ''".into()));
        conditions.join(" AND ")
    }

    pub(super) fn on_kinds(&self) -> String {
        let numbers: Vec<_> = self.causes.iter().map(|cause| cause.number().to_string()).collect();
        let fault_bit = |fault| if fault == Fault::System { category::SYSTEM } else { 0 };
        let of_failures = [
            (!numbers.is_empty()).then(|| format!("(kind & {}) IN ({})", category::CAUSE, numbers.join(", "))),
            self.fault.map(|fault| format!("(kind & {}) = {}", category::SYSTEM, fault_bit(fault))),
            self.effect.map(|effect| category::has_effect(effect, false)),
            self.predicted_effect.map(|effect| category::has_effect(effect, true)),
        ];
        let mut conditions: Vec<_> = of_failures.into_iter().flatten().collect();
        if self.failures_only || !conditions.is_empty() {
            conditions.push(kind_is!(failure).into());
        }
        let flags = [
            (self.gave_up_only, category::GAVE_UP),
            (self.unrecognised_only, category::UNRECOGNISED),
            (self.outgrown_only, category::OUTGREW_ITS_MEMORY),
        ];
        conditions.extend(flags.iter().filter(|(is_set, _)| *is_set).map(|(_, bits)| format!("(kind & {bits}) <> 0")));
        if conditions.is_empty() { "TRUE".into() } else { conditions.join(" AND ") }
    }
}
