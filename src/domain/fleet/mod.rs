//! What retryd learns by seeing every workflow: which hosts are bad, and what failures cost.
//!
//! Each stored attempt is a [`Sample`] of its host. `blame` weighs a recent [`Window`] of them into accusations, and the
//! [`Ledger`] turns those into marks, within caps that keep a mistake from emptying a pool. The
//! same samples show in their [`Spread`] when no host is to blame, but something that many workloads share.

mod blame;
mod cost;
mod hardware;
mod memory_advice;
mod preview;
mod quarantine;
mod search;
mod spread;
mod totals;
mod unrecognised;
mod window;

pub use blame::{Accusation, Strike, Thresholds, accuse};
pub use cost::{Cost, Offender, Ranking, costliest, end_time, most_failing, sum_by_namespace};
pub use hardware::accuse_by_hardware;
pub use memory_advice::{MemoryAdvice, advise_on_memory};
pub use preview::Preview;
pub use quarantine::{Enforcement, HostState, Ledger, Mark, Terms};
pub use search::{Search, fold};
pub use spread::Spread;
pub use totals::{Category, Churn, Share, Totals};
pub use unrecognised::{MessageGroup, group_messages};
pub use window::{SPAN, Sample, Window};
