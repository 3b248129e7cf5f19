//! What the screen and the evaluator share: the dialects, their words, and the guard around the crate.

use std::panic::{AssertUnwindSafe, catch_unwind};

pub(super) const LAST_RETRY: &[&str] =
    &["lastRetry.exitCode", "lastRetry.status", "lastRetry.duration", "lastRetry.message"];
pub(super) const ORDERINGS: &[&str] = &["<", ">", "<=", ">="];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Argo,
    /// Argo's variables and retryd's own.
    Rule,
}

/// The crate has `unreachable!` and unchecked slicing on its paths, and one caller's expression must not end a batch.
pub(super) fn contained<T>(work: impl FnOnce() -> expr::Result<T>) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work))
        .map_err(|_| "it cannot be evaluated".to_owned())?
        .map_err(|error| error.to_string())
}
