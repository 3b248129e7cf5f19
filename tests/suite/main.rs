//! Every test, as one binary. Those marked `ignore` need programs that `scripts/test` installs and starts.

#[macro_use]
mod support;

mod access;
mod bounds;
mod cases;
mod cli;
mod clients;
mod cluster;
mod deploy;
mod docs;
mod earlier_runs;
mod faults;
mod files;
mod fleet;
mod gangs;
mod guides;
mod host_signals;
mod layout;
mod lists;
mod notifications;
mod on_call;
mod outages;
mod page;
mod placement;
mod policies;
mod postgres;
mod properties;
mod remedies;
mod scheduler;
mod server;
mod sharing;
mod signatures;
mod steps;
mod store;
mod traces;
mod trimming;
mod upgrade;
mod verdicts;
