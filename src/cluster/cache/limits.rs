//! Follows LimitRanges and ResourceQuotas. A quota's use changes with every pod, so they are kept in memory only.

use std::collections::BTreeSet;
use std::pin::pin;

use futures::StreamExt;

use super::feed::changes;
use super::mirror::Mirror;
use crate::cluster::api::{ApiServer, QUOTAS, RANGES};
use crate::domain::kube::Limit;
use crate::service::{LiveCluster, Service};

pub(super) async fn follow(api: &ApiServer, service: &Service, live: &LiveCluster) {
    let mut ranges = Mirror::<Limit>::default();
    let mut quotas = Mirror::<Limit>::default();
    let mut of_ranges = pin!(changes::<Limit>(api, RANGES));
    let mut of_quotas = pin!(changes::<Limit>(api, QUOTAS));
    loop {
        let (mirror, change) = tokio::select! {
            Some(change) = of_ranges.next() => (&mut ranges, change),
            Some(change) = of_quotas.next() => (&mut quotas, change),
            else => return,
        };
        let mut touched = BTreeSet::from_iter(change.namespace().map(String::from));
        let gone = mirror.apply(change, Limit::admitted, service.now()).gone;
        touched.extend(gone.iter().map(|limit| limit.metadata.namespace.clone()));
        for namespace in touched {
            live.set_limits(&namespace, ranges.within(&namespace).chain(quotas.within(&namespace)).cloned().collect());
        }
    }
}
