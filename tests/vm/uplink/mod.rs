//! The kernel's OVS datapath, Linux bonds, VLANs and the kernel's limits.

mod bonds;
mod datapath;
#[path = "../../scenarios/uplink/expect.rs"]
mod expect;
mod limits;
