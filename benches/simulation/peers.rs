//! Models of other engines' rules. None of their code is run.

use std::collections::HashMap;

use crate::world::{End, Ending, Placement, Step, Strategy, World};

const RETRIES: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Peer {
    Plain,
    ArgoRequired,
    ArgoPreferred,
    Flyte,
    Spark,
}

pub struct Model {
    peer: Peer,
    /// Spark: each host's failures since its last success whose steps then passed elsewhere, and when it may return.
    confirmed: HashMap<usize, usize>,
    last_success: HashMap<usize, u64>,
    excluded_until: HashMap<usize, u64>,
    blamed: Vec<usize>,
}

impl Model {
    pub fn new(peer: Peer) -> Self {
        Self {
            peer,
            confirmed: HashMap::new(),
            last_success: HashMap::new(),
            excluded_until: HashMap::new(),
            blamed: Vec::new(),
        }
    }

    fn confirm_failures(&mut self, step: &Step, passed_on: usize, now: u64) {
        self.last_success.insert(passed_on, now);
        self.confirmed.remove(&passed_on);
        for failure in step.failures.iter().filter(|failure| failure.ending == Ending::Error) {
            let Some(host) = failure.host.filter(|host| self.last_success.get(host) < Some(&failure.time)) else {
                continue;
            };
            let count = self.confirmed.entry(host).or_default();
            *count += 1;
            if *count >= 3 && self.excluded_until.get(&host) < Some(&now) {
                *count = 0;
                self.excluded_until.insert(host, now + 3600);
                self.blamed.push(host);
            }
        }
    }
}

impl Strategy for Model {
    fn place(&mut self, step: &Step, world: &World) -> Placement {
        let tried = step.failures.iter().filter_map(|failure| failure.host).collect();
        match self.peer {
            Peer::Plain | Peer::Flyte => Placement::default(),
            Peer::ArgoRequired => Placement { excluded: tried, ..Placement::default() },
            Peer::ArgoPreferred => Placement { avoided: tried, ..Placement::default() },
            Peer::Spark => {
                let out = self.excluded_until.iter().filter(|(_, until)| **until > world.now).map(|(host, _)| *host);
                Placement { excluded: out.chain(tried).collect(), ..Placement::default() }
            }
        }
    }

    fn ended(&mut self, step: &Step, end: &End, world: &World) -> Option<u64> {
        let End { host, ending, .. } = *end;
        if ending == Ending::Success {
            host.filter(|_| self.peer == Peer::Spark)
                .into_iter()
                .for_each(|host| self.confirm_failures(step, host, world.now));
            return None;
        }
        let alike = step.failures.iter().filter(|failure| failure.ending == ending).count();
        match self.peer {
            Peer::Flyte => (alike < RETRIES).then_some(0),
            // Spark does not count the loss of an executor's host against the task.
            Peer::Spark => (ending == Ending::Reclaimed || alike < RETRIES).then_some(0),
            _ => (step.failures.len() < RETRIES).then(|| 5 << step.failures.len()),
        }
    }

    fn newly_blamed(&mut self, _: &World) -> Vec<usize> {
        std::mem::take(&mut self.blamed)
    }
}
