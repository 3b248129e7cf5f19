//! Gives a new pod the patch that ComputeRetryAffinity would.

use kube::core::admission::Operation;
use serde_json::json;

use super::{Outcome, Review, Webhook};
use crate::cluster::watch::Arrival;
use crate::domain::engines::Identity;
use crate::domain::kube::{Pod, View};
use crate::service::{ArrivingPod, Error};

impl Webhook {
    pub(super) async fn admit_pod(&self, request: &Review) -> Result<Outcome, Error> {
        let is_of_a_part = request.sub_resource.as_ref().is_some_and(|part| !part.is_empty());
        if request.operation != Operation::Create || is_of_a_part {
            return Ok(Outcome::Ignored);
        }
        let template = json!(request.object);
        let pod = Pod::from_json(&template)?;
        let Some(identity) = Identity::of(&pod) else { return Ok(Outcome::Ignored) };
        let namespace = request.namespace.as_ref().filter(|namespace| !namespace.is_empty());
        let key = identity.key(&self.settings.cluster, namespace.unwrap_or(&pod.metadata.namespace));
        let arrival = Arrival { identity: &identity, key: &key, is_dry_run: request.dry_run };
        let tried_hosts = match &self.watcher {
            Some(watcher) if !watcher.is_loaded() => return Ok(Outcome::NotLoaded),
            Some(watcher) => watcher.catch_up(&arrival).await?,
            None => Vec::new(),
        };
        let policy = self.service.policies.get().for_pod(&key.namespace, &pod.metadata);
        let watcher = self.watcher.as_deref();
        let siblings = || watcher.map(|watcher| watcher.siblings(&key.node_id())).unwrap_or_default();
        let arriving = ArrivingPod {
            key: &key,
            json: &template,
            pod: &pod,
            identity: &identity,
            policy: &policy,
            tried_hosts,
            siblings: identity.behaviour.shares_its_node.then(siblings),
            ended_members: watcher
                .filter(|_| identity.gang.is_some())
                .map_or(0, |watcher| watcher.ended_members(&key.node_id())),
            is_replaceable: watcher.is_some_and(|watcher| watcher.can_replace(&identity)),
            is_dry_run: request.dry_run,
        };
        let Some(rewrite) = self.service.admit(arriving).await? else {
            tracing::warn!(
                namespace = key.namespace,
                node = key.node,
                "patched pods never appear; admitted one unchanged"
            );
            return Ok(Outcome::PatchRefused);
        };
        if rewrite.pod != template && !self.settings.enforces(&policy) {
            return Ok(Outcome::Observed(Some(json_patch::diff(&template, &rewrite.noted_on(&template)))));
        }
        Ok(Outcome::of_change(&template, &rewrite.pod))
    }
}
