//! What to do about a pod that the watcher sees. The watcher itself only fetches and carries out.

mod end;
mod gang;
mod hidden;
mod hosts;
mod news;
mod owner;
mod pod;

pub use end::OwnerEnd;
pub use gang::{GangState, done_with, observe_gang, state_of_gang};
pub use hidden::{correction, hidden_failure};
pub use hosts::{departed, host_of};
pub use news::{is_news, stuck_message};
pub use owner::Owner;
pub use pod::{Past, PodState, WatchedPod, is_over};
