//! The central collector.

pub mod cluster;
mod compare;
pub mod kube;
