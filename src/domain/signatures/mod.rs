//! What a reason or a message means. `table.yaml` has all that retryd knows, and operators add to it in the policy file.

mod hosts;
mod settings;

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use serde_json::Value;

pub use hosts::{HostSignal, HostSignals};
pub use settings::{BuiltIn, MAX_SIGNATURES, SignatureSettings};

use super::kube::Pod;
use super::pattern::Pattern;
use super::settings::Field;
use super::text::{MAX_MESSAGE_BYTES, abridge, same_name};
use super::vocabulary::vocabulary;
use super::{Cause, Fault, Invalid, Word};

/// A client library may print a response's headers before its body.
const MAX_READ_BYTES: usize = 4 * MAX_MESSAGE_BYTES;

static BUILT_IN: LazyLock<Vec<Signature>> = LazyLock::new(|| read_table().unwrap_or_default());

static BUILT_IN_BY_PLACE: LazyLock<BTreeMap<Place, Vec<&Signature>>> = LazyLock::new(|| {
    let read_in = |place: &Place| BUILT_IN.iter().filter(|signature| signature.places.contains(place)).collect();
    Place::ALL.iter().map(|place| (*place, read_in(place))).collect()
});

vocabulary! {
    /// Where a statement is read.
    Place "PLACE_" {
        PodStatus = 1 "POD_STATUS",
        Disruption = 2 "DISRUPTION",
        Scheduling = 3 "SCHEDULING",
        SetupEvent = 4 "SETUP_EVENT",
        ImagePull = 5 "IMAGE_PULL",
        ContainerState = 6 "CONTAINER_STATE",
        ContainerExit = 7 "CONTAINER_EXIT",
        Application = 8 "APPLICATION",
        EngineMessage = 9 "ENGINE_MESSAGE",
        Victim = 10 "VICTIM",
    }
}

/// What some component has said of a pod or one of its containers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Statement<'a> {
    pub reason: &'a str,
    pub message: &'a str,
    pub container: &'a str,
    pub exit_code: Option<i32>,
}

/// It matches a statement that meets all the conditions that it has.
#[derive(Debug)]
pub struct Signature {
    places: Vec<Place>,
    reasons: Vec<String>,
    /// These two are in lower case.
    phrases: Vec<String>,
    unless: Vec<String>,
    pattern: Option<Pattern>,
    containers: Vec<String>,
    beside: Vec<String>,
    exit_codes: Vec<i32>,
    needs_accelerator: bool,
    example: Option<String>,
    pub cause: Cause,
    pub fault: Fault,
    /// `{who}`, `{reason}` and `{code}` stand for the container, its reason and its exit code.
    pub summary: String,
    /// It only says what is likeliest when nothing else matches.
    pub is_a_guess: bool,
    pub built_in: BuiltIn,
}

/// The operator's signatures, and behind them the built-in ones.
#[derive(Clone, Debug, Default)]
pub struct Signatures(Arc<[Signature]>);

impl<'a> Statement<'a> {
    pub fn new(reason: &'a str, message: &'a str) -> Self {
        Self { reason, message, ..Self::default() }
    }
}

impl Signatures {
    pub fn compile(settings: Vec<SignatureSettings>, field: &Field<'_>) -> Result<Self, Invalid> {
        Ok(Self(settings::compile_all(settings, field)?.into()))
    }

    pub fn pattern_bytes(&self) -> usize {
        settings::pattern_bytes(&self.0)
    }

    /// Reads the table now, so that the first failure need not wait for it.
    pub fn prepare() {
        LazyLock::force(&BUILT_IN_BY_PLACE);
    }

    /// `pod` is `None` if the report has none.
    pub fn find(&self, place: Place, statement: Statement<'_>, pod: Option<&Pod>) -> Option<&Signature> {
        let text = searchable(place, statement.message);
        let operators = self.0.iter().filter(|signature| signature.places.contains(&place));
        let candidates = operators.chain(BUILT_IN_BY_PLACE.get(&place).into_iter().flatten().copied());
        let mut matching = candidates.filter(|signature| signature.matches(statement, &text, pod));
        let first = matching.next()?;
        Some(if first.is_a_guess { matching.find(|signature| !signature.is_a_guess).unwrap_or(first) } else { first })
    }
}

impl Signature {
    fn matches(&self, statement: Statement<'_>, text: &str, pod: Option<&Pod>) -> bool {
        self.matches_words(statement, text)
            && any_or_none(&self.beside, |name| pod.is_none_or(|pod| pod.has_container(name)))
            && (!self.needs_accelerator || pod.is_some_and(|pod| pod.spec.requests_an_accelerator()))
            && (!self.built_in.after_success || pod.is_some_and(has_succeeded))
            && (!self.built_in.off_volumes || self.is_off_volumes(statement.container, text, pod))
    }

    /// For the path in the first of the pattern's groups that matched. Without the pod only a bare name is taken to be.
    fn is_off_volumes(&self, container: &str, text: &str, pod: Option<&Pod>) -> bool {
        let groups = self.pattern.as_ref().and_then(|pattern| pattern.regex.captures(text));
        let path = groups.and_then(|groups| groups.iter().skip(1).flatten().next()).map_or("", |path| path.as_str());
        pod.map_or(!path.is_empty() && !path.contains('/'), |pod| !pod.may_be_on_a_volume(container, path))
    }

    fn matches_words(&self, statement: Statement<'_>, text: &str) -> bool {
        let text = if self.built_in.last_words { last_words(text) } else { text };
        let is_in_text = |phrase: &String| text.contains(phrase);
        any_or_none(&self.containers, |name| is_named(name, statement.container))
            && any_or_none(&self.exit_codes, |code| statement.exit_code == Some(*code))
            && any_or_none(&self.reasons, |reason| is_named(reason, statement.reason))
            && any_or_none(&self.phrases, is_in_text)
            && self.pattern.as_ref().is_none_or(|pattern| pattern.regex.is_match(text))
            && !self.unless.iter().any(is_in_text)
    }

    /// The example, with the first reason, container and exit code that the signature names.
    fn example(&self) -> Option<Statement<'_>> {
        fn first(names: &[String]) -> &str {
            names.first().map_or("", |name| name.trim_end_matches('*'))
        }
        Some(Statement {
            reason: first(&self.reasons),
            message: self.example.as_deref()?,
            container: first(&self.containers),
            exit_code: self.exit_codes.first().copied(),
        })
    }
}

fn has_succeeded(pod: &Pod) -> bool {
    pod.primary_container().and_then(|name| pod.status.container(name)?.exit_code()) == Some(0)
}

/// From the last line but two that is no frame of a stack. An earlier error may be one that the program got over.
fn last_words(text: &str) -> &str {
    let starts = text.rmatch_indices('\n').map(|(at, _)| &text[at + 1..]);
    starts.filter(|rest| rest.starts_with(|c: char| !c.is_whitespace())).nth(2).unwrap_or(text)
}

fn any_or_none<T>(choices: &[T], holds: impl Fn(&T) -> bool) -> bool {
    choices.is_empty() || choices.iter().any(holds)
}

/// Without regard to case and separators, which covers the old "Topology Affinity Error". A `*` is any text.
fn is_named(known: &str, name: &str) -> bool {
    match known.split_once('*') {
        Some((start, end)) => name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => same_name(known, name),
    }
}

/// In lower case, and without the backslashes that a quote gets when a message is quoted in another.
fn searchable(place: Place, message: &str) -> String {
    let text = abridge(message, MAX_READ_BYTES).to_lowercase().replace(r#"\\""#, "\"").replace(r#"\""#, "\"");
    if place != Place::ImagePull {
        return text;
    }
    // An image's name or URL may hold any of the phrases' single words.
    let is_name = |word: &str| {
        (word.starts_with('"') && word.trim_end_matches(':').ends_with('"'))
            || (word.contains('/') && !word.contains("i/o") && !word.contains("input/output"))
    };
    let without_name = |word| match word {
        word if !is_name(word) => word,
        word if word.ends_with(':') => ":",
        _ => "",
    };
    text.split(' ').map(without_name).collect::<Vec<_>>().join(" ")
}

fn read_table() -> Result<Vec<Signature>, Invalid> {
    read_components(include_str!("table.yaml"), "signatures", settings::compile_built_in)
}

/// What all the components of a built-in table list under `key`.
fn read_components<T>(
    yaml: &str,
    key: &str,
    read: impl Fn(&Field<'_>) -> Result<Vec<T>, Invalid>,
) -> Result<Vec<T>, Invalid> {
    let table: Value = serde_saphyr::from_str(yaml).map_err(|error| Invalid::new(key, error.to_string(), "mend it"))?;
    let mut all = Vec::new();
    for component in Field::root(&table).items() {
        all.extend(read(&component.at(key))?);
    }
    Ok(all)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::domain::kube::View;

    #[test]
    fn each_example_is_found_by_its_own_signature_and_by_no_earlier_one() {
        assert!(read_table().unwrap().len() > 80);
        let wait = json!({"name": "wait", "resources": {"limits": {"nvidia.com/gpu": 1}}});
        let main = json!({"name": "main", "state": {"terminated": {"exitCode": 0}}});
        let pod =
            Pod::from_json(&json!({"spec": {"containers": [wait]}, "status": {"containerStatuses": [main]}})).unwrap();
        let table = Signatures::default();
        for signature in &*BUILT_IN {
            let example = signature.example().unwrap_or_else(|| panic!("{} has no example", signature.summary));
            for place in &signature.places {
                let found = table.find(*place, example, Some(&pod));
                assert!(found.is_some_and(|found| std::ptr::eq(found, signature)), "{example:?} gives {found:?}");
            }
        }
    }

    #[test]
    fn a_proof_is_no_guess_and_is_the_users_bad_spec() {
        let proofs: Vec<_> = BUILT_IN.iter().filter(|signature| signature.built_in.proof.is_some()).collect();
        assert!(
            proofs.len() >= 5 && proofs.iter().all(|proof| !proof.is_a_guess && proof.cause.is_hopeless(proof.fault))
        );
    }

    #[test]
    fn an_images_name_is_not_read_as_its_error() {
        let pull = |message| Signatures::default().find(Place::ImagePull, Statement::new("", message), None).is_some();
        assert!(!pull("Back-off pulling image \"denied:503\"") && !pull("failed to pull example.com/unauthorized:1"));
        assert!(pull("failed to pull \"fit\": denied"));
    }
}
