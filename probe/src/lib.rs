//! podsonde says why a pod's sandbox failed on a Kubernetes or OpenShift node.
//!
//! Its interface is the command line, the JSON and the metrics. The library offers only [`run`].

mod agent;
mod cli;
mod client;
mod clock;
mod collector;
mod diagnose;
mod diff;
mod history;
mod host;
mod input;
mod message;
mod model;
mod redact;
mod render;
mod sources;
mod tls;
mod wire;

#[cfg(fuzzing)]
#[doc(hidden)]
pub mod fuzz;

pub use cli::run;
