//! The one place that reads the clocks.

use std::sync::LazyLock;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use nix::time::{ClockId, clock_gettime};

use crate::model::stamp::{BootId, Stamp, Uptime};

static BOOT: LazyLock<Option<BootId>> = LazyLock::new(|| {
    let id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    id.parse().ok()
});

pub fn now() -> Stamp {
    let monotonic = clock_gettime(ClockId::CLOCK_MONOTONIC).ok();
    let wall = Timestamp::now();
    Stamp {
        wall: Timestamp::from_millisecond(wall.as_millisecond()).unwrap_or(wall),
        uptime: BOOT
            .zip(monotonic)
            .map(|(boot, elapsed)| Uptime { boot, ms: millis(elapsed.into()) }),
    }
}

/// The stamp of a moment in this boot, given by the monotonic clock.
pub fn at_uptime(uptime: Duration) -> Stamp {
    let now = now();
    let ahead = now.uptime.map_or(0, |now| millis(uptime).wrapping_sub(now.ms));
    now.shifted(SignedDuration::from_millis(ahead.cast_signed()))
}

fn millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}
