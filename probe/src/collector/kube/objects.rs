//! The few fields of API objects that the collector reads. The rest is skipped while parsing.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<Timestamp>,
    pub annotations: BTreeMap<String, String>,
    pub labels: Labels,
}

#[derive(Debug, Clone, Default, Deserialize)]
pub struct Labels {
    #[serde(default, rename = "kubernetes.io/os")]
    pub os: String,
}

impl Metadata {
    /// `namespace/name`, or the name of an object that has no namespace.
    pub fn key(&self) -> String {
        match self.namespace.as_str() {
            "" => self.name.clone(),
            namespace => format!("{namespace}/{}", self.name),
        }
    }

    pub fn annotation(&self, key: &str) -> &str {
        self.annotations.get(key).map_or("", String::as_str)
    }
}

pub trait Object {
    fn metadata(&self) -> &Metadata;
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Resource<Spec, Status> {
    pub metadata: Metadata,
    pub spec: Spec,
    pub status: Status,
}

impl<Spec, Status> Object for Resource<Spec, Status> {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }
}

pub type Node = Resource<NodeSpec, NodeStatus>;
pub type Pod = Resource<PodSpec, PodStatus>;
pub type DaemonSet = Resource<Skipped, DaemonSetStatus>;

#[derive(Debug, Clone, Default, Deserialize)]
pub struct Skipped {}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct NodeSpec {
    pub unschedulable: bool,
    pub taints: Vec<Taint>,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Taint {
    pub key: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct NodeStatus {
    pub conditions: Vec<Condition>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub message: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    pub node_name: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DaemonSetStatus {
    pub desired_number_scheduled: i64,
    pub updated_number_scheduled: i64,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct PodStatus {
    pub phase: Option<String>,
}

/// Whether outside text is an object's name, and so safe in a path or a selector.
pub fn is_name(text: &str) -> bool {
    let edge = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.len() <= 253
        && text.starts_with(edge)
        && text.chars().all(|c| edge(c) || c == '-' || c == '.')
}

#[cfg(test)]
mod tests {
    use super::is_name;

    #[test]
    fn text_that_would_change_a_path_or_selector_is_no_name() {
        assert!(is_name("installer-20-master-0.example.com"));
        for text in ["", "..", "a/log", "a?watch=1", "a,b=c", "a%2f", "A", &"a".repeat(254)] {
            assert!(!is_name(text), "{text}");
        }
    }
}
