//! Where a pod can run, and how to keep a retry off tried hosts without leaving it nowhere to go.

mod algebra;
mod filter;
mod index;
mod inventory;
mod karpenter;
mod naming;
mod steer;

pub use algebra::{Requirements, ValueSet};
pub use filter::{Explained, explain};
pub use inventory::{Contents, Inventory};
pub use karpenter::{provisionable, refusal_by_karpenter};
pub use steer::{Wishes, steer};
