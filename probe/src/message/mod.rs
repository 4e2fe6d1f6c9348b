//! Peels an error's layers and classifies the innermost one.

use crate::model::cause::{Cause, Scope};
use crate::model::pod::PodRef;

/// How a lookup or a connection failed, which decides what could have produced it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Manner {
    /// A nameserver answered that there is no such name.
    NoSuchName,
    TimedOut,
    NoRoute,
    Refused,
    /// A certificate or token is outside its validity.
    Expired,
    Other,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Parsed {
    /// What the innermost error says, such as `api-dns-failure` inside `error waiting for pod`.
    pub cause: Cause,
    pub scope: Scope,
    pub manner: Manner,
    pub pod: PodRef,
    pub sandbox_id: Option<String>,
    pub innermost: String,
    /// The error passed through Multus.
    pub via_multus: bool,
    /// The error is that of a network that the pod asked for, not of the default one.
    pub in_attachment: bool,
}

pub fn parse(text: &str) -> Parsed {
    Parsed {
        cause: Cause::Unknown,
        scope: Scope::Unknown,
        manner: Manner::Other,
        pod: PodRef::default(),
        sandbox_id: None,
        innermost: text.to_owned(),
        via_multus: false,
        in_attachment: false,
    }
}
