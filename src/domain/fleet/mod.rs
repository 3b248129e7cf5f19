//! What retryd learns by seeing every workflow: bad hosts, retry storms, and what failures cost.

mod blame;
mod quarantine;
mod report;
mod throttle;
mod window;

pub use blame::{Accusation, Strike, Thresholds, accuse, may_be_the_hosts};
pub use quarantine::{Enforcement, HostState, Ledger, Mark};
pub use report::{Churn, Kind, Offender, Share, Totals};
pub use throttle::Throttle;
pub use window::{Failed, Observation, SPAN, Window};
