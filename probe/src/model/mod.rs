//! Plain data: what was seen on a node (the Timeline), and what it means (the Report).

pub mod api;
pub mod call;
pub mod catalogue;
pub mod cause;
pub mod cluster;
pub mod cni;
pub mod credentials;
pub mod dns;
pub mod ipam;
pub mod ledger;
pub mod lifecycle;
pub mod limits;
pub mod links;
pub mod logs;
pub mod observation;
pub mod outcome;
pub mod ovs;
pub mod pod;
pub mod report;
pub mod saved;
pub mod stamp;
pub mod timeline;
pub mod uplink;
