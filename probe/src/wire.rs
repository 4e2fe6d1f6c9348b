//! Versioned batches from agent to collector.
