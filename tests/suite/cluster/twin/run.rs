//! One run of a case. It plays the kubelets and the Job's owner.
//!
//! The next thing happens only once the Job has all the pods that it wants, so that no run depends on timing.

use std::collections::{HashMap, HashSet, VecDeque};

use super::case::{Case, Happening};
use super::contract::{self, Step};
use super::statuses::{self, disrupted, ended, exit, of_pod, running, waiting};
use crate::support::lab::Lab;
use crate::support::*;

/// Long enough for the Job to see that the pod is being deleted.
const HANDLER_TAKES: Duration = Duration::from_secs(3);
/// Long enough for the Job to start a second pod, if it is going to.
const LOST_FOR: Duration = Duration::from_secs(22);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    Plain,
    /// Plain Kubernetes too, but its owner does by hand what the contract says that retryd does.
    Meant,
    Retryd,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outcome {
    /// `None` if it hangs.
    pub end: Option<String>,
    pub work_done: usize,
    pub work_begun: usize,
    /// The most copies that ran at once beyond the Job's parallelism.
    pub extra_copies: usize,
    pub refused_applies: usize,
}

pub struct Run<'a> {
    pub namespace: String,
    pub outcome: Outcome,
    pub happened: Vec<Happening>,
    lab: &'a Lab,
    case: &'a Case,
    side: Side,
    backoff_limit: u32,
    to_happen: VecDeque<Happening>,
    /// By name, whatever the API server believes.
    working: HashSet<String>,
    /// Pods that are being deleted: when each stops, and how.
    stopping: HashMap<String, (Instant, Stop)>,
    /// What undoes a suspension or a scale-down, once this few pods are left.
    to_resume: Option<(usize, Value)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stop {
    Exit(i32),
    BeforeItStarted,
    SidecarKilled,
    SwitchedOff,
}

impl<'a> Run<'a> {
    pub fn new(lab: &'a Lab, case: &'a Case, side: Side) -> Self {
        let namespace = format!("{}-{side:?}", case.name).to_lowercase();
        super::ground::prepare(lab, &namespace, case.hazard, side == Side::Retryd);
        Self {
            namespace,
            outcome: Outcome::default(),
            happened: Vec::new(),
            lab,
            case,
            side,
            backoff_limit: case.backoff_limit,
            to_happen: case.happenings.iter().copied().collect(),
            working: HashSet::new(),
            stopping: HashMap::new(),
            to_resume: None,
        }
    }

    /// Server-side, or as kubectl does by default.
    pub fn apply(&mut self, is_server_side: bool) {
        let manifest = self.case.manifest(&self.namespace, self.backoff_limit);
        let method = if is_server_side { "APPLY" } else { "PATCH" };
        let answer = self.lab.send(method, &format!("{}?fieldManager=owner", self.job_path()), &manifest);
        self.outcome.refused_applies += usize::from(answer.is_err());
    }

    /// Takes the Job and its pods as they were just listed.
    pub fn step(&mut self, job: Option<&Value>, pods: &[&Value]) {
        let is_deleted = |pod: &&Value| pod["metadata"]["deletionTimestamp"].is_string();
        let (going, mut live): (Vec<&Value>, Vec<&Value>) = pods.iter().copied().partition(is_deleted);
        going.iter().for_each(|pod| self.stop(pod));
        live.retain(|pod| !is_terminal(pod));
        live.sort_by_key(|pod| pod["metadata"]["annotations"]["batch.kubernetes.io/job-completion-index"].text());
        live.iter().filter(|pod| pod["spec"]["schedulingGates"].is_array()).for_each(|pod| self.let_through(pod));
        self.outcome.end = end_of(job).filter(|_| pods.iter().all(|pod| is_terminal(pod)));
        let Some(job) = job.filter(|job| !is_ending(job)) else { return };
        // Only a lost host's pod takes long enough for the Job to replace it meanwhile.
        if self.stopping.values().any(|(_, how)| *how != Stop::SwitchedOff) || going.len() > self.stopping.len() {
            return;
        }
        if let Some((_, patch)) = self.to_resume.take_if(|(left, _)| live.len() <= *left) {
            return self.change_the_job(patch);
        }
        let are_bound = live.iter().all(|pod| pod["spec"]["nodeName"].is_string());
        if self.to_resume.is_none() && !live.is_empty() && live.len() == self.pods_wanted(job) && are_bound {
            self.advance(job, &live);
        }
    }

    fn pods_wanted(&self, job: &Value) -> usize {
        let bounds = |range: &str| range.split('-').map(|index| index.parse().unwrap()).collect::<Vec<usize>>();
        let failed = job["status"]["failedIndexes"].as_str().unwrap_or_default().split_terminator(',').map(bounds);
        let failed: usize = failed.map(|range| range[range.len() - 1] - range[0] + 1).sum();
        let succeeded = job["status"]["succeeded"].as_u64().unwrap_or(0) as usize;
        self.case.parallelism.min(self.case.completions.saturating_sub(succeeded + failed))
    }

    fn advance(&mut self, job: &Value, live: &[&Value]) {
        use Happening::*;
        let new: Vec<_> = live.iter().filter(|pod| pod["status"]["phase"] == "Pending").collect();
        let next = self.to_happen.front().copied();
        let pod = if matches!(next, Some(RefusedOnArrival | MissingCommand | PreemptedAfterInit)) {
            new.first().copied()
        } else if new.is_empty() {
            live.first()
        } else {
            return new.into_iter().for_each(|pod| self.start(pod));
        };
        match (self.to_happen.pop_front(), pod) {
            (Some(happening), Some(pod)) => self.make_happen(happening, job, pod, live.len()),
            (Some(_), None) => {}
            (None, _) => live.iter().for_each(|pod| self.finish(pod, &exit(0))),
        }
    }

    fn make_happen(&mut self, happening: Happening, job: &Value, pod: &Value, live: usize) {
        use Happening::*;
        self.happened.push(happening);
        if let Some(step) = contract::step_for(self.case, happening).filter(|_| self.side == Side::Meant) {
            self.backoff_limit = if step == Step::Refund { self.backoff_limit + 1 } else { 0 };
            self.apply(true);
        }
        match happening {
            Exit(code) => self.finish(pod, &exit(code)),
            OutOfMemory => self.finish(pod, &statuses::killed_for_memory()),
            MissingCommand => self.finish(pod, &statuses::missing_command()),
            RefusedOnArrival | RefusedWhileRunning => {
                self.working.remove(&name_of(pod));
                self.write(pod, &statuses::refused());
            }
            Preempted(code) => self.delete(pod, Some("PreemptionByScheduler"), Stop::Exit(code)),
            Drained(code) => self.evict(pod, Stop::Exit(code)),
            DeletedByHand(code) => self.delete(pod, None, Stop::Exit(code)),
            PreemptedAfterInit => {
                self.outcome.work_begun += 1;
                self.write(pod, &of_pod(pod, "Pending", &waiting(), &waiting()));
                self.delete(pod, Some("PreemptionByScheduler"), Stop::BeforeItStarted);
            }
            DrainedWhenDone => self.drain_when_done(pod),
            HostLost => self.lose_the_host(pod),
            Suspended => self.pause(json!({"suspend": true}), 0, json!({"suspend": false})),
            ScaledDown => {
                self.pause(json!({"parallelism": live - 1}), live - 1, json!({"parallelism": self.case.parallelism}))
            }
            Applied | AppliedServerSide => self.apply(happening == AppliedServerSide),
            OptedOut => self.opt_out(),
            Deadline => {
                let started: jiff::Timestamp = job["status"]["startTime"].text().parse().unwrap();
                let seconds = jiff::Timestamp::now().duration_since(started).as_secs() + 3;
                self.change_the_job(json!({"activeDeadlineSeconds": seconds}));
                self.to_resume = Some((0, json!({})));
            }
            JobDeleted => _ = self.lab.send("DELETE", &self.job_path(), &json!({"propagationPolicy": "Background"})),
        }
    }

    fn start(&mut self, pod: &Value) {
        self.write(pod, &of_pod(pod, "Running", &running(), &running()));
        self.working.insert(name_of(pod));
        self.outcome.work_begun += 1;
        let extra_copies = self.working.len().saturating_sub(self.case.parallelism);
        self.outcome.extra_copies = self.outcome.extra_copies.max(extra_copies);
    }

    fn finish(&mut self, pod: &Value, main: &Value) {
        self.working.remove(&name_of(pod));
        self.outcome.work_done += usize::from(main["terminated"]["exitCode"] == 0);
        self.write(pod, &ended(pod, main));
    }

    fn drain_when_done(&mut self, pod: &Value) {
        self.working.remove(&name_of(pod));
        self.outcome.work_done += 1;
        self.write(pod, &of_pod(pod, "Running", &finished_long_ago(), &running()));
        self.evict(pod, Stop::SidecarKilled);
    }

    fn lose_the_host(&mut self, pod: &Value) {
        let silent = json!({"type": "Ready", "status": "Unknown", "lastTransitionTime": statuses::now()});
        let host = format!("nodes/{}/status", pod["spec"]["nodeName"].text());
        self.lab.send("PATCH", &host, &json!({"status": {"conditions": [silent]}})).unwrap();
        self.delete(pod, Some("DeletionByTaintManager"), Stop::SwitchedOff);
        if self.side == Side::Meant && contract::ends_a_lost_pod(self.case) {
            self.write(pod, &json!({"status": {"phase": "Failed"}}));
        }
    }

    fn delete(&mut self, pod: &Value, reason: Option<&str>, how: Stop) {
        if let Some(reason) = reason {
            self.write(pod, &disrupted(reason));
        }
        self.lab.send("DELETE", &path_of(pod), &json!({})).unwrap();
        self.let_stop(pod, how);
    }

    fn evict(&mut self, pod: &Value, how: Stop) {
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name_of(pod)}});
        self.lab.send("POST", &format!("{}/eviction", path_of(pod)), &eviction).unwrap();
        self.let_stop(pod, how);
    }

    fn let_stop(&mut self, pod: &Value, how: Stop) {
        let wait = if how == Stop::SwitchedOff { LOST_FOR } else { HANDLER_TAKES };
        self.stopping.insert(name_of(pod), (Instant::now() + wait, how));
    }

    /// A pod that the Job itself deletes stops at once.
    fn stop(&mut self, pod: &Value) {
        let unstarted = pod["status"]["phase"] == "Pending";
        let at_once = (Instant::now(), if unstarted { Stop::BeforeItStarted } else { Stop::Exit(143) });
        let (time, how) = self.stopping.get(&name_of(pod)).copied().unwrap_or(at_once);
        if time > Instant::now() {
            return;
        }
        self.stopping.remove(&name_of(pod));
        self.working.remove(&name_of(pod));
        let last = match how {
            Stop::Exit(code) => ended(pod, &exit(code)),
            Stop::SidecarKilled => of_pod(pod, "Failed", &finished_long_ago(), &exit(137)),
            Stop::BeforeItStarted | Stop::SwitchedOff => json!({"status": {"phase": "Failed"}}),
        };
        if !is_terminal(pod) {
            self.write(pod, &last);
        }
        _ = self.lab.send("DELETE", &path_of(pod), &json!({"gracePeriodSeconds": 0}));
    }

    fn pause(&mut self, change: Value, pods_left: usize, resumption: Value) {
        self.change_the_job(change);
        self.to_resume = Some((pods_left, resumption));
    }

    fn opt_out(&self) {
        let unlabelled = json!({"metadata": {"labels": {"retryd/webhook": null}}});
        self.lab.send("PATCH", &format!("namespaces/{}", self.namespace), &unlabelled).unwrap();
    }

    fn let_through(&self, pod: &Value) {
        let pinned = json!({"schedulingGates": null, "nodeSelector": {HOSTNAME: format!("{}-0", self.namespace)}});
        _ = self.lab.send("PATCH", &path_of(pod), &json!({"spec": pinned}));
    }

    fn change_the_job(&self, spec: Value) {
        self.lab.send("PATCH", &self.job_path(), &json!({"spec": spec})).unwrap();
    }

    /// The pod may have gone since it was listed.
    fn write(&self, pod: &Value, status: &Value) {
        if let Err(error) = self.lab.send("PATCH", &format!("{}/status", path_of(pod)), status) {
            assert_contains!(error.to_string(), "not found");
        }
    }

    fn job_path(&self) -> String {
        format!("/apis/batch/v1/namespaces/{}/jobs/job", self.namespace)
    }
}

fn finished_long_ago() -> Value {
    let time = jiff::Timestamp::now() - Duration::from_secs(600);
    with(exit(0), json!({"terminated": {"finishedAt": time.strftime("%FT%TZ").to_string()}}))
}

fn name_of(pod: &Value) -> String {
    pod["metadata"]["name"].text()
}

fn path_of(pod: &Value) -> String {
    format!("namespaces/{}/pods/{}", pod["metadata"]["namespace"].text(), name_of(pod))
}

fn is_terminal(pod: &Value) -> bool {
    pod["status"]["phase"] == "Failed" || pod["status"]["phase"] == "Succeeded"
}

fn condition_among(job: &Value, types: [&str; 2]) -> Option<String> {
    let conditions = job["status"]["conditions"].as_array()?.iter();
    conditions.map(|condition| condition["type"].text()).find(|kind| types.contains(&kind.as_str()))
}

fn is_ending(job: &Value) -> bool {
    condition_among(job, ["SuccessCriteriaMet", "FailureTarget"]).is_some()
}

fn end_of(job: Option<&Value>) -> Option<String> {
    job.map_or(Some("Deleted".into()), |job| condition_among(job, ["Complete", "Failed"]))
}
