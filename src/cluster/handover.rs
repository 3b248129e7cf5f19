//! Writes each quarantine and release on its Node.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::api::ApiServer;
use super::cache::Cache;
use super::effects::{self, Event, Events};
use super::settings::Settings;
use crate::domain::handover::{Notice, condition_patches, notices};
use crate::domain::key::digest;
use crate::service::Service;

const PERIOD: Duration = Duration::from_secs(2);

pub(super) struct Handover {
    pub cache: Arc<Cache>,
    pub api: ApiServer,
    pub events: Events,
    pub service: Arc<Service>,
    pub settings: Settings,
}

impl Handover {
    /// Never returns.
    pub(super) async fn run(self) {
        let mut announced = HashSet::new();
        loop {
            tokio::time::sleep(PERIOD).await;
            self.hand_over(&mut announced).await;
        }
    }

    /// `announced` holds the names of the Events that this replica has written and that are still news.
    async fn hand_over(&self, announced: &mut HashSet<String>) {
        let Ok(ledger) = self.service.ledger(&self.settings.cluster).await else { return };
        let enforcement = self.service.settings.enforcement;
        let now = self.service.now();
        let earlier = std::mem::take(announced);
        for event in notices(&ledger, enforcement, now).into_iter().map(event_of) {
            announced.insert(event.name.clone());
            if !earlier.contains(&event.name) {
                self.events.write(event);
            }
        }
        let most = self.settings.max_node_conditions;
        if most == 0 {
            return;
        }
        let hosts = self.cache.inventory.hosts();
        for (host, patch) in condition_patches(&ledger, hosts.iter().map(Arc::as_ref), enforcement, most, now) {
            effects::set_host_condition(&self.api, &host, &patch).await;
        }
    }
}

fn event_of(Notice { host, is_a_release, marked, message }: Notice<'_>) -> Event {
    let reason = if is_a_release { "HostReleased" } else { "HostQuarantined" };
    let id = u128::from_be_bytes(digest(&[host, &marked.to_string()]));
    Event {
        namespace: "default".into(),
        name: format!("retryd.{}.{id:032x}", reason.to_lowercase()),
        // As a kubelet does, since kubectl looks for a Node's Events under its name as the UID.
        subject: json!({"apiVersion": "v1", "kind": "Node", "name": host, "uid": host}),
        is_a_warning: !is_a_release,
        reason,
        message,
    }
}
