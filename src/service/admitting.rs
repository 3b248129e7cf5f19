//! Places a pod that the API server is admitting. Unlike an engine that calls retryd, nobody can be told to try again.

use serde_json::Value;

use super::placing::PlacementInputs;
use super::{Error, Service};
use crate::domain::NodeKey;
use crate::domain::engines::Identity;
use crate::domain::kube::additions::Additions;
use crate::domain::kube::{Pod, View};
use crate::domain::place::{Admission, Claim, Context, Rewrite, Sibling, lineage, rewrite};
use crate::domain::policy::Policy;
use crate::domain::watch::hidden_failure;
use crate::sync::lock;

pub struct ArrivingPod<'a> {
    pub key: &'a NodeKey,
    pub json: &'a Value,
    pub pod: &'a Pod,
    pub identity: &'a Identity,
    pub policy: &'a Policy,
    /// Those of earlier attempts that are not recorded yet.
    pub tried_hosts: Vec<String>,
    /// The node's other pods, if many share it.
    pub siblings: Option<Vec<Sibling>>,
    /// For a gang's member: how many others have ended unrecorded.
    pub ended_members: usize,
    pub is_replaceable: bool,
    pub is_dry_run: bool,
}

impl Service {
    /// `None` if the workflow's patched pods are being refused, so that this one must be left as it is.
    pub async fn admit(&self, arriving: ArrivingPod<'_>) -> Result<Option<Rewrite>, Error> {
        let ArrivingPod {
            key,
            json,
            pod,
            identity,
            policy,
            mut tried_hosts,
            siblings,
            ended_members,
            is_replaceable,
            is_dry_run,
        } = arriving;
        let inputs = self.placement_inputs(key).await?;
        let PlacementInputs { history, live, now, .. } = &inputs;
        // The watcher corrects the record, once this pod exists.
        tried_hosts.extend(hidden_failure(history, identity, *now).map(|hidden| hidden.host_name().into()));
        let node_id = key.node_id();
        let workflow = key.workflow_id();
        // The API server asks again if a later webhook has changed the pod, which then holds room already.
        let earlier = Additions::of(pod);
        let is_a_repeat = earlier != Additions::default();

        // Held until the pod has its claim, so that two retries do not count on the same room.
        let mut occupancy = lock(&live.occupancy);
        if is_a_repeat {
            occupancy.withdraw(&node_id);
        }
        let placed_members = occupancy.placed_members(&node_id, *now);
        let admissions = occupancy.admissions(*now);
        let is_refused = admissions.are_refused(&workflow, &node_id, history.next_seq(), *now);
        // The members that came before this one hold their room already.
        let gang_size = identity.gang.as_ref().map(|member| {
            let last = history.attempts().next_back().map_or(0, |last| last.observation.pods().count());
            let whole = member.size.map_or(last.max(ended_members), |size| size as usize);
            whole.saturating_sub(placed_members).max(1) as u64
        });
        let other_retries_due =
            if is_replaceable || gang_size.is_some() { 0 } else { admissions.retries_due(&workflow).saturating_sub(1) };
        let mut followed = siblings.map(|siblings| lineage(history, &siblings, admissions.awaited(&node_id)));
        if let Some(followed) = followed.as_mut().filter(|_| is_a_repeat) {
            followed.clear();
            tried_hosts = earlier.tried.into_iter().rev().collect();
        }
        let rewritten = if is_refused {
            None
        } else {
            let known = self.known(&inputs, key, None, &occupancy);
            let context = Context {
                lineage: followed.as_deref(),
                tried_hosts: &tried_hosts,
                other_retries_due,
                gang_size,
                admitted: true,
                is_replaceable,
                ..known.context(policy, history)
            };
            Some(rewrite(Some(json), key, context)?)
        };
        if !is_dry_run {
            let patched = rewritten.as_ref().map(|rewrite| &rewrite.pod).filter(|patched| *patched != json);
            let as_patched = patched.map(Pod::from_json).transpose()?;
            let claim = Claim::of(as_patched.as_ref().unwrap_or(pod));
            let is_patched = patched.is_some() && !is_a_repeat;
            occupancy.admit(Admission { workflow, node_id, claim, is_patched, records: history.next_seq() }, *now);
        }
        Ok(rewritten)
    }
}
