//! The pure core: no I/O, clock, randomness, protobuf or SQL. Time and jitter arrive as arguments.
//!
//! A report is first *observed*: `observe` and `engines` say what happened, from the report alone. It is then
//! *decided*: `decide` says what to do about it, from the node's `history`, the `policy` and the `throttle`. `place`
//! builds the next pod, and `fleet` weighs the attempts of all nodes against their hosts.
//!
//! Modules import each other without circles. `docs/architecture.md` has the order, and a test holds them to it.

pub mod decide;
pub mod engines;
pub mod explain;
pub mod expression;
pub mod fleet;
pub mod gang;
pub mod handover;
pub mod hang;
pub mod history;
pub mod hold;
pub mod invalid;
pub mod key;
pub mod kube;
pub mod lint;
pub mod notice;
pub mod observe;
pub mod outage;
mod pattern;
pub mod place;
pub mod policy;
mod quantity;
pub mod replay;
pub mod report;
pub mod saving;
pub mod settings;
pub mod signatures;
pub mod stamp;
pub mod stamping;
#[cfg(test)]
pub mod testing;
pub mod text;
pub mod throttle;
pub mod time;
pub mod unrecorded;
mod vocabulary;
pub mod watch;
pub mod workload;

pub use invalid::Invalid;
pub use key::NodeKey;
pub use quantity::Quantity;
pub use vocabulary::{Cause, Delivery, Fault, PlacementMode, Rerun, Verdict, WebhookMode, Word};
