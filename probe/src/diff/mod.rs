//! Compares runs by cause.
