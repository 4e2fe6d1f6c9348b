//! Rules.

use crate::diagnose::fault::Fault;
use crate::diagnose::node::Node;

pub fn faults(_node: &Node) -> Vec<Fault> {
    Vec::new()
}

/// One tree per device that carries a route on which pods depend, the default route's first.
pub fn trees(_node: &Node) -> Vec<crate::model::uplink::UplinkNode> {
    Vec::new()
}
