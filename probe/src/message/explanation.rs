//! What logs and events say after the fact. Its JSON is a contract: add fields, and never change one.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::report::{Failure, Finding};
use crate::redact::Redacted;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Explanation {
    pub schema: u32,
    pub failures: Vec<Failure>,
    /// Faults that a network daemon logged, or that a saved report holds.
    pub findings: Vec<NodeFinding>,
    /// What was passed over or summed up.
    pub notes: Vec<Redacted>,
    /// Why part of the input was not read.
    pub errors: Vec<Redacted>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct NodeFinding {
    pub node: Option<String>,
    #[serde(flatten)]
    pub finding: Finding,
}
