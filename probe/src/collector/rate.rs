//! A rate limit for each of many callers.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use http::StatusCode;

use super::locked;
use super::refusal::Refusal;

const MAX_CALLERS: usize = 32_768;

/// The generic cell rate algorithm: a caller is one instant, by which its requests are paid off.
pub struct Rate<K> {
    what: &'static str,
    per_second: u32,
    burst: u32,
    paid_off: Mutex<HashMap<K, Instant>>,
}

impl<K: Hash + Eq> Rate<K> {
    pub fn new(what: &'static str, per_second: u32, burst: u32) -> Self {
        Self { what, per_second, burst, paid_off: Mutex::default() }
    }

    pub fn take(&self, caller: K) -> Result<(), Refusal> {
        self.take_at(caller, Instant::now())
    }

    /// Gives back what one `take` took.
    pub fn refund(&self, caller: &K) {
        if let Some(paid_off) = locked(&self.paid_off).get_mut(caller) {
            *paid_off -= self.cost();
        }
    }

    fn take_at(&self, caller: K, now: Instant) -> Result<(), Refusal> {
        let mut callers = locked(&self.paid_off);
        if callers.len() >= MAX_CALLERS {
            callers.retain(|_, paid_off| *paid_off > now);
        }
        let room = callers.len() < MAX_CALLERS || callers.contains_key(&caller);
        let next = callers.get(&caller).map_or(now, |paid_off| now.max(*paid_off)) + self.cost();
        if !room || next > now + self.cost() * self.burst {
            let Self { what, per_second, burst, .. } = self;
            let reason =
                format!("too many {what}: the limit is {per_second} a second, {burst} in a burst");
            return Err(Refusal::new(StatusCode::TOO_MANY_REQUESTS, reason));
        }
        callers.insert(caller, next);
        Ok(())
    }

    fn cost(&self) -> Duration {
        Duration::from_secs(1) / self.per_second
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_caller_gets_its_burst_then_its_rate_and_slows_no_other() {
        let (rate, start) = (Rate::new("calls", 10, 30), Instant::now());
        let granted = |caller, at| (0..100).filter(|_| rate.take_at(caller, at).is_ok()).count();
        assert_eq!(granted("a", start), 30);
        assert_eq!(granted("b", start), 30);
        assert_eq!(granted("a", start + Duration::from_secs(1)), 10);
        assert_eq!(granted("a", start + Duration::from_secs(60)), 30);
    }
}
