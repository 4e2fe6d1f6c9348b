//! Scenarios that need a kernel of their own. `cargo xtask test` runs this binary inside QEMU.

mod node;
mod tracer;
mod uplink;
