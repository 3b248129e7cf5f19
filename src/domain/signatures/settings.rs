//! A signature as it is written, in the built-in table and in the policy file alike.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Place, Signature, searchable};
use crate::domain::invalid::check_length;
use crate::domain::pattern::{check_total, pattern};
use crate::domain::settings::{Field, Integer, Named};
use crate::domain::text::{excerpt, printable};
use crate::domain::{Cause, Fault, Invalid};

pub const MAX_SIGNATURES: usize = 256;
const MAX_SUMMARY_BYTES: usize = 200;

/// What a reason or message means. It matches if all the conditions that it sets hold.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SignatureSettings {
    /// Where it is read.
    #[serde(rename = "in")]
    places: Vec<Named<Place>>,
    /// Any of these reasons. A * stands for any text.
    #[serde(default)]
    reasons: Vec<String>,
    /// The message holds any of these, in any letter case.
    #[serde(default)]
    phrases: Vec<String>,
    /// The message matches this RE2 pattern, in any letter case.
    pattern: Option<String>,
    /// The message holds none of these.
    #[serde(default)]
    unless: Vec<String>,
    /// The container has any of these names. A * stands for any text.
    #[serde(default)]
    containers: Vec<String>,
    /// The pod also has a container of any of these names.
    #[serde(default)]
    beside: Vec<String>,
    /// The container ended with any of these.
    #[serde(default)]
    exit_codes: Vec<Integer<{ i32::MIN }, { i32::MAX }>>,
    /// The pod asked for a GPU or another accelerator.
    needs_accelerator: Option<bool>,
    /// It holds only if no other signature does, and reports still list the message as unrecognised.
    guess: Option<bool>,
    cause: Named<Cause>,
    /// Default: the cause's usual one.
    fault: Option<Named<Fault>>,
    /// What happened, as the start of the explanation. {who} stands for the container.
    summary: String,
    /// A message that it must match.
    example: Option<String>,
}

/// What only the built-in table may add to a signature.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct BuiltIn {
    /// The code that writes the message, and does so only for a spec that is wrong wherever it runs.
    pub proof: Option<String>,
    /// An accelerator, its driver or its fabric has spoken.
    pub hardware: bool,
    /// Only the end of the message is read.
    pub(super) last_words: bool,
    /// The path that the pattern captures is on no volume.
    pub(super) off_volumes: bool,
    /// The primary container has exited 0.
    pub(super) after_success: bool,
}

pub(super) fn compile_built_in(list: &Field<'_>) -> Result<Vec<Signature>, Invalid> {
    let compile = |field: Field<'_>| {
        let settings: SignatureSettings =
            field.read_apart_from(&["proof", "hardware", "last_words", "off_volumes", "after_success"])?;
        let built_in =
            BuiltIn::deserialize(field.value).map_err(|error| field.invalid(error.to_string(), "mend it"))?;
        Ok(Signature { built_in, ..settings.compile(&field)? })
    };
    list.items().into_iter().map(compile).collect()
}

pub(super) fn compile_all(settings: Vec<SignatureSettings>, field: &Field<'_>) -> Result<Vec<Signature>, Invalid> {
    check_length(&field.path, settings.len(), MAX_SIGNATURES)?;
    let mut signatures = Vec::new();
    for (settings, field) in settings.into_iter().zip(field.items()) {
        signatures.push(settings.compile(&field)?);
        check_total(&field.path, pattern_bytes(&signatures))?;
    }
    Ok(signatures)
}

pub(super) fn pattern_bytes(signatures: &[Signature]) -> usize {
    signatures.iter().flat_map(|signature| &signature.pattern).map(|pattern| pattern.bytes).sum()
}

impl SignatureSettings {
    fn compile(self, field: &Field<'_>) -> Result<Signature, Invalid> {
        self.check(field)?;
        let lowered = |phrases: Vec<String>| phrases.iter().map(|phrase| phrase.to_lowercase()).collect();
        let compiled = self.pattern.map(|source| pattern(&format!("(?i){source}"))).transpose();
        let signature = Signature {
            places: self.places.iter().map(|place| place.0).collect(),
            reasons: self.reasons,
            phrases: lowered(self.phrases),
            unless: lowered(self.unless),
            pattern: compiled.map_err(|refusal| refusal.at(&field.at("pattern").path))?,
            containers: self.containers,
            beside: self.beside,
            exit_codes: self.exit_codes.iter().map(|code| code.0).collect(),
            needs_accelerator: self.needs_accelerator.unwrap_or_default(),
            example: self.example,
            cause: self.cause.0,
            fault: self.fault.map_or(self.cause.0.usual_fault(), |fault| fault.0),
            summary: printable(self.summary.trim().trim_end_matches('.')),
            is_a_guess: self.guess.unwrap_or_default(),
            built_in: BuiltIn::default(),
        };
        let misses = |example: &super::Statement<'_>| {
            signature
                .places
                .iter()
                .any(|place| !signature.matches_words(*example, &searchable(*place, example.message)))
        };
        match signature.example().filter(misses) {
            Some(example) => {
                let problem = format!("{:?} does not match its signature", excerpt(example.message));
                Err(field.at("example").invalid(problem, "correct the phrases, the pattern or the example"))
            }
            None => Ok(signature),
        }
    }

    fn check(&self, field: &Field<'_>) -> Result<(), Invalid> {
        if self.places.is_empty() {
            return Err(field.at("in").invalid("is empty", "say where the message is read"));
        }
        if self.summary.trim().is_empty() || self.summary.len() > MAX_SUMMARY_BYTES {
            return Err(field.at("summary").wrong(format!("say what happened, in up to {MAX_SUMMARY_BYTES} bytes")));
        }
        let texts = [("reasons", &self.reasons), ("phrases", &self.phrases), ("containers", &self.containers)];
        let is_blank = |text: &String| text.trim_matches([' ', '*']).is_empty();
        if let Some((key, _)) = texts.iter().find(|(_, texts)| texts.iter().any(is_blank)) {
            return Err(field.at(key).invalid("has a blank entry, which would match every failure", "remove it"));
        }
        let has_a_condition = texts.iter().any(|(_, texts)| !texts.is_empty())
            || self.pattern.as_ref().is_some_and(|pattern| !pattern.is_empty())
            || !self.exit_codes.is_empty();
        if !has_a_condition {
            let fix = "give reasons, phrases, a pattern, containers or exit_codes";
            return Err(field.invalid("would match every failure", fix));
        }
        Ok(())
    }
}
