//! The Kubernetes adapter: a controller that learns the history and the inventory, and webhooks that act on new pods
//! and on failures.
//!
//! The `cache` follows the cluster and never waits for the store. It puts each node whose pods have changed on a
//! `queue`, and `reconcile` looks at that node. What has ended goes to `records`, the only writer of attempts here, and
//! what must change in the cluster goes through `effects`. The `stamper` gives a failure its verdict from memory, for the
//! `webhook` and the reconciler alike.
//!
//! All of it only fetches and carries out. What to do is the domain's to say, and nothing here is needed for a pod to be
//! created or to end.

mod api;
mod cache;
mod counts;
mod effects;
mod endings;
mod handover;
mod observer;
mod publisher;
mod queue;
mod reconcile;
mod records;
#[cfg(test)]
mod scripted;
mod settings;
mod stamper;
mod statuses;
#[cfg(test)]
mod tests;
mod watcher;
mod webhook;

pub use api::connect;
pub use settings::Settings;
pub use watcher::Watcher;
pub use webhook::{PROBE, PROBE_ANSWER, PathSecret, Webhook};
