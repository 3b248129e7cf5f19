//! One look at one pod: has it ended, or is it stuck?

use std::sync::Arc;
use std::time::Duration;

use kube::api::ListParams;
use tokio::time::{sleep, timeout};

use crate::cluster::api::{ApiServer, EVENTS};
use crate::cluster::cache::{Cache, CachedPod, Presence};
use crate::cluster::effects::{self, Events, Written};
use crate::cluster::observer::Observer;
use crate::cluster::settings::Settings;
use crate::cluster::stamper::Stamper;
use crate::domain::engines::Deletion;
use crate::domain::history::SecondOpinion;
use crate::domain::observe::Finding;
use crate::domain::report::ObservedReport;
use crate::domain::stamping;
use crate::domain::time::{elapsed, minutes};
use crate::domain::watch::{PodState, WatchedPod, stuck_message};
use crate::service::Service;

/// For a pod whose trouble has been announced.
const LONG_REST: Duration = minutes(5);
/// If a write took, the pod has changed by then.
const AFTER_A_WRITE: Duration = Duration::from_secs(10);
const SOON: Duration = Duration::from_secs(2);
/// Events and pods come by separate watches, so an Event may trail the failure that it explains.
const EVENTS_LAG: Duration = Duration::from_millis(100);
const EVENTS_PATIENCE: Duration = Duration::from_secs(2);

const DELETE_IT: &str =
    "Delete the pod, and its replacement is placed softly; retryd does so itself with --delete-stranded-pods.";
const WOULD_BE_CHARGED: &str = "Its engine would count a deletion as a failure, so retryd leaves the pod. Make room on \
    another host, or delete it if it has a retry to spare; its replacement is placed softly.";
const DELETED: &str = "retryd deleted the pod, and its replacement is placed softly.";

pub struct PodReconciler {
    pub cache: Arc<Cache>,
    pub observer: Observer,
    pub stamper: Arc<Stamper>,
    pub api: ApiServer,
    pub events: Events,
    pub service: Arc<Service>,
    pub settings: Settings,
}

pub(super) struct Look {
    /// Set if the pod is a retry, which may show that the attempt before it had failed.
    pub retry: Option<Arc<WatchedPod>>,
    pub outcome: Outcome,
}

pub(super) enum Outcome {
    Record(Arc<ObservedReport>),
    /// It is no attempt that failed or succeeded.
    Dismiss,
    TellItsGang,
    LookAgain(Duration),
    AwaitAChange,
}

impl PodReconciler {
    pub(super) async fn look_at(&self, cached: &CachedPod) -> Look {
        let was_well =
            || self.observer.observe(cached.pod(), cached.past, false).is_some_and(|last| !last.was_ending());
        let pod = self.observer.observe_cached(cached).filter(|_| cached.presence != Presence::Vanished || !was_well());
        let Some(pod) = pod else { return Look { retry: None, outcome: Outcome::Dismiss } };
        if !self.cache.is_to_be_watched(&pod.observed) {
            let outcome = if pod.state() == PodState::Ended { Outcome::Dismiss } else { Outcome::AwaitAChange };
            return Look { retry: None, outcome };
        }
        if cached.is_new
            && self.settings.stamping.is_on
            && pod.state() != PodState::Ended
            && stamping::may_have_a_past(&pod)
        {
            self.stamper.records.preload(&pod.observed.report.key);
        }
        let retry = pod.identity.may_show_a_hidden_failure().then(|| Arc::new(pod.clone()));
        Look { retry, outcome: self.judge(pod).await }
    }

    async fn judge(&self, pod: WatchedPod) -> Outcome {
        if pod.identity.gang.is_some() && pod.state() == PodState::Ended {
            return Outcome::TellItsGang;
        }
        let Some(pod) = self.with_room(self.with_late_events(pod).await).await else { return Outcome::LookAgain(SOON) };
        let enforces = self.settings.enforces(&pod.observed.report.policy);
        let pod = self.without_a_second_grace(pod).await;
        if stamping::must_be_ended(&pod, self.settings.stamping, enforces) && self.end(pod.clone()).await {
            return Outcome::LookAgain(AFTER_A_WRITE);
        }
        match pod.state() {
            PodState::Running { recheck_after } => {
                let for_its_trouble = pod.is_troubled().then_some(recheck_after);
                let soonest = self.check_for_a_hang(pod).await.into_iter().chain(for_its_trouble).min();
                soonest.map_or(Outcome::AwaitAChange, Outcome::LookAgain)
            }
            PodState::Stuck(finding) => {
                self.events.warn_of_pod(pod.metadata(), "PodStuck", &stuck_message(finding, None));
                Outcome::LookAgain(LONG_REST)
            }
            PodState::Stranded(finding) => self.free_from_stranding(&pod, finding).await,
            PodState::Ended => self.settle(pod).await,
        }
    }

    /// The pod as stuck, if it has the complaint that an earlier one had for a whole grace period.
    async fn without_a_second_grace(&self, pod: WatchedPod) -> WatchedPod {
        let is_waiting = matches!(pod.state(), PodState::Running { .. }) && self.settings.stamping.ends_stuck_pods;
        if !is_waiting || !stamping::may_have_a_past(&pod) || !pod.observed.may_need_another_host() {
            return pod;
        }
        let history = self.stamper.records.history(&pod.observed.report.key.node_id()).await;
        let attempt = self.service.decide_on(&pod.observed, &history);
        if attempt.answer.second_opinion == Some(SecondOpinion::Confirmed) { pod.without_grace() } else { pod }
    }

    async fn settle(&self, mut pod: WatchedPod) -> Outcome {
        let was_removed = pod.was_removed();
        if !was_removed && stamping::awaits_its_stamp(&pod, self.settings.stamping) {
            // Its deletion may fall due, on a host that has died.
            return if pod.is_deleted() { Outcome::LookAgain(SOON) } else { Outcome::AwaitAChange };
        }
        if let Some(time) = pod.awaits_its_job_until().filter(|_| !was_removed) {
            return Outcome::LookAgain(elapsed(self.service.now(), time));
        }
        if self.stamper.after_the_write(&mut pod).await.is_err() {
            return Outcome::LookAgain(SOON);
        }
        if was_removed {
            Outcome::Dismiss
        } else if pod.is_settled() {
            pod.observed.report.obedience = stamping::obedience(&pod);
            Outcome::Record(pod.observed.into())
        } else {
            Outcome::LookAgain(SOON)
        }
    }

    /// Marks the pod Failed, with its stamp in the same write. Returns whether it tried to.
    async fn end(&self, mut pod: WatchedPod) -> bool {
        let Some(verdict) = self.stamper.decide(&pod).await else { return false };
        if !stamping::is_worth_ending(&pod, &verdict.stamp) {
            return false;
        }
        if let Some(job) = pod.owner.job()
            && !self.stamper.jobs.ledger.is_registered(job).await
        {
            return false;
        }
        if let Ok(Some(stamp)) = self.stamper.pay(&mut pod, verdict).await
            && stamping::is_worth_ending(&pod, &stamp)
            && stamping::entries_for_its_workflow(&pod, stamp.kind).is_empty()
        {
            effects::end_pod(&self.api, pod.metadata(), &stamping::ending(&pod, &stamp)).await;
        }
        true
    }

    async fn free_from_stranding(&self, pod: &WatchedPod, finding: &Finding) -> Outcome {
        let advice = if pod.identity.behaviour.on_deletion == Deletion::Charged {
            WOULD_BE_CHARGED
        } else if !self.settings.deletes_stranded_pods {
            DELETE_IT
        } else {
            match effects::delete_stranded_pod(&self.api, pod.metadata()).await {
                Written::Yes => DELETED,
                Written::Outdated => return Outcome::LookAgain(SOON),
                Written::Failed => return Outcome::LookAgain(LONG_REST),
            }
        };
        self.events.warn_of_pod(pod.metadata(), "PodStranded", &stuck_message(finding, Some(advice)));
        Outcome::LookAgain(LONG_REST)
    }

    /// Without their watch, as under a role that may only list Events, they are asked for. They only sharpen the answer,
    /// so the pod goes without if that takes long.
    async fn with_late_events(&self, mut pod: WatchedPod) -> WatchedPod {
        if !pod.needs_events() {
            return pod;
        }
        if pod.may_be_explained_by_an_event() {
            sleep(EVENTS_LAG).await;
        }
        let meta = pod.metadata();
        let events = match self.cache.events_of(meta) {
            Some(events) => events,
            None => {
                let about_it = ListParams::default().fields(&format!("involvedObject.name={}", meta.name)).limit(200);
                timeout(EVENTS_PATIENCE, self.api.list(EVENTS, &meta.namespace, &about_it)).await.unwrap_or_default()
            }
        };
        if events == pod.evidence().events {
            return pod;
        }
        pod.observed.report.evidence.events = events;
        pod.observe_again()
    }

    /// A pod is stranded only while a host that it excludes has room. `None` if the store cannot say which hosts there are.
    async fn with_room(&self, mut pod: WatchedPod) -> Option<WatchedPod> {
        if !matches!(pod.state(), PodState::Stranded(_)) {
            return Some(pod);
        }
        self.service.add_room(&mut pod.observed.report).await.ok()?;
        Some(pod.observe_again())
    }
}
