//! One execution of a CNI plugin, from exec to exit.

use serde::{Deserialize, Serialize};

use super::pod::PodRef;
use super::stamp::Stamp;
use crate::redact::Redacted;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Verb {
    Add,
    Del,
    Check,
    Status,
    Gc,
    Version,
    #[serde(other)]
    Other,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CallResult {
    Ok,
    /// Includes the failures that exit 0.
    Failed,
    Running,
    Unknown,
}

/// Connections to one socket that went the same way.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exchange {
    pub path: String,
    pub request: Option<String>,
    pub status: Option<u16>,
    /// Why `connect` failed, by name: `ECONNREFUSED`.
    pub errno: Option<String>,
    pub count: u32,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CniCall {
    pub id: String,
    pub started: Stamp,
    pub duration_ms: u64,
    pub verb: Verb,
    pub plugin: String,
    pub pod: PodRef,
    pub container_id: Option<String>,
    pub result: CallResult,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub message: Option<Redacted>,
    pub truncated: bool,
    pub sockets: Vec<Exchange>,
    pub delegates: Vec<CniCall>,
}
