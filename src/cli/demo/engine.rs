//! A made-up engine and scheduler: they obey the real service, and a story says how each pod ends.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::domain::kube::{Host, Pod, View};
use crate::domain::observe::Evidence;
use crate::domain::place::{Contents, Inventory, Room, Usage};
use crate::domain::policy::Policy;
use crate::domain::report::AttemptReport;
use crate::domain::time::{after, before};
use crate::domain::{Invalid, NodeKey, Verdict};
use crate::service::{Error, NextPod, Service};

pub(super) struct Cluster<'a> {
    pub service: &'a Service,
    pub hosts: Vec<String>,
    pub now: Timestamp,
}

pub(super) struct Step {
    pub key: NodeKey,
    pub workload: String,
    /// Its pods are named after this.
    pub name: String,
    pub requests: Value,
    pub policy: Arc<Policy>,
    pub start: Timestamp,
}

/// What a story may go by.
pub(super) struct Try<'a> {
    pub number: u32,
    pub host: &'a str,
    pub start: Timestamp,
    pub pod: &'a Value,
    /// From 0 to 1.
    pub luck: f64,
}

#[derive(Clone, Copy)]
pub(super) enum End {
    Success,
    Exit(i32, &'static str, &'static str),
    Disrupted(&'static str),
}

pub(super) const OUT_OF_MEMORY: End = End::Exit(137, "OOMKilled", "");

impl<'a> Cluster<'a> {
    pub(super) async fn new(service: &'a Service, name: &str, hosts: Vec<String>) -> anyhow::Result<Self> {
        let host = |name: &String| {
            let allocatable = json!({"pods": "110", "cpu": "96", "memory": "1Ti", "nvidia.com/gpu": "8"});
            Host::from_json(&json!({
                "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}},
                "status": {"allocatable": allocatable, "conditions": [{"type": "Ready", "status": "True"}]},
            }))?
            .admitted()
        };
        let contents = Contents { hosts: hosts.iter().map(host).collect::<Result<_, _>>()?, ..Contents::default() };
        service.put_inventory(name, Inventory::new(contents)?, service.now()).await?;
        service.put_usage(name, Usage { room: Some(Room::default()), ..Usage::default() }).await?;
        Ok(Self { service, hosts, now: service.now() })
    }

    /// Reports attempt after attempt, each as retryd has placed it. `story` gives its end and its run time.
    pub(super) async fn run(&self, step: Step, story: impl Fn(Try<'_>) -> (End, Duration)) -> Result<(), Error> {
        let mut pod = step.template();
        let mut excluded = Vec::new();
        let mut start = step.start;
        for number in 0.. {
            let allowed: Vec<_> = self.hosts.iter().filter(|host| !excluded.contains(*host)).collect();
            let Some(host) = allowed.get((step.key.draw(1, number) * allowed.len() as f64) as usize) else { break };
            let (end, run_time) = story(Try { number, host, start, pod: &pod, luck: step.key.draw(2, number) });
            let finish = after(start, run_time);
            if finish > self.now {
                break;
            }
            let evidence = ended(pod, &format!("{}-{number}", step.name), host, end, start..finish)?;
            let report = AttemptReport { evidence, ..step.report(number, finish) };
            if self.service.should_retry(report.into()).await?.attempt.answer.verdict != Verdict::Retry {
                break;
            }
            let next = NextPod {
                key: step.key.clone(),
                template: Some(step.template()),
                policy: Arc::clone(&step.policy),
                ..NextPod::default()
            };
            let placed = self.service.place(&next).await?;
            pod = placed.pod;
            excluded = placed.excluded_hosts;
            start = after(finish, Duration::from_secs(20));
        }
        Ok(())
    }
}

impl Step {
    pub(super) fn template(&self) -> Value {
        json!({"spec": {"containers": [{"name": "main", "resources": {"limits": self.requests}}]}})
    }

    /// Without its pods.
    pub(super) fn report(&self, number: u32, finish: Timestamp) -> AttemptReport {
        AttemptReport {
            key: self.key.clone(),
            attempt: Some(number),
            workload: self.workload.clone(),
            policy: Arc::clone(&self.policy),
            backdated_to: Some(finish),
            ..AttemptReport::default()
        }
    }
}

pub(super) fn ended(
    mut pod: Value,
    name: &str,
    host: &str,
    end: End,
    ran: std::ops::Range<Timestamp>,
) -> Result<Evidence, Invalid> {
    let (code, reason, message) = match end {
        End::Success => (0, "Completed", ""),
        End::Exit(code, reason, message) => (code, reason, message),
        End::Disrupted(_) => (143, "Error", ""),
    };
    let state = json!({"terminated": {"exitCode": code, "reason": reason, "message": message, "finishedAt": ran.end}});
    let mut status = json!({
        "phase": if code == 0 { "Succeeded" } else { "Failed" },
        "startTime": ran.start,
        "containerStatuses": [{"name": "main", "state": state}],
    });
    if let End::Disrupted(reason) = end {
        status["conditions"] =
            json!([{"type": "DisruptionTarget", "status": "True", "reason": reason, "lastTransitionTime": ran.end}]);
    }
    let metadata = json!({"name": name, "uid": format!("demo-{name}"), "creationTimestamp": before(ran.start, Duration::from_secs(3))});
    json_patch::merge(&mut pod, &json!({"metadata": metadata, "spec": {"nodeName": host}, "status": status}));
    Ok(Evidence::of_pod(Pod::from_json(&pod)?, ran.end))
}
