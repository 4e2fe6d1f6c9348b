//! What a journal, a container runtime or a logger puts at the start of a line.

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

const MONTHS: [&str; 12] =
    ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Header<'a> {
    pub stamp: &'a str,
    /// The machine and the program, in a journal.
    pub host: &'a str,
    pub program: &'a str,
    pub body: &'a str,
    /// The runtime split a long line, and the next one goes on with it.
    pub partial: bool,
}

/// A time, and whether the log left its year to be guessed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    pub time: Timestamp,
    pub yearless: bool,
}

/// Whether `bytes` start like `shape`, in which `0` is any digit.
fn has_shape(bytes: &[u8], shape: &[u8]) -> bool {
    let fits =
        |(byte, wanted): (&u8, &u8)| byte == wanted || (*wanted == b'0' && byte.is_ascii_digit());
    bytes.len() >= shape.len() && bytes.iter().zip(shape).all(fits)
}

fn word(text: &str) -> (&str, &str) {
    match memchr::memchr(b' ', text.as_bytes()) {
        Some(at) => (&text[..at], &text[at + 1..]),
        None => (text, ""),
    }
}

/// `None` for a line that does not start with a time, such as the rest of a wrapped one.
pub fn split(line: &str) -> Option<Header<'_>> {
    // `oc logs --prefix`
    let line = if line.starts_with("[pod/") { word(line).1 } else { line };
    let bytes = line.as_bytes();
    let colon = memchr::memchr(b':', &bytes[..bytes.len().min(32)])?;
    let hour = colon.checked_sub(2).filter(|&hour| has_shape(&bytes[hour..], b"00:00:00"))?;
    let (clock, rest) = word(&line[hour..]);
    let (date, stamp) = (&bytes[..hour], &line[..hour + clock.len()]);
    let own = Header { stamp, body: line, ..Header::default() };

    let is_klog = date.len() == 6 && b"IWEF".contains(&date[0]) && has_shape(&date[1..], b"0000 ");
    let is_iso = date.len() == 11 && has_shape(date, b"0000-00-00");
    if is_klog || date.starts_with(b"time=\"") || (is_iso && clock.contains('|')) {
        return Some(own);
    }
    if is_iso && let Some(stream) = rest.get(..8).filter(|it| it.starts_with("std")) {
        let body = rest.get(9..).unwrap_or_default();
        return Some(Header { body, partial: stream.ends_with('P'), ..own });
    }
    let (host, after) = word(rest);
    let is_zone = (3..=4).contains(&host.len()) && host.bytes().all(|it| it.is_ascii_uppercase());
    let (host, after) =
        if is_zone && !word(after).0.ends_with(':') { word(after) } else { (host, after) };
    let (tag, body) = word(after);
    let is_host = host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
    let is_syslog =
        date.len() == 7 && MONTHS.iter().any(|month| date.starts_with(month.as_bytes()));
    // In another language the date is not understood, but the rest of the line is.
    if is_host && !host.is_empty() && tag.ends_with(if is_iso || is_syslog { ":" } else { "]:" }) {
        let program = &tag[..memchr::memchr2(b'[', b':', tag.as_bytes())?];
        return Some(Header { host, program, body, ..own });
    }
    // A certificate's dates, where a wrapped line happens to start with one.
    let in_sentence = is_iso && (rest.is_empty() || host == "is");
    ((is_iso || is_syslog) && !in_sentence).then_some(Header { body: rest, ..own })
}

impl Moment {
    pub fn exact(text: &str) -> Option<Self> {
        Some(Self { time: text.parse().ok()?, yearless: false })
    }

    /// A time without a zone is taken as UTC, and one without a year as the last such before `now`.
    pub fn parse(stamp: &str, now: Timestamp) -> Option<Self> {
        let stamp = stamp.trim_start_matches("time=").trim_matches('"').split('|').next()?;
        if let Some(at) =
            (0..5).find(|&at| has_shape(stamp.as_bytes().get(at..).unwrap_or(b""), b"0000-"))
        {
            let stamp = stamp.get(at..)?;
            let in_utc = || Offset::UTC.to_timestamp(stamp.parse::<DateTime>().ok()?).ok();
            return Self::exact(stamp).or_else(|| Some(Self { time: in_utc()?, yearless: false }));
        }
        let (date, clock) = stamp.rsplit_once(' ')?;
        let (month, day) = match date.split_once(' ') {
            Some((name, day)) => (MONTHS.iter().position(|month| *month == name)? + 1, day.trim()),
            None => (date.get(1..3)?.parse().ok()?, date.get(3..)?),
        };
        let (month, day, clock) =
            (i8::try_from(month).ok()?, day.parse().ok()?, clock.parse().ok()?);
        latest(month, day, clock, now, SignedDuration::from_hours(24))
            .map(|time| Self { time, yearless: true })
    }

    /// Guesses the year again, now that `known` is a time from the same input.
    pub fn near(self, known: Option<Timestamp>) -> Timestamp {
        let civil = Offset::UTC.to_datetime(self.time);
        let half_a_year = SignedDuration::from_hours(183 * 24);
        let again = |known| latest(civil.month(), civil.day(), civil.time(), known, half_a_year);
        known.filter(|_| self.yearless).and_then(again).unwrap_or(self.time)
    }
}

fn latest(
    month: i8,
    day: i8,
    clock: Time,
    known: Timestamp,
    slack: SignedDuration,
) -> Option<Timestamp> {
    let limit = known.checked_add(slack).ok()?;
    let year = TimeZone::UTC.to_datetime(limit).year();
    let dates = (year - 4..=year).rev().filter_map(|year| Date::new(year, month, day).ok());
    let mut times = dates.filter_map(|date| Offset::UTC.to_timestamp(date.to_datetime(clock)).ok());
    times.find(|time| *time <= limit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_gives_its_time_host_and_program() {
        let now = "2026-06-01T00:00:00Z".parse().unwrap();
        for (line, host, program) in [
            ("Mar  2 05:33:21 n1 kubelet[7]: x", "n1", "kubelet"),
            ("Mar 02 05:33:21.000000 n1.example.com crio[7]: x", "n1.example.com", "crio"),
            ("2026-03-02T07:33:21+0200 n1 kubelet[7]: x", "n1", "kubelet"),
            ("Mon 2026-03-02 05:33:21 UTC n1 kubelet[7]: x", "n1", "kubelet"),
            ("2026-03-02T05:33:21.000000000+00:00 stderr F x", "", ""),
            ("2026-03-02T05:33:21Z [error] failed: x", "", ""),
            ("2026-03-02T05:33:21.000Z|00012|reconnect|WARN|x", "", ""),
            ("E0302 05:33:21.000000    7 a.go:1] x", "", ""),
            ("time=\"2026-03-02 05:33:21.000Z\" level=error msg=x", "", ""),
        ] {
            let header = split(line).unwrap();
            assert_eq!((header.host, header.program), (host, program), "{line}");
            let time = Moment::parse(header.stamp, now).unwrap().time;
            assert_eq!(time.to_string(), "2026-03-02T05:33:21Z", "{line}");
        }
    }

    #[test]
    fn a_time_inside_a_wrapped_message_starts_nothing() {
        for line in
            ["2026-03-18T00:37:26Z is after 2024", "failed: time=\"2026-03-18T00:37:26Z\" x"]
        {
            assert_eq!(split(line), None);
        }
    }

    #[test]
    fn a_missing_year_is_the_nearest_to_a_known_time() {
        let moment =
            Moment::parse("Dec 31 23:59:59", "2026-06-01T00:00:00Z".parse().unwrap()).unwrap();
        assert_eq!(moment.near(None).to_string(), "2025-12-31T23:59:59Z");
        let known = "2021-01-01T00:00:05Z".parse().ok();
        assert_eq!(moment.near(known).to_string(), "2020-12-31T23:59:59Z");
    }
}
