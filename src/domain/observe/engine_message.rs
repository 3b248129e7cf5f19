//! An outcome without an exit code: the engine's own words, or the API server's answer to creating the pod.

use super::{Evidence, Finding, Outcome, container, start};
use crate::domain::signatures::{Place, Statement};
use crate::domain::text::contains_any;
use crate::domain::{Cause, Fault};

/// A container's reasons that an engine may quote inside its message.
const QUOTED_REASONS: &[&str] = &[
    "InvalidImageName",
    "ErrImageNeverPull",
    "ErrImagePull",
    "ImagePullBackOff",
    "ImageInspectError",
    "CreateContainerConfigError",
    "CreateContainerError",
    "StartError",
];

pub(super) fn read(evidence: &Evidence) -> Option<Finding> {
    let outcome = &evidence.outcome;
    let reason = outcome.reason.as_str();
    let message = outcome.message.as_str();
    // With `fault` the engine passes on the task's own error, whose words prove nothing.
    let is_applications = outcome.exit_code.is_some_and(|code| code != 0) || outcome.fault == Some(Fault::User);
    if is_applications || (reason.is_empty() && message.is_empty()) {
        return None;
    }
    let statement = Statement::new(reason, message);
    if let Some(finding) = evidence.recognise(Place::SetupEvent, statement).or_else(|| quoted_exit(evidence)) {
        return Some(finding);
    }
    if message.contains("OOMKilled") {
        return Some(Finding::quoting(Cause::OutOfMemory, "The step was killed for using too much memory", message));
    }
    let quoted = QUOTED_REASONS.iter().copied().find(|quoted| reason.contains(quoted) || message.contains(quoted));
    let is_of_a_pull = || contains_any(&message.to_lowercase(), &["failed to pull", "pulling image"]);
    match quoted.or_else(|| is_of_a_pull().then_some("ErrImagePull")) {
        Some(reason) => start::read(evidence, Statement { reason, ..statement }),
        None => evidence.recognise(Place::EngineMessage, statement),
    }
}

/// Argo's "main: Reason (exit code N): message" is a container's exit, and is read as one.
pub(super) fn quoted_exit(evidence: &Evidence) -> Option<Finding> {
    let (head, rest) = evidence.outcome.message.split_once(" (exit code ")?;
    let (code, message) = rest.split_once(')')?;
    let end = Statement {
        container: head.split_once(": ").map_or("", |(container, _)| container),
        reason: head.rsplit(' ').next().unwrap_or_default(),
        message: message.trim_start_matches([':', ' ']),
        exit_code: Some(code.parse().ok().filter(|code| *code != 0)?),
    };
    let outcome = Outcome {
        exit_code: end.exit_code,
        reason: end.reason.into(),
        message: end.message.into(),
        ..Outcome::default()
    };
    let alone = Evidence { outcome, signatures: evidence.signatures.clone(), ..Evidence::default() };
    let finding = container::read_lone_exit(&alone)?;
    let by_its_name = (finding.cause == Cause::AppError).then(|| alone.recognise(Place::ContainerExit, end));
    Some(by_its_name.flatten().unwrap_or(finding))
}
