//! Picks from a report what later decisions, placement and the fleet's memory will need.

use super::Report;
use crate::domain::attempt::{Attempt, Facts, Failure, HostRecord, OomKill};
use crate::domain::classify::Evidence;
use crate::domain::fleet::may_be_the_hosts;
use crate::domain::identity::workload;
use crate::domain::object::{is_label_key, is_label_value};
use crate::domain::remedy::protection::is_protected;
use crate::domain::text::{MAX_MESSAGE_BYTES, cut, excerpt};
use crate::domain::{Cause, Quantity};

const MAX_LABELS: usize = 128;
const MAX_OOM_KILLS: usize = 8;

pub(super) fn of(report: &Report, failure: Option<&Failure>, previous: Option<&Attempt>) -> Facts {
    let evidence = &report.evidence;
    let pod = &evidence.pod;
    let host = host_record(evidence, failure.is_some());
    let failed_on = previous.filter(|previous| previous.cause().is_some()).map(|previous| &previous.facts.host.name);
    let message = failure.and_then(|_| evidence.messages().next()).unwrap_or_default();
    Facts {
        pod_uid: evidence.pod_uid().into(),
        pod_name: pod.metadata.name.clone(),
        workload: workload(report),
        moved: failed_on.filter(|name| !name.is_empty() && !host.name.is_empty()).map(|name| *name != host.name),
        host,
        creation_time: evidence.creation_time(),
        start_time: evidence
            .start_time()
            .filter(|_| failure.is_none_or(|failure| failure.cause != Cause::Unschedulable)),
        finish_time: report
            .policy
            .engine
            .as_ref()
            .and_then(|engine| engine.finish_time(evidence))
            .unwrap_or_else(|| evidence.finish_time()),
        exit_code: if failure.is_some() { evidence.exit_code() } else { None },
        message: cut(message, MAX_MESSAGE_BYTES).into(),
        is_observed: report.is_observed,
        prior: report.prior_as_charged(),
        oom_kills: if failure.is_some_and(|failure| failure.cause == Cause::OutOfMemory) {
            oom_kills(evidence)
        } else {
            Vec::new()
        },
        protected: evidence.has_pod.then(|| is_protected(pod)),
        uses_gpu: pod
            .spec
            .containers
            .iter()
            .any(|c| c.resources.limits.iter().any(|(resource, _)| resource.contains("gpu"))),
        may_be_the_hosts: failure.is_some_and(|failure| may_be_the_hosts(failure, evidence)),
    }
}

fn host_record(evidence: &Evidence, keep_labels: bool) -> HostRecord {
    let mut record = HostRecord { name: evidence.host_name().into(), ..HostRecord::default() };
    let Some(host) = &evidence.host else { return record };
    record.uid.clone_from(&host.metadata.uid);
    if keep_labels {
        // Node Feature Discovery adds a hundred labels that say nothing of where a host is.
        let telling = |(key, value): &(&str, &str)| {
            !key.starts_with("feature.node.") && is_label_key(key) && is_label_value(value)
        };
        record.labels = host.metadata.labels.iter().filter(telling).take(MAX_LABELS).collect();
    }
    record
}

fn oom_kills(evidence: &Evidence) -> Vec<OomKill> {
    let pod = &evidence.pod;
    let crashed = pod
        .status
        .containers()
        .filter(|c| c.state.waiting.is_some() && c.last_state.terminated.as_ref().is_some_and(|end| end.is_oom()));
    let killed = evidence.failed_exits().into_iter().filter(|exit| exit.state.is_oom()).map(|exit| exit.container);
    let mut names: Vec<_> =
        killed.chain(crashed.map(|container| container.name.as_str())).take(MAX_OOM_KILLS).collect();
    if names.is_empty() {
        // The engine or a rule calls it an OOM kill, and the step's own container is the one to suspect.
        names.push(evidence.deciding_containers().first().copied().unwrap_or_default());
    }
    let record = |name: &str| OomKill {
        container: excerpt(name),
        is_primary: name.is_empty() || pod.step_container() == Some(name),
        limit_bytes: pod
            .spec
            .all_containers()
            .find(|c| c.name == name)
            .and_then(|c| c.resources.memory())
            .map(Quantity::units),
    };
    names.into_iter().map(record).collect()
}

impl Facts {
    /// Takes what another report of the same attempt knew and this one did not.
    pub(super) fn complete_from(&mut self, other: &Self) {
        if self.pod_uid.is_empty() {
            self.pod_uid.clone_from(&other.pod_uid);
            self.pod_name.clone_from(&other.pod_name);
            self.protected = self.protected.or(other.protected);
            self.oom_kills.splice(..0, other.oom_kills.iter().cloned());
        }
        if self.host.name.is_empty()
            || (self.host.name == other.host.name && self.host.uid.is_empty() && self.host.labels.is_empty())
        {
            self.host.clone_from(&other.host);
        }
    }
}
