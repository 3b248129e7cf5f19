use super::*;
use crate::domain::Cause;
use crate::domain::fleet::window::FailedSample;
use crate::domain::testing::NOON;

const HOSTS: usize = 20;

/// Workloads 0 to 5 are of three namespaces, and have each passed often in the last half hour.
struct Fleet {
    spread: Spread,
    outages: Outages,
    now: Timestamp,
    steps: usize,
    /// What the next attempts are like.
    symptom: Symptom,
    images: u32,
    hosts: usize,
}

fn name(workload: usize) -> WorkloadName {
    (format!("team-{}", workload % 3), workload.to_string())
}

impl Fleet {
    fn new() -> Self {
        let symptom = Symptom::Message("cannot reach …".into());
        let mut fleet = Self {
            spread: Spread::default(),
            outages: Outages::default(),
            now: NOON,
            steps: 0,
            symptom,
            images: 1,
            hosts: HOSTS,
        };
        for _ in 0..10 {
            fleet.pass(0..6);
            fleet.wait(3);
        }
        fleet
    }

    fn sample(&mut self, workload: usize, fails: bool) -> Sample {
        self.steps += 1;
        self.now = after(self.now, Duration::from_secs(1));
        let (namespace, workload) = name(workload);
        let id = digest(&[&namespace, &workload]);
        let failed = FailedSample {
            cause: Cause::AppError,
            namespace,
            workflow: String::new(),
            node: String::new(),
            workload,
            is_of_hardware: false,
            symptom: Some(self.symptom.clone()),
        };
        Sample {
            step: digest(&[self.steps.to_string()]),
            first_seq: 0,
            workload: id,
            start: self.now,
            end: self.now,
            uses_gpu: false,
            images: self.images,
            failed: fails.then(|| failed.into()),
        }
    }

    fn run(&mut self, workloads: impl IntoIterator<Item = usize>, fails: bool) {
        for workload in workloads {
            let sample = self.sample(workload, fails);
            self.spread.add(&(self.steps % self.hosts).to_string(), &sample);
            self.wait(0);
        }
    }

    fn pass(&mut self, workloads: impl IntoIterator<Item = usize>) {
        self.run(workloads, false);
    }

    fn fail(&mut self, workloads: &[usize], times: usize) {
        self.run(workloads.repeat(times), true);
    }

    fn wait(&mut self, length: u64) {
        self.now = after(self.now, minutes(length));
        self.spread.expire(self.now);
        self.spread.review(&mut self.outages, HOSTS, self.now);
    }

    /// The namespaces of each that is open.
    fn open(&self) -> Vec<Vec<&str>> {
        let open = self.outages.iter().filter(|outage| outage.is_open(self.now));
        open.map(|outage| outage.namespaces.iter().map(String::as_str).collect()).collect()
    }
}

#[test]
fn nine_steps_of_three_workloads_make_one_which_ends_when_they_pass_again() {
    let mut fleet = Fleet::new();
    let start = after(fleet.now, Duration::from_secs(1));
    fleet.fail(&[0, 1, 2], 2);
    fleet.fail(&[0, 1], 1);
    assert!(fleet.open().is_empty());
    fleet.fail(&[2], 1);
    assert_eq!(fleet.open(), [["team-0", "team-1", "team-2"]]);
    assert_eq!(fleet.outages.iter().next().unwrap().start, start);

    fleet.pass([3, 4, 5, 0, 0, 0]);
    assert_eq!(fleet.open().len(), 1, "neither bystanders nor one workload end it");
    fleet.pass([1]);
    assert!(fleet.open().is_empty());
    fleet.fail(&[2], 30);
    assert_eq!(fleet.outages.iter().count(), 1);
}

#[test]
fn broken_workloads_a_bad_release_and_bad_hosts_make_none() {
    let troubles: [fn(&mut Fleet); 5] = [
        |fleet| fleet.fail(&[0], 100),
        |fleet| fleet.fail(&[0, 0, 0, 1, 1, 1, 0, 0, 0, 1, 1, 1, 2, 3, 4], 1),
        |fleet| {
            fleet.images = 2;
            fleet.fail(&[0, 1, 2, 3, 4, 5], 20);
        },
        |fleet| {
            fleet.hosts = 4;
            fleet.fail(&[0, 1, 2, 3, 4, 5], 20);
        },
        // These have never passed.
        |fleet| fleet.fail(&[6, 7, 8, 9], 20),
    ];
    for (number, trouble) in troubles.into_iter().enumerate() {
        let mut fleet = Fleet::new();
        trouble(&mut fleet);
        assert!(fleet.open().is_empty(), "{number}");
    }
}

#[test]
fn what_is_usual_in_a_large_cluster_is_none() {
    let mut fleet = Fleet::new();
    (0..8).for_each(|_| fleet.pass(0..100));
    for round in 0..6 {
        let unlucky: Vec<_> = (0..8).map(|number| 10 * round + number).collect();
        fleet.fail(&unlucky, 1);
        fleet.wait(5);
        fleet.pass(unlucky);
    }
    fleet.fail(&Vec::from_iter(70..84), 1);
    assert!(fleet.open().is_empty());
    fleet.fail(&Vec::from_iter(84..100), 1);
    assert_eq!(fleet.open().len(), 1);
}

#[test]
fn one_namespaces_word_covers_no_other() {
    let mut fleet = Fleet::new();
    (0..5).for_each(|_| fleet.pass([6]));
    fleet.fail(&[0, 3, 6], 20);
    fleet.fail(&[1], 2);
    assert_eq!(fleet.open(), [["team-0"]]);
    fleet.fail(&[1], 1);
    assert_eq!(fleet.open(), [["team-0", "team-1"]]);
}

#[test]
fn a_workload_that_was_failing_anyway_is_no_part_of_a_wave_of_quick_exits() {
    let mut fleet = Fleet::new();
    fleet.symptom = Symptom::QuickExit(Some(1));
    fleet.fail(&[5], 20);
    fleet.wait(6);
    fleet.fail(&[0, 1, 2, 5], 3);
    assert_eq!(fleet.outages.iter().next().unwrap().exempt, [name(5)].into());
}

#[test]
fn workloads_that_pass_while_it_goes_on_do_not_end_it() {
    let mut fleet = Fleet::new();
    fleet.fail(&[4, 5], 1);
    fleet.fail(&[0, 1, 2], 3);
    let late = [4, 5, 4, 5].map(|workload| fleet.sample(workload, false));
    fleet.fail(&[0, 1], 1);
    late.iter().for_each(|sample| _ = fleet.spread.add("0", sample));
    fleet.wait(0);
    fleet.pass([4, 5, 4, 5]);
    assert_eq!(fleet.open().len(), 1);
}

#[test]
fn it_ends_if_no_probe_ever_comes_and_an_operators_end_stands() {
    let mut fleet = Fleet::new();
    fleet.fail(&[0, 1, 2], 3);
    fleet.wait(19);
    assert_eq!(fleet.open().len(), 1);
    fleet.wait(1);
    assert!(fleet.open().is_empty());

    let mut fleet = Fleet::new();
    fleet.fail(&[0, 1, 2], 3);
    let name = fleet.outages.iter().next().unwrap().name.clone();
    fleet.outages.end(&name, "ann", fleet.now).unwrap();
    fleet.fail(&[0, 1, 2, 3, 4, 5], 5);
    assert!(fleet.open().is_empty());
}

#[test]
fn workloads_that_seldom_run_count_once_their_past_is_loaded() {
    let mut fleet = Fleet::new();
    let nightly = Vec::from_iter(10..19);
    let past: Vec<_> = nightly.iter().map(|workload| [0; 3].map(|_| fleet.sample(*workload, false))).collect();
    fleet.fail(&nightly, 1);
    assert_eq!(fleet.spread.workloads_to_load(fleet.now), nightly.iter().copied().map(name).collect());
    nightly.iter().zip(past).for_each(|(workload, passes)| fleet.spread.load(&name(*workload), passes));
    fleet.wait(0);
    assert_eq!((fleet.open().len(), fleet.spread.workloads_to_load(fleet.now).len()), (1, 0));
}
