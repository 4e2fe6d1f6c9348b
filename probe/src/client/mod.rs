//! Asks the collector.
