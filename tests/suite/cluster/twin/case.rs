//! A Job, the cluster around it, and what happens to its pods.

use fastrand::Rng;

use crate::support::*;

#[derive(Clone, Debug)]
pub struct Case {
    pub name: String,
    pub backoff_limit: u32,
    pub completions: usize,
    pub parallelism: usize,
    pub indexes: Indexes,
    pub has_an_init_container: bool,
    pub sidecar: Sidecar,
    pub own_rule: OwnRule,
    pub has_a_deadline: bool,
    pub mark: Mark,
    pub hazard: Hazard,
    pub excuse: Excuse,
    /// In order. Once they have happened, every pod succeeds.
    pub happenings: Vec<Happening>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Indexes {
    None,
    WithOneLimit,
    WithALimitEach,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sidecar {
    None,
    Native,
    Mesh,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OwnRule {
    None,
    FailJobOn42,
    IgnoreDisruptions,
}

/// What makes a plain exit the system's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Excuse {
    None,
    /// It is declared before the Job starts, and ended a while after its first failure.
    Outage,
    /// Of all its hosts.
    Quarantine,
}

/// On the Job's own metadata.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mark {
    None,
    RerunAlways,
    RerunNever,
    Ignore,
    NoUserRetry,
    /// Its policy has a back-off and a throttle.
    Slow,
    MisspeltPolicy,
    Snakemake,
    GitHubHook,
    /// These are on its pods too.
    Nextflow,
    Buildkite,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hazard {
    None,
    /// Every host but one is full for good.
    Full,
    HalfFull,
    Quota,
    LimitRange,
    /// A queue holds each pod, and then pins it to the first host.
    Gate,
    /// An admission policy refuses any pod with an affinity.
    Refusal,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Happening {
    Exit(i32),
    OutOfMemory,
    MissingCommand,
    RefusedOnArrival,
    /// By a kubelet that has restarted.
    RefusedWhileRunning,
    /// Each with the code that the pod's handler exits with, a little later.
    Preempted(i32),
    Drained(i32),
    DeletedByHand(i32),
    PreemptedAfterInit,
    /// Its work is done, and its sidecar hangs.
    DrainedWhenDone,
    /// The pod runs on, unheard, until its machine is switched off.
    HostLost,
    Suspended,
    ScaledDown,
    Applied,
    AppliedServerSide,
    /// The namespace loses retryd's label.
    OptedOut,
    Deadline,
    JobDeleted,
}

impl Case {
    /// One pod, with nothing special about it.
    pub fn new(name: &str, backoff_limit: u32, happenings: &[Happening]) -> Self {
        Self {
            name: name.into(),
            backoff_limit,
            completions: 1,
            parallelism: 1,
            indexes: Indexes::None,
            has_an_init_container: happenings.contains(&Happening::PreemptedAfterInit),
            sidecar: if happenings.contains(&Happening::DrainedWhenDone) { Sidecar::Mesh } else { Sidecar::None },
            own_rule: OwnRule::None,
            has_a_deadline: false,
            mark: Mark::None,
            hazard: Hazard::None,
            excuse: Excuse::None,
            happenings: happenings.into(),
        }
    }

    /// A Job waits 10 s after one failure and 20 s after a second, so `most_failures` is small.
    pub fn draw(name: &str, most_failures: usize, random: &mut Rng) -> Self {
        use Mark::*;
        let marks =
            [RerunAlways, RerunAlways, RerunNever, Ignore, NoUserRetry, Slow, MisspeltPolicy, Snakemake, Nextflow];
        let hazards =
            [Hazard::Full, Hazard::HalfFull, Hazard::Quota, Hazard::LimitRange, Hazard::Gate, Hazard::Refusal];
        let mut case = Self::new(name, random.u32(..3), &[]);
        case.mark = sometimes(random, None, &marks);
        case.hazard = sometimes(random, Hazard::None, &hazards);
        case.own_rule = sometimes(random, OwnRule::None, &[OwnRule::FailJobOn42, OwnRule::IgnoreDisruptions]);
        case.sidecar = sometimes(random, Sidecar::None, &[Sidecar::Native, Sidecar::Mesh]);
        case.indexes = sometimes(random, Indexes::None, &[Indexes::WithOneLimit, Indexes::WithALimitEach]);
        case.has_an_init_container = random.bool();
        case.has_a_deadline = random.bool();
        case.completions = random.usize(1..=3);
        let room = match case.hazard {
            Hazard::None => 3,
            Hazard::Quota => 1,
            _ => 2,
        };
        case.parallelism = random.usize(1..=case.completions.min(room));
        for _ in 0..random.usize(1..=most_failures) {
            let interludes =
                [Happening::Suspended, Happening::ScaledDown, Happening::Applied, Happening::AppliedServerSide];
            case.happenings.extend(sometimes(random, Option::None, &interludes.map(Some)));
            let failure = case.draw_a_failure(random);
            case.happenings.push(failure);
        }
        let endings = [Happening::AppliedServerSide, Happening::Suspended, Happening::Deadline, Happening::JobDeleted];
        case.happenings.extend(sometimes(random, Option::None, &endings.map(Some)));
        case
    }

    fn draw_a_failure(&self, random: &mut Rng) -> Happening {
        use Happening::*;
        let code = if random.bool() { 0 } else { 143 };
        let mut possible = vec![Exit(1), Exit(42), OutOfMemory, MissingCommand, DeletedByHand(code)];
        possible.extend([RefusedOnArrival, RefusedWhileRunning, Preempted(code), Drained(code)].repeat(2));
        possible.extend(self.has_an_init_container.then_some(PreemptedAfterInit));
        possible.extend((self.sidecar == Sidecar::Mesh).then_some(DrainedWhenDone));
        if self.parallelism == 1 && self.hazard == Hazard::None && self.happenings.is_empty() {
            possible.extend([HostLost; 4]);
        }
        random.choice(possible).unwrap()
    }

    /// Its pods keep to the hosts of their namespace.
    pub fn manifest(&self, namespace: &str, backoff_limit: u32) -> Value {
        let mut spec = json!({
            "completions": self.completions,
            "parallelism": self.parallelism,
            "completionMode": if self.indexes == Indexes::None { "NonIndexed" } else { "Indexed" },
            "template": {"metadata": {"labels": self.mark.labels_of_pods()}, "spec": self.pod_spec(namespace)},
        });
        spec[if self.indexes == Indexes::WithALimitEach { "backoffLimitPerIndex" } else { "backoffLimit" }] =
            backoff_limit.into();
        let rule = match self.own_rule {
            OwnRule::None => None,
            OwnRule::FailJobOn42 => {
                Some(json!({"action": "FailJob", "onExitCodes": {"operator": "In", "values": [42]}}))
            }
            OwnRule::IgnoreDisruptions => {
                Some(json!({"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}))
            }
        };
        let optional = json!({
            "podFailurePolicy": rule.map(|rule| json!({"rules": [rule]})),
            "activeDeadlineSeconds": self.has_a_deadline.then_some(3600),
        });
        let labels = with(self.mark.labels_of_pods(), self.mark.labels());
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "job", "labels": labels}, "spec": with(spec, optional)})
    }

    fn pod_spec(&self, namespace: &str) -> Value {
        let cpu = if self.hazard == Hazard::None { "100m" } else { "3" };
        let resources = json!({"requests": {"cpu": cpu, "memory": "2Gi"}, "limits": {"memory": "2Gi"}});
        let small = |name: &str| json!({"name": name, "image": "x", "resources": {"limits": {"memory": "1Mi"}}});
        let mut containers = vec![json!({"name": "work", "image": "x", "resources": resources})];
        let mut first = Vec::from_iter(self.has_an_init_container.then(|| small("prepare")));
        match self.sidecar {
            Sidecar::None => {}
            Sidecar::Native => first.push(with(small("logs"), json!({"restartPolicy": "Always"}))),
            Sidecar::Mesh => containers.push(small("istio-proxy")),
        }
        let spec = json!({
            "nodeSelector": {"owner": namespace},
            "terminationGracePeriodSeconds": 5,
            "initContainers": first,
            "containers": containers,
            "schedulingGates": (self.hazard == Hazard::Gate).then(|| json!([{"name": "example.com/queue"}])),
        });
        template(spec)["spec"].take()
    }
}

impl Mark {
    fn labels(self) -> Value {
        match self {
            Self::RerunAlways => json!({"retryd/rerun": "always"}),
            Self::RerunNever => json!({"retryd/rerun": "never"}),
            Self::Ignore => json!({"retryd/ignore": "true"}),
            Self::NoUserRetry => json!({"retryd/user-limit": "0"}),
            Self::Slow => json!({"retryd/policy": "slow"}),
            Self::MisspeltPolicy => json!({"retryd/policy": "paymnets"}),
            Self::Snakemake => json!({"app": "snakemake"}),
            Self::GitHubHook => json!({"runner-pod": "runner-1"}),
            Self::None | Self::Nextflow | Self::Buildkite => json!({}),
        }
    }

    fn labels_of_pods(self) -> Value {
        match self {
            Self::Nextflow => json!({"nextflow.io/app": "nextflow"}),
            Self::Buildkite => json!({"buildkite.com/job-uuid": "0190"}),
            _ => json!({}),
        }
    }
}

/// One of `others` two times in five.
fn sometimes<T: Copy>(random: &mut Rng, usual: T, others: &[T]) -> T {
    if random.u8(..5) < 2 { *random.choice(others).unwrap() } else { usual }
}
