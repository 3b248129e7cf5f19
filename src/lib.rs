pub mod domain;
pub mod files;
pub mod reload;
pub mod service;
pub mod store;
pub mod sync;
pub mod telemetry;
