//! retryd tells a workflow engine on Kubernetes whether, when and where to retry a failed step.
//!
//! This crate is a program. Its API is the gRPC package `retryd.v1`, and its one public Rust item is [`run`].
//!
//! Imports point one way: `cli` → `server` → the adapters `grpc`, `cluster` and `page` → `service` → `store` →
//! `domain`. `docs/architecture.md` has the map.

#![forbid(unsafe_code)]

mod access;
mod cli;
mod clock;
mod cluster;
mod config;
mod convert;
mod domain;
mod files;
mod grpc;
mod notifier;
mod page;
mod proto;
mod reload;
mod server;
mod service;
mod store;
mod sync;
mod telemetry;

pub use cli::run;

/// For this repository's own tests and benchmarks, and no part of any release's promise.
#[cfg(feature = "unstable-internals")]
#[doc(hidden)]
pub mod internals {
    macro_rules! expose {
        ($($module:ident),*) => {$(
            pub mod $module {
                pub use crate::$module::*;
            }
        )*};
    }
    expose!(clock, convert, domain, files, proto, service, store);
}
