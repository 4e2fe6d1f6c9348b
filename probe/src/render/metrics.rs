//! The agent's metrics.

use crate::model::call::CniCall;
use crate::model::report::{Failure, Report};

#[derive(Default)]
pub struct Metrics {}

impl Metrics {
    pub fn set_report(&self, _report: &Report) {}
    /// Once per finished call.
    pub fn count_call(&self, _call: &CniCall) {}
    /// `attempts` new attempts, expected or not, once their root cause is settled.
    pub fn count_failure(&self, _failure: &Failure, _attempts: u64) {}
    pub fn set_trace_events_lost(&self, _total: u64) {}
    pub fn set_records_dropped(&self, _total: u64) {}
}
