//! How status, why and ui find the collector.
