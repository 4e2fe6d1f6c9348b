//! The journal and the network daemons' logs.

use super::Context;
use crate::model::observation::{Reading, Source};
use crate::model::stamp::Stamp;
use crate::model::timeline::Record;

pub struct Batch {
    /// For `Source::Journal` (as `State::Units`) and `Source::PodLogs`.
    pub readings: Vec<(Source, Reading)>,
    /// The same log line always gives the same `Record::key`, so reading twice counts once.
    pub records: Vec<Record>,
}

pub struct Logs {}

impl Logs {
    pub fn new(_context: &Context, _since: Stamp) -> Self {
        Self {}
    }

    /// What was logged since the last call. Blocks, for at most 6 s.
    pub fn read(&mut self) -> Batch {
        Batch { readings: Vec::new(), records: Vec::new() }
    }
}
