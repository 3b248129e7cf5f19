//! One caller's account of one attempt, and the step that turns it into an observation.
//!
//! Observing needs no history, so it is done once for each report, however often that is then decided.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::engines::{self, EnginesLimit, Progress};
use super::gang::{self, Patience};
use super::history::Counts;
use super::invalid::{check_each, check_length};
use super::key::{Id, check_name, digest};
use super::kube::Pod;
use super::observe::{self, Evidence, Finding, Observation, Reading, STUCK, classify, diagnose};
use super::outage::Incidents;
use super::policy::Policy;
use super::stamp::{Obedience, Stamp};
use super::workload::Workload;
use super::{Delivery, Invalid, NodeKey, PlacementMode, Rerun};

pub const MAX_EVENTS: usize = 5000;
const RECHECK: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Default)]
pub struct AttemptReport {
    pub key: NodeKey,
    /// What will become of its verdict. Only an engine that asks knows of runs, and waits for a back-off.
    pub delivery: Delivery,
    pub run: i64,
    /// For the watcher, which is told no run: when its workflow was last started, if that is known.
    pub run_began: Option<Timestamp>,
    pub attempt: Option<u32>,
    pub prior: Counts,
    /// For a gang, only its outcome and time until it is observed, and then its deciding member's.
    pub evidence: Evidence,
    /// Empty unless the attempt is a gang's.
    pub members: Vec<Evidence>,
    pub patience: Patience,
    /// Empty to derive it from the pod.
    pub workload: String,
    pub policy: Arc<Policy>,
    /// For an attempt that is known to have ended well before it is reported: when.
    pub backdated_to: Option<Timestamp>,
    /// The verdict that the pod already carries.
    pub stamp: Option<Stamp>,
    pub engines_limit: EnginesLimit,
    /// How many of the node's pods run side by side, if more than one. Each place has a system budget and a ceiling.
    pub places: Option<u32>,
    /// What its owner's account says of a free retry. It has the last word, since all replicas go by it.
    pub is_refunded: Option<bool>,
    /// Its engine cannot be paid back for a failure that it has counted.
    pub charges_are_final: bool,
    pub obedience: Obedience,
    /// The webhook would refuse its retry until that is due.
    pub can_be_held: bool,
    /// `None` where the cluster has none.
    pub incidents: Option<Arc<Incidents>>,
    /// For a pod that has run for long: the longest that its workload took to pass, if it has done so often enough.
    pub longest_run: Option<Duration>,
}

/// A report, and what it says has happened.
#[derive(Clone, Debug)]
pub struct ObservedReport {
    pub report: AttemptReport,
    /// retryd's, unless the policy is an engine's and that engine reads the pod otherwise.
    pub reading: Reading,
    /// A failure that retryd sees in a pod that the policy's engine still waits for.
    pub overruled: Option<Finding>,
    pub observation: Observation,
    /// A gang's member has failed, and the others may yet show why.
    pub is_settling: bool,
    /// By the server's clock; the evidence may have a caller's.
    pub received: Timestamp,
}

impl AttemptReport {
    pub fn validate(&self) -> Result<(), Invalid> {
        let evidence = &self.evidence;
        self.key.validate()?;
        if self.attempt.is_none() && evidence.pod_uid().is_empty() {
            let fix = "send either, so that a repeat is known";
            return Err(Invalid::new("attempt", "is absent, and there is no pod UID", fix));
        }
        check_name("workload", &self.workload)?;
        check_each("members", &self.members, Self::validate_evidence)?;
        let mut uids = HashSet::new();
        if let Some(index) =
            self.members.iter().position(|member| !member.pod_uid().is_empty() && !uids.insert(member.pod_uid()))
        {
            return Err(Invalid::new(
                format!("members[{index}].pod"),
                "has the UID of an earlier member",
                "send each pod once",
            ));
        }
        Self::validate_evidence(evidence)
    }

    fn validate_evidence(evidence: &Evidence) -> Result<(), Invalid> {
        evidence.pod.check_size().map_err(|error| error.within("pod"))?;
        check_length("events", evidence.events.len(), MAX_EVENTS)?;
        check_name("pod.metadata.name", &evidence.pod.metadata.name)?;
        check_name("pod.metadata.uid", &evidence.pod.metadata.uid)?;
        check_name("pod.spec.nodeName", &evidence.pod.spec.node_name)?;
        check_name("outcome.host", &evidence.outcome.host)?;
        check_name("outcome.pod_uid", &evidence.outcome.pod_uid)?;
        let Some(host) = &evidence.host else { return Ok(()) };
        check_name("host.metadata.name", host.name())?;
        check_name("host.metadata.uid", &host.metadata.uid)?;
        if !host.name().is_empty() && host.name() != evidence.host_name() {
            let problem = format!("is not {:?}, where the attempt ran", evidence.host_name());
            return Err(Invalid::new("host.metadata.name", problem, "send that Node, or none"));
        }
        Ok(())
    }

    pub fn observe(mut self, received: Timestamp) -> ObservedReport {
        for evidence in std::iter::once(&mut self.evidence).chain(&mut self.members) {
            evidence.step_containers = engines::step_containers(&evidence.pod);
            evidence.engine_containers = engines::engine_containers(&evidence.pod);
            evidence.signatures = self.policy.signatures.clone();
            evidence.host_signals = self.policy.host_signals.clone();
        }
        if !self.members.is_empty() {
            return self.observe_gang(received);
        }
        let (reading, overruled) = self.read();
        let mut observation = self.observation(&reading);
        if let Some(finish) = self.policy.engine.as_ref().and_then(|engine| engine.finish_time(&self.evidence)) {
            observation.finish_time = self.evidence.corrected(finish);
        }
        ObservedReport { report: self, reading, overruled, observation, is_settling: false, received }
    }

    /// An engine's rules are for lone pods, so the reading is retryd's under any policy.
    fn observe_gang(mut self, received: Timestamp) -> ObservedReport {
        let outcome = std::mem::take(&mut self.evidence.outcome);
        let engine_saw_a_failure = outcome.fault.is_some() || outcome.permanent;
        let gang = gang::read(
            &self.members,
            self.policy.grace,
            if engine_saw_a_failure { Patience::None } else { self.patience },
        );
        self.evidence = Evidence { outcome, ..self.members[gang.deciding].clone() };
        let reading = match gang.reading.clone() {
            Reading::Failed(finding) => Reading::Failed(finding.on_the_word_of(self.evidence.outcome.fault)),
            _ if engine_saw_a_failure => Reading::Failed(diagnose(&self.evidence)),
            reading => reading,
        };
        let mut observation = self.observation(&reading);
        gang.add_members(&mut observation, &self.members);
        observation.add_work_of(&self.members);
        let is_settling = gang.has_a_failure && matches!(reading, Reading::Unfinished { .. });
        ObservedReport { report: self, reading, overruled: None, observation, is_settling, received }
    }

    /// A bound for one place, as it holds for the whole node.
    pub fn for_all_places(&self, bound: u32) -> u32 {
        bound.saturating_mul(self.places.unwrap_or(1))
    }

    /// Only an engine that asks can judge for itself, and only a mark that can be read says what its owner wants.
    pub fn rerun(&self) -> Rerun {
        let can_judge = self.delivery == Delivery::Answered && self.policy.bad_marks().next().is_none();
        let usual = if can_judge { Rerun::Always } else { Rerun::IfAllowed };
        self.policy.rerun.or(self.policy.default_rerun).unwrap_or(usual)
    }

    /// Whether its retry waits for retryd, and so takes a token from the throttle.
    pub fn is_throttled(&self) -> bool {
        self.policy.throttle.is_some() && (self.delivery == Delivery::Answered || self.can_be_held)
    }

    /// Whether the step's own limit allows at least one retry.
    pub fn allows_a_retry(&self) -> bool {
        let own = match self.engines_limit {
            EnginesLimit::Known(limit) => Some(limit),
            EnginesLimit::Unknown => None,
            EnginesLimit::None => match &self.policy.engine {
                Some(engine) => engine.limits().user,
                None => self.policy.user_limit,
            },
        };
        own != Some(0) && self.policy.marked_limit != Some(0)
    }

    /// retryd's own cautious exclusion left the pod no host, which would not have happened to the engine alone.
    pub fn is_stranded_by_retryd(&self) -> bool {
        self.policy.placement.mode != PlacementMode::Required && observe::is_stranded_by_retryd(&self.evidence)
    }

    fn read(&self) -> (Reading, Option<Finding>) {
        let own = classify(&self.evidence, self.policy.grace);
        let Some(engine) = &self.policy.engine else { return (own, None) };
        let name = engine.name();
        match (engines::progress(engine.as_ref(), &self.evidence), own) {
            (Some(Progress::Failed), Reading::Succeeded(_) | Reading::Unfinished { .. }) => {
                (Reading::Failed(diagnose(&self.evidence)), None)
            }
            (Some(Progress::Succeeded), Reading::Failed(_) | Reading::Unfinished { .. }) => {
                (Reading::Succeeded(format!("By the rules of {name} the pod has succeeded.")), None)
            }
            (Some(Progress::Unfinished), Reading::Failed(finding)) if !self.overrides_the_engine(&finding) => {
                let why = format!("By the rules of {name} the pod has not finished. {finding}.");
                (Reading::Unfinished { why, recheck_after: RECHECK }, Some(finding))
            }
            (Some(Progress::Unfinished), Reading::Succeeded(_) | Reading::Unfinished { .. }) => {
                let why = format!("By the rules of {name} the pod has not finished.");
                (Reading::Unfinished { why, recheck_after: RECHECK }, None)
            }
            (_, own) => (own, None),
        }
    }

    /// Whether a pod is stuck for a reason that holds even under an engine that would wait for it.
    fn overrides_the_engine(&self, finding: &Finding) -> bool {
        finding.rule == STUCK && (self.policy.states_grace || self.is_stranded_by_retryd())
    }

    fn observation(&self, reading: &Reading) -> Observation {
        // A gang's members may have different images, and any of them may be the culprit.
        let pod = &self.members.iter().max_by_key(|member| &member.pod.metadata.name).unwrap_or(&self.evidence).pod;
        let Workload { name, fingerprint } =
            Workload::of(&self.workload, &self.key, pod, &self.evidence.step_containers);
        Observation { fingerprint, ..Observation::new(&self.evidence, reading, name) }
    }
}

impl ObservedReport {
    /// When the attempt ended, by a clock that the server trusts.
    pub fn ended(&self) -> Timestamp {
        self.report.backdated_to.unwrap_or(self.received)
    }

    /// Whether its verdict may depend on there being another host to try.
    pub fn may_need_another_host(&self) -> bool {
        let evidence = &self.report.evidence;
        let is_suspect = match &self.reading {
            Reading::Failed(finding) => finding.is_a_suspicion(),
            Reading::Unfinished { .. } => observe::trouble(evidence).is_some_and(|finding| finding.is_a_suspicion()),
            Reading::Succeeded(_) => false,
        };
        is_suspect && !evidence.pod.spec.node_name.is_empty()
    }

    pub fn note_the_other_hosts(&mut self, has_none: impl FnOnce(&Pod) -> bool) {
        self.report.evidence.has_no_other_host = self.may_need_another_host() && has_none(&self.report.evidence.pod);
    }

    /// The throttle's bucket for this workload. The recipe is stored, so it is fixed.
    pub fn bucket_id(&self) -> Id {
        digest(&[&self.report.key.cluster, &self.report.key.namespace, &self.observation.workload])
    }
}
