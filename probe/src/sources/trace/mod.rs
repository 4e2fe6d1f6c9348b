//! Traces CNI calls with eBPF.

use crate::model::call::CniCall;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Attach {
    Auto,
    Fentry,
    Tracepoint,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot trace")]
pub struct AttachError;

pub struct Tracer {}

impl Tracer {
    /// Needs a tokio runtime. Logs the line that says it is attached.
    pub fn attach(_mode: Attach) -> Result<Self, AttachError> {
        Err(AttachError)
    }

    /// `fentry` or `tracepoint`.
    pub fn mode(&self) -> &'static str {
        "tracepoint"
    }

    /// The next call that has finished or is slow, with its hops inside. Safe to cancel.
    pub async fn next(&mut self) -> CniCall {
        std::future::pending().await
    }

    pub fn events_lost(&self) -> u64 {
        0
    }

    /// Detaches, and gives the calls not yet taken, those still running included.
    pub fn finish(self) -> Vec<CniCall> {
        Vec::new()
    }
}
