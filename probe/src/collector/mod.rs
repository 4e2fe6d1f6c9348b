//! The central collector.
