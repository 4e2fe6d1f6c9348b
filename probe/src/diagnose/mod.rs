//! From a Timeline to a Report. No I/O and no clock: the same input gives the same report.

pub mod fault;
pub mod node;
pub mod rules;

use jiff::SignedDuration;

use crate::model::outcome::Attempt;
use crate::model::report::Report;
use crate::model::stamp::Stamp;
use crate::model::timeline::Timeline;

#[derive(Debug, Clone, Copy)]
pub struct Settings {
    /// How long after a disruption a fault that it can produce is expected.
    pub grace: SignedDuration,
    /// How far back failures and ended findings are reported.
    pub since: SignedDuration,
}

pub struct Diagnosis {
    pub report: Report,
    pub attempts: Vec<Attempt>,
}

pub fn diagnose(timeline: &Timeline, now: Stamp, _settings: Settings) -> Diagnosis {
    let report = Report {
        schema: crate::model::report::SCHEMA,
        node: timeline.node.clone().unwrap_or_default(),
        time: now.wall,
        verdict: crate::model::report::Verdict::Unknown,
        findings: Vec::new(),
        failures: Vec::new(),
        sources: Vec::new(),
        uplinks: Vec::new(),
        dns: Vec::new(),
        traits: Default::default(),
    };
    Diagnosis { report, attempts: Vec::new() }
}
