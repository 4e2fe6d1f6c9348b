//! The daemon: watches one node, serves its metrics, and reports to a collector.

mod conclusions;
pub mod footprint;
pub mod recorder;
pub mod serve;
pub mod toolkit;
mod watch;

pub use watch::{Options, run};
