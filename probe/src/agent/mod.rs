//! The daemon.

pub mod recorder;
pub mod serve;
pub mod toolkit;
