//! Rules.

use crate::diagnose::fault::Fault;
use crate::diagnose::node::Node;

pub fn faults(_node: &Node) -> Vec<Fault> {
    Vec::new()
}
