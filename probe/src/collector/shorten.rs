//! Keeps the nodes' stored reports from crowding their history out of the store.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};

/// Room for a report's findings and a few failures, however many nodes there are.
const LEAST_BYTES: usize = 16 << 10;

/// One node's part of the half of the store that reports may take.
pub fn budget(store_bytes: i64, nodes: usize) -> usize {
    (usize::try_from(store_bytes).unwrap_or(usize::MAX) / 2 / nodes.max(1)).max(LEAST_BYTES)
}

/// Leaves out the least pressing failures, which the history has too. Fields that a later release
/// added stay as they are.
pub fn report(report: Box<RawValue>, budget: usize) -> Box<str> {
    let shorter = (report.get().len() > budget).then(|| with_fewer_failures(&report, budget));
    shorter.flatten().unwrap_or(report).into()
}

fn with_fewer_failures(report: &RawValue, budget: usize) -> Option<Box<RawValue>> {
    #[derive(Deserialize)]
    struct Standing {
        recovered: bool,
        expected: bool,
    }
    let mut fields: BTreeMap<String, &RawValue> = serde_json::from_str(report.get()).ok()?;
    let listed = fields.get("failures")?.get();
    let mut failures: Vec<&RawValue> = serde_json::from_str(listed).ok()?;
    // The agent lists the newest first, and the sort is stable.
    failures.sort_by_cached_key(|failure| {
        let standing = serde_json::from_str::<Standing>(failure.get());
        standing.map(|it| (it.recovered, it.expected)).unwrap_or_default()
    });
    let mut size = report.get().len() - listed.len() + "[]".len();
    failures.retain(|failure| {
        size += failure.get().len() + ",".len();
        size <= budget
    });
    let failures = to_raw_value(&failures).ok()?;
    fields.insert("failures".to_owned(), &failures);
    to_raw_value(&fields).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_long_report_keeps_its_other_fields_and_its_most_pressing_failures() {
        let failure = |n: usize| json!({ "n": n, "recovered": n < 900, "expected": false });
        let long = json!({ "later": 1, "failures": (0..1000).map(failure).collect::<Vec<_>>() });
        let short = report(to_raw_value(&long).unwrap(), 1000);
        assert!((950..=1000).contains(&short.len()), "{short}");
        let short: Value = serde_json::from_str(&short).unwrap();
        assert_eq!((&short["later"], &short["failures"][0]["n"]), (&json!(1), &json!(900)));
    }
}
