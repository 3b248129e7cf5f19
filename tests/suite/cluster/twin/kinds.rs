//! Cases that are always run, since each is a way in which retryd could do harm, or do nothing.

use super::case::Happening::*;
use super::case::{Case, Excuse, Happening, Hazard, Indexes, Mark, OwnRule};

fn marked(name: &str, mark: Mark, backoff_limit: u32, happening: Happening) -> Case {
    Case { mark, ..Case::new(name, backoff_limit, &[happening]) }
}

fn ruled(name: &str, backoff_limit: u32, happenings: &[Happening]) -> Case {
    Case { own_rule: OwnRule::FailJobOn42, ..Case::new(name, backoff_limit, happenings) }
}

fn wide(name: &str, width: usize, happenings: &[Happening]) -> Case {
    Case { completions: width, parallelism: width, ..Case::new(name, 1, happenings) }
}

pub fn while_retryd_is_up() -> Vec<Case> {
    let suspensions = [[Suspended; 11].as_slice(), &[Preempted(143), Exit(1)]].concat();
    let mut cases = vec![
        Case::new("checkpoint", 1, &[Preempted(0)]),
        Case::new("free-retries", 1, &[Drained(143), AppliedServerSide, Exit(1), Applied]),
        Case::new("never-started", 0, &[RefusedOnArrival]),
        Case::new("hopeless", 2, &[MissingCommand]),
        Case::new("once-preempted", 0, &[Preempted(143)]),
        Case::new("once-initialised", 0, &[PreemptedAfterInit]),
        Case::new("once-refused", 0, &[RefusedWhileRunning]),
        Case::new("once-lost", 0, &[HostLost]),
        Case::new("once-migrated", 0, &[DrainedWhenDone]),
        Case::new("deleted-by-hand", 1, &[DeletedByHand(143), DeletedByHand(143)]),
        Case::new("suspended-often", 1, &suspensions),
        Case::new("deadline", 1, &[Deadline]),
        Case::new("job-deleted", 1, &[JobDeleted]),
        wide("suspended-wide", 12, &[Suspended]),
        wide("scaled-down", 3, &[ScaledDown]),
        ruled("ruled-lost", 1, &[HostLost]),
        ruled("opted-out", 1, &[OptedOut, Suspended, Applied, AppliedServerSide]),
        Case { mark: Mark::RerunAlways, ..ruled("always-lost", 0, &[HostLost]) },
        marked("always", Mark::RerunAlways, 0, Drained(143)),
        marked("never", Mark::RerunNever, 2, Drained(143)),
        marked("ignored", Mark::Ignore, 0, RefusedOnArrival),
        marked("no-user-retry", Mark::NoUserRetry, 0, Preempted(143)),
        marked("misspelt", Mark::MisspeltPolicy, 0, RefusedOnArrival),
        marked("snakemake", Mark::Snakemake, 0, RefusedOnArrival),
        marked("nextflow", Mark::Nextflow, 0, RefusedOnArrival),
        marked("buildkite", Mark::Buildkite, 0, RefusedOnArrival),
        marked("github", Mark::GitHubHook, 0, RefusedOnArrival),
        marked("slow", Mark::Slow, 1, Exit(1)),
        Case { mark: Mark::Slow, completions: 4, ..wide("slow-wide", 2, &[Preempted(143), Exit(1)]) },
        Case { excuse: Excuse::Quarantine, ..Case::new("quarantined", 1, &[Exit(1), Exit(1)]) },
        Case { excuse: Excuse::Quarantine, ..Case::new("quarantined-once", 0, &[Exit(1)]) },
    ];
    let in_an_outage = [
        Case::new("outage", 1, &[Exit(1), OutOfMemory]),
        Case::new("outage-once", 0, &[Exit(1)]),
        marked("outage-always", Mark::RerunAlways, 0, Exit(1)),
        marked("outage-never", Mark::RerunNever, 2, Exit(1)),
        ruled("outage-ruled", 2, &[Exit(42)]),
        Case { completions: 4, indexes: Indexes::WithOneLimit, ..wide("outage-wide", 2, &[Exit(1)]) },
    ];
    cases.extend(in_an_outage.map(|case| Case { excuse: Excuse::Outage, ..case }));
    for hazard in [Hazard::Full, Hazard::HalfFull, Hazard::Quota, Hazard::LimitRange, Hazard::Gate, Hazard::Refusal] {
        let failure = if matches!(hazard, Hazard::Quota | Hazard::LimitRange) { OutOfMemory } else { Exit(1) };
        let case = Case::new(&format!("{hazard:?}").to_lowercase(), 1, &[failure]);
        cases.push(Case { hazard, indexes: Indexes::WithOneLimit, ..case });
    }
    cases
}

pub fn while_retryd_is_down() -> Vec<Case> {
    vec![Case::new("lost-unheard", 1, &[HostLost]), Case::new("checkpoint-unheard", 1, &[Preempted(0)])]
}
