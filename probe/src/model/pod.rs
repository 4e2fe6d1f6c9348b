//! As much of a pod's identity as its source gave.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(
    Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub struct PodRef {
    pub namespace: Option<String>,
    #[serde(rename = "pod")]
    pub name: Option<String>,
    #[serde(rename = "pod_uid")]
    pub uid: Option<String>,
}
