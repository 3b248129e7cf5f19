//! Places a pod that the API server is admitting. Unlike an engine that calls retryd, nobody can be told to try again.

use serde_json::Value;

use super::placing::PlacementInputs;
use super::{Error, Service};
use crate::domain::NodeKey;
use crate::domain::engines::Identity;
use crate::domain::hold::{Arrival, Hold};
use crate::domain::key::{Id, digest};
use crate::domain::kube::additions::Additions;
use crate::domain::kube::{Pod, View};
use crate::domain::place::{Admission, Claim, Context, Rewrite, Sibling, lineage, rewrite};
use crate::domain::policy::Policy;
use crate::domain::unrecorded::{Unrecorded, overlay};
use crate::domain::watch::{Owner, hidden_failure};
use crate::domain::workload::Workload;
use crate::sync::lock;

pub struct ArrivingPod<'a> {
    pub key: &'a NodeKey,
    pub json: &'a Value,
    pub pod: &'a Pod,
    pub identity: &'a Identity,
    pub policy: &'a Policy,
    pub earlier: EarlierPods,
    pub is_replaceable: bool,
    pub is_dry_run: bool,
    /// Set if the pod may be refused until it is due.
    pub owner_to_hold: Option<&'a Owner>,
}

pub enum Admitted {
    Rewritten(Box<Rewrite>),
    /// The workflow's patched pods are being refused, so this one is left as it is.
    Unpatched,
    Held(Hold),
}

/// What the watcher knows of a node's other pods, and the store may not.
#[derive(Clone, Default)]
pub struct EarlierPods {
    pub unrecorded: Vec<Unrecorded>,
    /// Those of attempts that are over, and do not show why yet.
    pub tried_hosts: Vec<String>,
    /// The node's other pods, if many share it.
    pub siblings: Vec<Sibling>,
    /// For a gang's member: how many others have ended unrecorded.
    pub ended_members: usize,
}

impl ArrivingPod<'_> {
    /// What tells it from its node's other new pods, so that a second review of it holds no more room. A pod has no UID
    /// yet, and one of a parallel Job's no name: it is then known only by the hosts that it was steered from.
    fn id(&self, additions: &Additions) -> Option<Id> {
        let rank = self.identity.gang.as_ref().map_or("", |member| &member.rank);
        let is_one_of_many = self.identity.behaviour.shares_its_node || self.identity.gang.is_some();
        if !self.pod.metadata.name.is_empty() || !rank.is_empty() || !is_one_of_many {
            return Some(digest(&[&self.pod.metadata.name, rank]));
        }
        (*additions != Additions::default()).then(|| digest(&additions.tried))
    }
}

impl Service {
    pub async fn admit(&self, arriving: ArrivingPod<'_>) -> Result<Admitted, Error> {
        let ArrivingPod { key, json, pod, identity, policy, ref earlier, is_replaceable, is_dry_run, .. } = arriving;
        let fingerprint = policy.remedies.memory.map(|_| Workload::of_new_pod("", key, pod).fingerprint);
        let (inputs, outgrown) = tokio::try_join!(self.placement_inputs(key), self.outgrown(fingerprint))?;
        let PlacementInputs { live, now, .. } = &inputs;
        let history = &overlay(inputs.history.clone(), &earlier.unrecorded);
        let mut tried_hosts = earlier.tried_hosts.clone();
        // The watcher corrects the record, once this pod exists.
        tried_hosts.extend(hidden_failure(history, identity, *now).map(|hidden| hidden.host_name().into()));
        let node_id = key.node_id();
        let workflow = key.workflow_id();
        // The API server asks again if a later webhook has changed the pod, which then holds room already.
        let added = Additions::of(pod);
        let is_a_repeat = added != Additions::default();

        // Held until the pod has its claim, so that two retries do not count on the same room.
        let mut occupancy = lock(&live.occupancy);
        if let Some(id) = arriving.id(&added).filter(|_| !is_dry_run) {
            occupancy.withdraw(&node_id, &id);
        }
        let placed_members = occupancy.placed_members(&node_id, *now);
        let admissions = occupancy.admissions(*now);
        let is_refused = admissions.are_refused(&workflow, &node_id, history.next_seq(), *now);
        // The members that came before this one hold their room already.
        let gang_size = identity.gang.as_ref().map(|member| {
            let last = history.attempts().next_back().map_or(0, |last| last.observation.pods().count());
            let whole = member.size.map_or(last.max(earlier.ended_members), |size| size as usize);
            whole.saturating_sub(placed_members).max(1) as u64
        });
        let other_retries_due =
            if is_replaceable || gang_size.is_some() { 0 } else { admissions.retries_due(&workflow).saturating_sub(1) };
        let is_one_of_many = identity.behaviour.shares_its_node;
        let mut lineage = is_one_of_many.then(|| lineage(history, &earlier.siblings, admissions.awaited(&node_id)));
        if let Some(lineage) = lineage.as_mut().filter(|_| is_a_repeat) {
            lineage.followed.clear();
            tried_hosts = added.tried.iter().rev().cloned().collect();
        }
        if let Some(owner) = arriving.owner_to_hold.filter(|_| !is_a_repeat) {
            let incidents = self.incidents(&key.cluster).unwrap_or_default();
            let arrival = Arrival {
                key,
                pod,
                identity,
                owner,
                history,
                unthrottled_from: policy.throttle.map(|_| inputs.history.next_seq()),
                unanswered: lineage.as_ref().map_or(0, |lineage| lineage.unanswered),
                retries_due: admissions.retries_due(&workflow) as usize,
                outages: &incidents.outages,
                now: *now,
            };
            // It is not noted as admitted, or it would look like a pod whose patch is refused.
            if let Some(hold) = arrival.hold() {
                occupancy.retry_held(key, *now);
                return Ok(Admitted::Held(hold));
            }
        }
        let rewritten = if is_refused {
            None
        } else {
            let known = self.known(&inputs, key, None, &occupancy);
            let context = Context {
                lineage: lineage.as_ref().map(|lineage| lineage.followed.as_slice()),
                wave: lineage.as_ref().map_or(&[], |lineage| &lineage.wave),
                tried_hosts: &tried_hosts,
                other_retries_due,
                gang_size,
                outgrown: &outgrown,
                admitted: true,
                is_replaceable,
                ..known.context(policy, history)
            };
            Some(rewrite(Some(json), key, context)?)
        };
        if !is_dry_run {
            let patched = rewritten.as_ref().map(|rewrite| &rewrite.pod).filter(|patched| *patched != json);
            let as_patched = patched.map(Pod::from_json).transpose()?;
            let admitted = as_patched.as_ref().unwrap_or(pod);
            let admission = Admission {
                workflow,
                node_id,
                pod: arriving.id(&Additions::of(admitted)),
                claim: Claim::of(admitted),
                is_patched: patched.is_some() && !is_a_repeat,
                records: history.next_seq(),
            };
            occupancy.admit(admission, *now);
        }
        Ok(rewritten.map_or(Admitted::Unpatched, |rewrite| Admitted::Rewritten(rewrite.into())))
    }
}
