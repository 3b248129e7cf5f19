//! Recognises an outage from how far one symptom has spread, and sees it end.
//!
//! A failure is *evidence* if its workload usually passes, has passed with the same images, and has passed no attempt
//! that began later. Each workload and each host counts for only a few, so neither one broken workload nor one bad host
//! makes an outage. Replicas may each have other samples, so what they find is merged into the stored [`Outages`].

mod record;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::hash::Hash;
use std::time::Duration;

use jiff::Timestamp;

use self::record::Record;
use super::{SPAN, Sample};
use crate::domain::key::{Id, digest};
use crate::domain::outage::{LONGEST_HOLD, Outage, Outages, Symptom, WorkloadName};
use crate::domain::time::{after, before, elapsed, minutes};

/// Failures within this time are "at once".
const ONSET: Duration = minutes(5);
/// It takes so many failed steps, of which each workload and each host counts for no more than its cap.
const STEPS: usize = 9;
const PER_WORKLOAD: usize = 3;
const PER_HOST: usize = 2;
/// In a small cluster, every host must count in full. A smaller one has no outages.
const LEAST_HOSTS: usize = 3;
/// And that many times as many as is usual.
const RISE: f64 = 3.0;
/// With less history than this, the usual is taken to be a fixed share of the attempts.
const LEAST_HISTORY: Duration = minutes(10);
const USUAL_SHARE: f64 = 0.02;
/// It is over once so many attempts have passed, in two of its workloads.
const PASSES_TO_END: usize = 3;
/// Or once its workloads have not failed for this long, by when every held retry has had its turn.
const SILENCE: Duration = Duration::from_secs(LONGEST_HOLD.as_secs() + 300);

const MAX_WORKLOADS: usize = 10_000;
const MAX_SYMPTOMS: usize = 500;
const MAX_CASES: usize = 2000;
const MAX_NAMED: usize = 200;

/// One cluster's recent passes and plain failures.
#[derive(Debug, Default)]
pub struct Spread {
    records: HashMap<Id, Record>,
    /// Each by end, oldest first.
    cases: HashMap<Symptom, VecDeque<Case>>,
    /// The end of the earliest sample.
    since: Option<Timestamp>,
}

/// One failure with a symptom.
#[derive(Debug)]
struct Case {
    step: Id,
    first_seq: u32,
    workload_id: Id,
    workload: WorkloadName,
    host: String,
    images: u32,
    start: Timestamp,
    end: Timestamp,
    is_excused: bool,
}

impl Spread {
    /// Returns whether it was a failure that is news. Samples may come twice and out of order.
    pub fn add(&mut self, host: &str, sample: &Sample) -> bool {
        self.since = Some(self.since.map_or(sample.end, |since| since.min(sample.end)));
        self.records.entry(sample.workload).or_default().add(sample);
        let Some((failed, symptom)) =
            sample.failed.as_deref().and_then(|failed| Some((failed, failed.symptom.as_ref()?)))
        else {
            return false;
        };
        let cases = self.cases.entry(symptom.clone()).or_default();
        if cases.iter().rev().any(|case| case.step == sample.step && case.first_seq == sample.first_seq) {
            return false;
        }
        let case = Case {
            step: sample.step,
            first_seq: sample.first_seq,
            workload_id: sample.workload,
            workload: (failed.namespace.clone(), failed.workload.clone()),
            host: host.into(),
            images: sample.images,
            start: sample.start,
            end: sample.end,
            is_excused: sample.is_excused(),
        };
        cases.insert(cases.partition_point(|known| known.end <= case.end), case);
        if cases.len() > MAX_CASES {
            cases.pop_front();
        }
        true
    }

    pub fn expire(&mut self, now: Timestamp) {
        let oldest = before(now, SPAN);
        self.cases.retain(|_, cases| {
            cases.drain(..cases.partition_point(|case| case.end < oldest));
            !cases.is_empty()
        });
        keep_the_top(&mut self.cases, MAX_SYMPTOMS, |cases| {
            (cases.len().min(STEPS), cases.back().map(|case| case.end))
        });
        keep_the_top(&mut self.records, MAX_WORKLOADS, |record| record.updated);
    }

    /// Those that may be part of an outage, but run too seldom to have passed lately. The store knows more of them.
    pub fn workloads_to_load(&self, now: Timestamp) -> BTreeSet<WorkloadName> {
        let is_unknown = |case: &&Case| {
            elapsed(case.end, now) <= ONSET
                && self
                    .records
                    .get(&case.workload_id)
                    .is_some_and(|record| record.has_few_passes() && !record.is_loaded)
        };
        let widespread = self.cases.values().filter(|cases| cases.len() >= STEPS);
        widespread.flatten().filter(is_unknown).map(|case| case.workload.clone()).collect()
    }

    pub fn load(&mut self, (namespace, workload): &WorkloadName, earlier: impl IntoIterator<Item = Sample>) {
        let record = self.records.entry(digest(&[namespace, workload])).or_default();
        earlier.into_iter().for_each(|sample| record.add(&sample));
        record.is_loaded = true;
    }

    /// Ends, widens and recognises outages. `hosts_seen` have had attempts lately.
    pub fn review(&self, outages: &mut Outages, hosts_seen: usize, now: Timestamp) {
        let none = VecDeque::new();
        for outage in outages.recognised_mut() {
            let cases = outage.symptom.as_ref().and_then(|symptom| self.cases.get(symptom)).unwrap_or(&none);
            self.widen(outage, cases);
            if self.is_over(outage, cases, now) {
                outage.end = Some(now);
            }
        }
        let widespread: BTreeMap<_, _> = self.cases.iter().filter(|(_, cases)| cases.len() >= STEPS).collect();
        for (symptom, cases) in widespread {
            let onset = outages.evidence_counts_from(symptom).map(|from| from.max(before(now, ONSET)));
            if let Some(outage) = onset.and_then(|onset| self.recognise(symptom, cases, onset, hosts_seen, now)) {
                outages.recognise(outage, now);
            }
        }
    }

    fn evidence<'a>(&self, cases: &'a VecDeque<Case>, onset: Timestamp) -> Vec<&'a Case> {
        let counts = |case: &&Case| {
            self.records.get(&case.workload_id).is_some_and(|record| {
                record.first_pass_after(case.start).is_none()
                    && record.has_passed_with(case.images)
                    && record.usually_passes(onset)
            })
        };
        cases.iter().filter(|case| case.end >= onset).filter(counts).collect()
    }

    fn recognise(
        &self,
        symptom: &Symptom,
        cases: &VecDeque<Case>,
        onset: Timestamp,
        hosts_seen: usize,
        now: Timestamp,
    ) -> Option<Outage> {
        let mut evidence = self.evidence(cases, onset);
        evidence.retain(|case| !case.is_excused);
        let start = evidence.first()?.end;
        let by_workload = steps_by(&evidence, |case| case.workload_id);
        let capped = |steps: &[usize], cap: usize| steps.iter().map(|steps| cap.min(*steps)).sum::<usize>();
        // Or else two broken workloads would need only a few stray failures beside them.
        let are_several = by_workload.len() >= STEPS || by_workload.iter().filter(|steps| **steps > 1).count() >= 3;
        let is_widespread = are_several
            && capped(&by_workload, PER_WORKLOAD) >= STEPS
            && capped(&steps_by(&evidence, |case| &case.host), PER_HOST)
                >= STEPS.min(PER_HOST * hosts_seen.max(LEAST_HOSTS));
        if !is_widespread || (by_workload.iter().sum::<usize>() as f64) < RISE * self.usual_steps(cases, start, now) {
            return None;
        }
        let mut outage = Outage { symptom: Some(symptom.clone()), start, ..Outage::default() };
        self.widen(&mut outage, cases);
        let founders = evidence.iter().map(|case| &case.workload).filter(|(namespace, _)| outage.reaches(namespace));
        outage.workloads = founders.cloned().collect::<BTreeSet<_>>().into_iter().take(MAX_NAMED).collect();
        (outage.workloads.len() > 1).then_some(outage)
    }

    /// How many steps fail so within `ONSET` on an ordinary day.
    fn usual_steps(&self, cases: &VecDeque<Case>, start: Timestamp, now: Timestamp) -> f64 {
        let oldest_kept = cases.front().filter(|_| cases.len() == MAX_CASES).map(|case| case.end);
        let known_from = self.since.max(oldest_kept).unwrap_or(now).max(before(now, SPAN));
        let onset = before(now, ONSET);
        let history = elapsed(known_from, onset);
        if history < LEAST_HISTORY {
            return USUAL_SHARE
                * self.records.values().map(|record| record.passes_ended_since(start)).sum::<usize>() as f64;
        }
        let is_ordinary = |case: &&Case| {
            case.end < onset
                && !case.is_excused
                && self.records.get(&case.workload_id).is_some_and(|record| record.usually_passes(onset))
        };
        let steps: HashSet<_> = cases.iter().filter(is_ordinary).map(|case| case.step).collect();
        steps.len() as f64 * ONSET.div_duration_f64(history)
    }

    /// Adds the namespaces and workloads that have shown it since.
    fn widen(&self, outage: &mut Outage, cases: &VecDeque<Case>) {
        let evidence = self.evidence(cases, outage.start);
        let by_namespace = steps_by(&evidence, |case| &case.workload.0);
        // One namespace can make up any failures, so its word alone lowers the bar for no other.
        let is_shared =
            by_namespace.iter().sum::<usize>() - by_namespace.iter().max().unwrap_or(&0) >= 2 * PER_WORKLOAD;
        let is_a_quick_exit = matches!(outage.symptom, Some(Symptom::QuickExit(_)));
        // Any namespace has the odd quick exit, but seldom two in a row.
        let least_failures = if is_a_quick_exit { 2 } else { 1 };
        for (namespace, own) in group(&evidence, |case| &case.workload.0) {
            if count_steps(&own) >= PER_WORKLOAD || (is_shared && own.len() >= least_failures) {
                outage.namespaces.insert(namespace.clone());
            }
        }
        for (workload, own) in group(&evidence, |case| &case.workload) {
            if count_steps(&own) >= PER_WORKLOAD && outage.reaches(&workload.0) && outage.workloads.len() < MAX_NAMED {
                outage.workloads.insert(workload.clone());
            }
        }
        let within: Vec<_> =
            cases.iter().filter(|case| case.end >= outage.start && outage.reaches(&case.workload.0)).collect();
        for case in within.iter().filter(|_| is_a_quick_exit) {
            let was_failing =
                self.records.get(&case.workload_id).is_some_and(|record| record.usually_fails(outage.start));
            if was_failing && !outage.workloads.contains(&case.workload) && outage.exempt.len() < MAX_NAMED {
                outage.exempt.insert(case.workload.clone());
            }
        }
        outage.steps = outage.steps.max(count_steps(&within) as u32);
    }

    /// Also drops the workloads that pass while it goes on, since they say nothing of its end.
    fn is_over(&self, outage: &mut Outage, cases: &VecDeque<Case>, now: Timestamp) -> bool {
        // For each of its workloads, the failure that began last.
        let mut latest = HashMap::<&WorkloadName, &Case>::new();
        for case in cases.iter().filter(|case| outage.workloads.contains(&case.workload)) {
            latest
                .entry(&case.workload)
                .and_modify(|last| *last = if case.start > last.start { case } else { last })
                .or_insert(case);
        }
        let mut recovered = Vec::new();
        for (workload, last) in &latest {
            let Some(record) = self.records.get(&last.workload_id) else { continue };
            let Some(first_pass) = record.first_pass_after(last.start) else { continue };
            let still_fails = |other: &&&Case| {
                other.start > first_pass
                    && self
                        .records
                        .get(&other.workload_id)
                        .is_none_or(|record| record.first_pass_after(other.start).is_none())
            };
            if latest.values().filter(still_fails).count() > 1 {
                outage.workloads.remove(*workload);
            } else {
                recovered.push(record.passes_after(last.start).count());
            }
        }
        let failing = latest.values().filter(|last| elapsed(last.end, now) < SILENCE).count();
        let is_silent = failing < 2 && now >= after(outage.start, SILENCE);
        is_silent || (recovered.len() > 1 && recovered.iter().sum::<usize>() >= PASSES_TO_END)
    }
}

fn group<'a, K: Eq + Hash>(cases: &[&'a Case], key: impl Fn(&'a Case) -> K) -> HashMap<K, Vec<&'a Case>> {
    let mut groups = HashMap::<K, Vec<_>>::new();
    cases.iter().for_each(|case| groups.entry(key(case)).or_default().push(*case));
    groups
}

/// How many different steps each group has, in no order.
fn steps_by<'a, K: Eq + Hash>(cases: &[&'a Case], key: impl Fn(&'a Case) -> K) -> Vec<usize> {
    group(cases, key).values().map(|own| count_steps(own)).collect()
}

fn count_steps(cases: &[&Case]) -> usize {
    cases.iter().map(|case| case.step).collect::<HashSet<_>>().len()
}

/// Drops all that rank no higher than the first that does not fit.
fn keep_the_top<K, V, R: Ord>(map: &mut HashMap<K, V>, most: usize, rank: impl Fn(&V) -> R) {
    if map.len() > most {
        let mut ranks: Vec<_> = map.values().map(&rank).collect();
        let (_, cut, _) = ranks.select_nth_unstable_by(most, |a, b| b.cmp(a));
        map.retain(|_, value| rank(value) > *cut);
    }
}
