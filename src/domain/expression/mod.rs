//! Expressions and patterns, in Argo's language. The expr-lang crate parses and runs them; `screen` first bounds
//! their cost and bridges the places where the crate differs from Go's.

mod functions;
mod language;
mod screen;
mod token;
mod traps;

use std::sync::Arc;
use std::time::Duration;

use expr::{Context, Program, Value};

pub use language::Dialect;

use self::language::contained;
pub use super::pattern::{Refusal, pattern};

use crate::domain::observe::{Evidence, Finding};
use crate::domain::text::{MAX_MESSAGE_BYTES, abridge, cut, excerpt};
use crate::domain::time::elapsed;
use crate::domain::{Invalid, Word};

/// A termination message of 4 KiB still fits behind Argo's prefix.
const MAX_ARGO_MESSAGE_BYTES: usize = 2 * MAX_MESSAGE_BYTES;

/// Which variables an expression may use.
/// The value of `lastRetry`.
#[derive(Clone, Debug)]
pub struct LastRetry {
    pub status: &'static str,
    pub message: String,
    /// -1 if the step's container never ended.
    pub exit_code: i32,
    pub duration: Duration,
}

#[derive(Clone, Debug)]
pub struct Expression {
    program: Arc<Program>,
    traps: Vec<Invalid>,
    pub pattern_bytes: usize,
}

/// What an expression can see.
pub struct Variables(Context);

impl Expression {
    pub fn compile(source: &str, dialect: Dialect) -> Result<Self, Refusal> {
        let screened = screen::screen(source, dialect)?;
        let program = contained(|| expr::compile(&screened.source)).map_err(|problem| {
            let hint = problem.lines().last().unwrap_or_default().trim_start_matches([' ', '=']);
            Refusal::broken(format!("does not parse ({})", excerpt(hint)), "check its brackets, quotes and operators")
        })?;
        Ok(Self { program: Arc::new(program), traps: screened.traps, pattern_bytes: screened.pattern_bytes })
    }

    /// Parts that run without an error and are always false, or always true.
    pub fn traps(&self) -> &[Invalid] {
        &self.traps
    }

    pub fn holds(&self, variables: &Variables) -> Result<bool, String> {
        match contained(|| functions::ENVIRONMENT.run(&self.program, &variables.0)) {
            Ok(Value::Bool(answer)) => Ok(answer),
            Ok(_) => Err("its result is not a boolean".into()),
            Err(problem) => Err(excerpt(&problem)),
        }
    }
}

impl Variables {
    /// Argo's variables, all of which are strings.
    pub fn argo(last: &LastRetry, retries: u32) -> Self {
        let fields = [
            ("exitCode", last.exit_code.to_string()),
            ("status", last.status.to_owned()),
            ("duration", last.duration.as_secs_f64().to_string()),
            ("message", cut(&last.message, MAX_ARGO_MESSAGE_BYTES).to_owned()),
        ];
        let mut context = Context::default();
        context
            .insert("lastRetry", Value::Map(fields.into_iter().map(|(key, text)| (key.into(), text.into())).collect()));
        context.insert("retries", retries.to_string());
        Self(context)
    }

    /// Those and retryd's own.
    pub fn of(last: &LastRetry, evidence: &Evidence, finding: &Finding, retries: u32) -> Self {
        let Self(mut context) = Self::argo(last, retries);
        let ran = evidence.start_time().map(|start| elapsed(start, evidence.finish_time())).unwrap_or_default();
        let text = |text: Option<&str>| abridge(text.unwrap_or_default(), MAX_MESSAGE_BYTES).into_owned();
        context.insert("cause", finding.cause.name());
        context.insert("fault", finding.fault.name());
        context.insert("reason", text(evidence.reasons().next()));
        context.insert("message", text(evidence.messages().next()));
        context.insert("host", text(Some(evidence.host_name())));
        context.insert("exitCode", Value::Integer(evidence.exit_code().unwrap_or(-1).into()));
        context.insert("failures", Value::Integer(i64::from(retries) + 1));
        context.insert("seconds", Value::Float(ran.as_secs_f64()));
        Self(context)
    }
}
