//! Puts the controller's parts together, and starts them.

use std::sync::Arc;

use tokio::task::JoinSet;

use super::api::ApiServer;
use super::cache::Cache;
use super::effects::{Accounts, Events, Jobs, Workflows};
use super::endings::Endings;
use super::handover::Handover;
use super::observer::Observer;
use super::publisher::Publisher;
use super::queue::queue;
use super::reconcile::{AccountReconciler, PodReconciler, Reconciler};
use super::records::Records;
use super::settings::Settings;
use super::stamper::Stamper;
use super::statuses;
use crate::service::Service;
use crate::sync::lock;

const CONCURRENT_LOOKS: usize = 128;
/// The store takes them in batches, so more of them make better use of each round trip.
const CONCURRENT_RECORDS: usize = 256;
/// Few, since a start finds a whole day's ends, and they share their connections with the verdicts.
const CONCURRENT_ENDS: usize = 2;

/// The parts that the webhook uses too.
pub struct Watcher {
    pub(super) api: ApiServer,
    pub(super) cache: Arc<Cache>,
    pub(super) observer: Observer,
    pub(super) records: Arc<Records>,
    pub(super) stamper: Arc<Stamper>,
    publisher: Arc<Publisher>,
    #[cfg(test)]
    pub(super) reconciler: Arc<Reconciler>,
}

impl Watcher {
    /// Also returns its tasks, none of which should ever end.
    pub fn start(service: Arc<Service>, client: kube::Client, settings: Settings) -> (Self, JoinSet<()>) {
        let api = ApiServer::new(client, Arc::clone(&service.metrics));
        let (looks, lookers) = queue();
        let (flushes, flushers) = queue();
        let (ends, end_recorders) = queue();
        let (events, event_writer) = Events::new(api.clone(), service.clone());
        let cache = Arc::new(Cache::new(service.clone(), &settings, looks, ends));
        let observer = Observer::new(cache.clone(), service.clone(), settings.clone());
        let records = Arc::new(Records::new(flushes, cache.clone(), events.clone(), service.clone()));
        let publisher = Arc::new(Publisher::new(cache.clone(), service.clone(), settings.cluster.clone()));
        let stamper = Arc::new(Stamper {
            cache: cache.clone(),
            records: records.clone(),
            jobs: Accounts::new(Jobs::new(api.clone(), cache.clone())),
            workflows: Accounts::new(Workflows::new(api.clone(), cache.clone())),
            events: events.clone(),
            service: service.clone(),
            settings: settings.clone(),
        });
        let reconciler = Arc::new(Reconciler {
            pods: PodReconciler {
                cache: cache.clone(),
                observer: observer.clone(),
                stamper: stamper.clone(),
                api: api.clone(),
                events: events.clone(),
                service: service.clone(),
                settings: settings.clone(),
            },
            accounts: AccountReconciler::new(cache.clone(), stamper.clone(), api.clone()),
            cache: cache.clone(),
            observer: observer.clone(),
            records: records.clone(),
            service: service.clone(),
        });
        let endings = Arc::new(Endings {
            cache: cache.clone(),
            records: records.clone(),
            events: events.clone(),
            service: service.clone(),
            cluster: settings.cluster.clone(),
        });
        let watcher = Self {
            api: api.clone(),
            cache: cache.clone(),
            observer,
            records: records.clone(),
            stamper,
            publisher: publisher.clone(),
            #[cfg(test)]
            reconciler: reconciler.clone(),
        };

        let mut tasks = JoinSet::new();
        cache.follow(&api, &settings, &mut tasks);
        tasks.spawn(lookers.run(CONCURRENT_LOOKS, move |work| reconciler.clone().reconcile(work)));
        tasks.spawn(records.clone().keep_tidy());
        tasks.spawn(flushers.run(CONCURRENT_RECORDS, move |node_id| records.clone().flush(node_id)));
        tasks.spawn(end_recorders.run(CONCURRENT_ENDS, move |uid| endings.clone().record(uid)));
        tasks.spawn(statuses::keep_written(api.clone(), service.clone(), settings.cluster.clone()));
        tasks.spawn(event_writer.run());
        tasks.spawn(publisher.run());
        tasks.spawn(Handover { cache, api, events, service, settings }.run());
        (watcher, tasks)
    }

    /// It has listed the cluster, so that its webhook can do all that it is meant to.
    pub fn is_loaded(&self) -> bool {
        self.publisher.has_published() && lock(&self.cache.pods).is_listed()
    }
}
