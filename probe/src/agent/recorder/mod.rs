//! Keeps the agent's history, and delivers it to the collector. No method blocks on disk or network.

use std::path::Path;

use crate::model::observation::Reading;
use crate::model::outcome::Outcome;
use crate::model::report::Report;
use crate::model::timeline::Record;

pub struct Options {}

pub struct Recorder {}

impl Recorder {
    /// Needs a tokio runtime. Also gives what earlier runs stored. A store that cannot be used is
    /// no error: `health` says so. Errors are wrong options, and a store from a later release.
    pub fn start(
        _node: &str,
        _state_dir: &Path,
        _options: Options,
    ) -> anyhow::Result<(Self, Stored)> {
        Ok((Self {}, Stored::default()))
    }

    /// Stores a Timeline record, replacing the one with its key.
    pub fn record(&self, _record: Record) {}
    /// Stores an outcome and queues it for the collector, replacing the one with its key.
    pub fn conclude(&self, _outcome: Outcome) {}
    /// Sets the current state. The collector hears at once if the diagnosis changed.
    pub fn publish(&self, _report: Report) {}

    /// The reading of `Source::History`.
    pub fn health(&self) -> Reading {
        Ok(crate::model::observation::State::Working(None))
    }

    pub fn records_dropped(&self) -> u64 {
        0
    }

    /// Commits what is pending.
    pub async fn shutdown(self) {}
}

/// The last day of history, or as much of its newest part as is safe to hold in memory.
#[derive(Default)]
pub struct Stored {
    pub records: Vec<Record>,
    pub outcomes: Vec<Outcome>,
}
