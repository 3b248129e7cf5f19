//! Between the API's messages and the domain's types.

mod allowance;
pub mod objects;
pub mod reports;
pub mod requests;
pub mod responses;
mod time;
mod value;

pub use allowance::Allowance;
pub use time::{duration, timestamp, to_duration, to_timestamp};
