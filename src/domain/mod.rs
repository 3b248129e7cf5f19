//! The pure core: no I/O, clock, randomness, protobuf or SQL. Time and jitter arrive as arguments.

pub mod additions;
pub mod attempt;
pub mod classify;
pub mod decide;
pub mod engine;
pub mod fleet;
pub mod history;
pub mod identity;
pub mod invalid;
pub mod key;
pub mod lint;
pub mod object;
pub mod placement;
pub mod policy;
mod quantity;
pub mod remedy;
pub mod rewrite;
pub mod text;
pub mod time;
mod verdict;

pub use invalid::Invalid;
pub use key::NodeKey;
pub use quantity::Quantity;
pub use verdict::{Cause, Fault, Verdict, Word};
