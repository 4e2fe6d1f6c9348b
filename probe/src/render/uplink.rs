//! The uplink as a tree.

use crate::model::uplink::UplinkNode;

/// A line per device, without indentation of the whole.
pub fn tree(_uplinks: &[UplinkNode]) -> Vec<String> {
    Vec::new()
}
