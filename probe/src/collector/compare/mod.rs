//! Sets nodes against the API's view and against each other.

use jiff::Timestamp;

use super::cluster::Cluster;
use crate::model::cluster::{ClusterFinding, NodeStatus, Outlier};

/// Marks what the API's view makes expected, or a fault, and mends the verdict to match.
/// `silent` and `expected_reason` are set already. Runs for every node at every request.
pub fn join(_node: &mut NodeStatus, _cluster: &dyn Cluster, _now: Timestamp) {}

/// `nodes` come without their failures.
pub fn cluster_findings(_nodes: &[NodeStatus]) -> Vec<ClusterFinding> {
    Vec::new()
}

pub fn outliers(_nodes: &[NodeStatus]) -> Vec<Outlier> {
    Vec::new()
}
