//! Writes on each RetryPolicy whether it is accepted.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::api::ApiServer;
use super::effects::{self, Written};
use crate::service::Service;

const PERIOD: Duration = Duration::from_secs(1);
const AFTER_A_FAILURE: Duration = Duration::from_secs(15);

/// Never returns.
pub(super) async fn keep_written(api: ApiServer, service: Arc<Service>, cluster: String) {
    loop {
        let teams = service.policies_in(&cluster).teams.unwrap_or_default();
        let patches: Vec<_> = teams.values().flat_map(|team| team.status_patches(service.now())).collect();
        let mut pause = PERIOD;
        for (policy, patch) in patches {
            if effects::set_policy_status(&api, &policy.metadata, &patch).await == Written::Failed {
                pause = AFTER_A_FAILURE;
            }
        }
        sleep(pause).await;
    }
}
