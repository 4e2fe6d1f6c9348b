//! Pieces that every text form shares.

use jiff::{SignedDuration, Timestamp};

use crate::model::cause::Cause;
use crate::model::pod::PodRef;

/// Makes a whole page safe for a terminal: outside text can neither move the cursor nor reorder.
pub fn printable(page: &str) -> String {
    let mut safe = String::with_capacity(page.len());
    for character in page.chars() {
        let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders || (character.is_control() && character != '\n') {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}

/// Keeps outside text on its line, so that it cannot pass for a line of the report.
pub fn inline(text: &str) -> String {
    printable(text).replace('\n', "\\n")
}

/// One word of a suggested command.
pub fn shell_word(text: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_./:=@,+%".contains(c);
    if !text.is_empty() && text.chars().all(plain) {
        text.to_owned()
    } else {
        format!("'{}'", inline(text).replace('\'', r"'\''"))
    }
}

pub fn span(duration: SignedDuration) -> String {
    match duration.as_secs().unsigned_abs() {
        seconds @ 0..120 => format!("{seconds} s"),
        seconds @ 120..7200 => format!("{} min", seconds / 60),
        seconds @ 7200..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86400),
    }
}

/// UTC, with the date only where it is not that of `now`.
pub fn clock_time(time: Timestamp, now: Timestamp) -> String {
    let day = |time: Timestamp| time.as_second().div_euclid(86400);
    let format = if day(time) == day(now) { "%H:%M:%SZ" } else { "%Y-%m-%d %H:%M:%SZ" };
    time.strftime(format).to_string()
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn pod_name(pod: &PodRef) -> String {
    inline(&match (&pod.namespace, &pod.name) {
        (Some(namespace), Some(name)) => format!("{namespace}/{name}"),
        (None, Some(name)) => name.clone(),
        (_, None) => "(pod not named)".to_owned(),
    })
}

pub fn chain(causes: &[Cause]) -> String {
    causes.iter().map(|cause| cause.id()).collect::<Vec<_>>().join(" <- ")
}
