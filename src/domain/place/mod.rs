//! Where a pod can run, and what its next attempt should look like.
//!
//! An [`Inventory`] answers which hosts fit a pod, and a [`Room`] which of them could take it now.
//! `steer` keeps a retry off tried hosts without leaving it nowhere to
//! go, the `remedies` change it in other ways, and `rewrite` applies both to the caller's JSON, reversibly.

mod admissions;
mod algebra;
mod briefing;
mod context;
mod filter;
mod index;
mod inventory;
mod karpenter;
mod lineage;
mod naming;
mod occupancy;
pub mod remedies;
mod rewrite;
mod room;
mod steer;

pub use admissions::Admission;
pub use algebra::{Requirements, ValueSet};
pub use context::Context;
pub use filter::{Explained, explain};
pub use inventory::{Contents, Inventory};
pub use karpenter::{provisionable, refusal_by_karpenter};
pub use lineage::{Sibling, lineage};
pub use occupancy::{Footprint, Occupancy, Usage};
pub use rewrite::{Rewrite, rewrite};
pub use room::{Claim, Room};
pub use steer::{steer, tried_hosts_are_full};
