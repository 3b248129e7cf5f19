//! One cluster's outages. They are stored whole and replaced only if unchanged, so all replicas have the same ones. The
//! JSON form is a storage format: fields may only be added.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Outage, Symptom};
use crate::domain::Invalid;
use crate::domain::invalid::check_length;
use crate::domain::key::{check_name, digest};
use crate::domain::kube::is_label_value;
use crate::domain::observe::Observation;
use crate::domain::text::excerpt;
use crate::domain::time::{after, before, elapsed, minutes, show_duration};

const KEPT_FOR: Duration = minutes(30 * 24 * 60);
const MAX_ENDED: usize = 50;
/// Of each sort, recognised and declared.
const MAX_OPEN: usize = 20;
/// So that one namespace cannot use up those places.
const MAX_OPEN_IN_ONE_NAMESPACE: usize = 3;
const MAX_NAMESPACES: usize = 1000;
const USUAL_TERM: Duration = minutes(60);
const LONGEST_TERM: Duration = minutes(7 * 24 * 60);
/// After an operator has ended one, its symptom is not taken for an outage again so soon.
const OVERRULED_FOR: Duration = minutes(60);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Outages {
    /// In the order in which they were recognised or declared.
    outages: Vec<Outage>,
}

/// What an operator says of an outage.
#[derive(Clone, Debug, Default)]
pub struct Declaration {
    /// Empty to have one made up.
    pub name: String,
    pub actor: String,
    pub reason: String,
    /// Empty for all.
    pub namespaces: Vec<String>,
    pub start: Option<Timestamp>,
    pub term: Option<Duration>,
}

impl Outages {
    /// Newest first.
    pub fn iter(&self) -> impl Iterator<Item = &Outage> {
        self.outages.iter().rev()
    }

    pub fn named(&self, name: &str) -> Option<&Outage> {
        self.iter().find(|outage| outage.name == name)
    }

    /// For a plain failure that ended then, by the server's clock. An operator's word comes first.
    pub fn covering(&self, namespace: &str, observation: &Observation, ended: Timestamp) -> Option<&Outage> {
        let covering = self.iter().filter(|outage| outage.covers(namespace, observation, ended));
        covering.min_by_key(|outage| (outage.has_ended(ended), outage.symptom.is_some()))
    }

    /// Those that were recognised and have not ended.
    pub fn recognised_mut(&mut self) -> impl Iterator<Item = &mut Outage> {
        self.outages.iter_mut().filter(|outage| outage.symptom.is_some() && outage.end.is_none())
    }

    /// From when failures with this symptom are evidence of a new outage; `None` while it has an open one.
    pub fn evidence_counts_from(&self, symptom: &Symptom) -> Option<Timestamp> {
        let Some(last) = self.iter().find(|outage| outage.symptom.as_ref() == Some(symptom)) else {
            return Some(Timestamp::MIN);
        };
        last.end.map(|end| if last.ended_by.is_some() { after(end, OVERRULED_FOR) } else { end })
    }

    /// Gives it a name. Past the caps it is left out.
    pub fn recognise(&mut self, mut outage: Outage, now: Timestamp) {
        let is_in_the_same_one =
            |other: &&mut Outage| outage.namespaces.len() == 1 && other.namespaces == outage.namespaces;
        let is_crowded = self.recognised_mut().filter(is_in_the_same_one).count() >= MAX_OPEN_IN_ONE_NAMESPACE;
        if !is_crowded && self.recognised_mut().count() < MAX_OPEN {
            outage.name = made_up_name(outage.start, &outage.summary(), now);
            self.add(outage, now);
        }
    }

    /// Declaring a name again, while that outage has not ended, changes it. So a repeat does no harm.
    pub fn declare(&mut self, declaration: Declaration, now: Timestamp) -> Result<Outage, Invalid> {
        declaration.validate(now)?;
        let Declaration { name, actor, reason, namespaces, start, term } = declaration;
        let earlier = self.outages.iter().position(|outage| outage.name == name);
        let earlier = earlier.map(|index| (index, &self.outages[index]));
        if earlier.is_some_and(|(_, earlier)| earlier.symptom.is_some() || earlier.has_ended(now)) {
            return Err(Invalid::new("name", "is that of an earlier outage", "choose another"));
        }
        let planned = self.iter().filter(|outage| outage.symptom.is_none() && !outage.has_ended(now)).count();
        if earlier.is_none() && planned >= MAX_OPEN {
            return Err(Invalid::new("name", format!("is new, and {MAX_OPEN} are declared already"), "end one first"));
        }
        let counted_from = start.unwrap_or(now);
        let start = start.or(earlier.map(|(_, earlier)| earlier.start.min(now))).unwrap_or(now);
        let outage = Outage {
            name: if name.is_empty() { made_up_name(start, &reason, now) } else { name },
            start,
            end: Some(after(counted_from, term.unwrap_or(USUAL_TERM))),
            namespaces: namespaces.into_iter().collect(),
            actor,
            reason: excerpt(&reason),
            ..Outage::default()
        };
        if let Some((index, _)) = earlier {
            self.outages.remove(index);
        }
        self.add(outage.clone(), now);
        Ok(outage)
    }

    /// One that has ended stays as it is, and one that has not begun never does.
    pub fn end(&mut self, name: &str, actor: &str, now: Timestamp) -> Result<Outage, Invalid> {
        let unknown =
            || Invalid::new("name", format!("is {:?}, which no outage has", excerpt(name)), "list them first");
        let outage = self.outages.iter_mut().find(|outage| outage.name == name).ok_or_else(unknown)?;
        if !outage.has_ended(now) {
            outage.start = outage.start.min(now);
            outage.end = Some(now);
            outage.ended_by = Some(actor.into());
        }
        Ok(outage.clone())
    }

    fn add(&mut self, outage: Outage, now: Timestamp) {
        self.outages.push(outage);
        let mut surplus = self.iter().filter(|outage| outage.has_ended(now)).count().saturating_sub(MAX_ENDED);
        self.outages.retain(|outage| {
            let goes = outage.has_ended(now) && (surplus > 0 || outage.has_ended(before(now, KEPT_FOR)));
            surplus = surplus.saturating_sub(goes.into());
            !goes
        });
    }
}

impl Declaration {
    fn validate(&self, now: Timestamp) -> Result<(), Invalid> {
        if !is_label_value(&self.name) {
            return Err(Invalid::new("name", "is no outage's name", "use up to 63 letters, digits, '-', '_' and '.'"));
        }
        check_length("namespaces", self.namespaces.len(), MAX_NAMESPACES)?;
        self.namespaces.iter().try_for_each(|namespace| check_name("namespaces", namespace))?;
        let term = self.term.unwrap_or(USUAL_TERM);
        if term.is_zero() || term > LONGEST_TERM {
            let fix = format!("give a length of up to {}", show_duration(LONGEST_TERM));
            return Err(Invalid::new("duration", format!("is {}", show_duration(term)), fix));
        }
        if self.start.is_some_and(|start| elapsed(start, now) >= term) {
            return Err(Invalid::new(
                "start_time",
                "is so early that the outage is over",
                "give a later one, or a longer duration",
            ));
        }
        Ok(())
    }
}

fn made_up_name(start: Timestamp, about: &str, now: Timestamp) -> String {
    let [first, second, ..] = digest(&[about, &now.to_string()]);
    format!("outage-{}-{first:02x}{second:02x}", start.strftime("%m%d-%H%M"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::testing::{NOON, crashed};

    fn maintenance(start: u64, term: u64) -> Declaration {
        let start = Some(after(NOON, minutes(start)));
        Declaration { name: "db".into(), start, term: Some(minutes(term)), ..Declaration::default() }
    }

    #[test]
    fn a_planned_one_covers_what_ran_in_its_time_and_namespaces() {
        let mut outages = Outages::default();
        outages.declare(Declaration { namespaces: vec!["ml".into()], ..maintenance(10, 20) }, NOON).unwrap();
        let ran_five_minutes = crashed("w", "h1", "", 300).observe(NOON).observation;
        let covers = |namespace, minute| outages.covering(namespace, &ran_five_minutes, after(NOON, minutes(minute)));
        assert_eq!([9, 10, 34, 35].map(|minute| covers("ml", minute).is_some()), [false, true, true, false]);
        assert_eq!(covers("web", 20), None);
    }

    #[test]
    fn declaring_it_again_changes_it_until_it_has_ended() {
        let mut outages = Outages::default();
        outages.declare(maintenance(0, 20), NOON).unwrap();
        let later = after(NOON, minutes(15));
        let longer = outages.declare(Declaration { start: None, ..maintenance(0, 20) }, later).unwrap();
        assert_eq!((longer.start, longer.end, outages.iter().count()), (NOON, Some(after(NOON, minutes(35))), 1));
        assert_eq!(outages.end("db", "ann", later).unwrap().end, Some(later));
        assert_eq!(outages.end("db", "bob", Timestamp::MAX).unwrap().ended_by.unwrap(), "ann");
        assert_eq!(outages.declare(maintenance(20, 20), later).unwrap_err().field, "name");
    }

    #[test]
    fn one_namespace_cannot_crowd_out_the_others() {
        let mut outages = Outages::default();
        let of = |namespace: &str, code| Outage {
            symptom: Some(Symptom::QuickExit(Some(code))),
            namespaces: [namespace.to_owned()].into(),
            ..Outage::default()
        };
        (0..100).for_each(|code| outages.recognise(of("loud", code), NOON));
        outages.recognise(of("quiet", 100), NOON);
        assert_eq!(outages.iter().count(), MAX_OPEN_IN_ONE_NAMESPACE + 1);
    }
}
