//! The settings of Argo's controller. Without them Argo's steps are only steered.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;
use tokio::time::sleep;

use crate::cluster::api::{ApiServer, CONFIG_MAPS, has_status};
use crate::domain::engines::argo::Controller;
use crate::domain::kube::ObjectName;
use crate::sync::lock;

const PERIOD: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct ArgoConfig(Mutex<Option<Arc<Controller>>>);

impl ArgoConfig {
    pub fn get(&self) -> Option<Arc<Controller>> {
        lock(&self.0).clone()
    }

    /// Asks again and again, but only while `has_argo`.
    pub(super) async fn follow(&self, api: &ApiServer, name: &ObjectName, has_argo: impl Fn() -> bool) {
        let mut last_problem = None;
        loop {
            while !has_argo() {
                sleep(PERIOD / 100).await;
            }
            let read = match api.get::<Value>(CONFIG_MAPS, &name.namespace, &name.name).await {
                Ok(config_map) => Some(Controller::read(&config_map).map_err(|invalid| invalid.to_string())),
                Err(error) if has_status(&error, 404) || has_status(&error, 403) => Some(Err(error.to_string())),
                // What was last read still holds, and the watches tell of an API server that is down.
                Err(_) => None,
            };
            if let Some(read) = read {
                let problem = read.as_ref().err().cloned();
                let was_known = std::mem::replace(&mut *lock(&self.0), read.ok().map(Arc::new)).is_some();
                match &problem {
                    None if !was_known => tracing::info!(config_map = %name, "Argo's settings are read"),
                    Some(error) if problem != last_problem => {
                        tracing::warn!(config_map = %name, error, "Argo's steps are only steered; check --argo-config");
                    }
                    _ => {}
                }
                last_problem = problem;
            }
            sleep(PERIOD).await;
        }
    }
}
