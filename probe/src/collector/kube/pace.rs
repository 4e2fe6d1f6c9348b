//! A token bucket, which keeps the collector's load on the API server within stated rates.

use std::time::{Duration, Instant};

pub struct Pace {
    interval: Duration,
    /// How far ahead of the steady rate a burst may run.
    lead: Duration,
    due: Option<Instant>,
}

impl Pace {
    pub fn new(per_second: u32, burst: u32) -> Self {
        let interval = Duration::from_secs(1) / per_second;
        Self { interval, lead: interval * (burst - 1), due: None }
    }

    pub fn take(&mut self, now: Instant) -> bool {
        let due = self.due.map_or(now, |due| due.max(now));
        let allowed = due <= now + self.lead;
        if allowed {
            self.due = Some(due + self.interval);
        }
        allowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_gets_the_burst_and_then_the_rate() {
        let (mut pace, start) = (Pace::new(5, 20), Instant::now());
        let taken = (0..=10_000).filter(|&ms| pace.take(start + Duration::from_millis(ms)));
        assert_eq!(taken.count(), 20 + 5 * 10);
    }
}
