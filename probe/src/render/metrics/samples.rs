//! Small reports for the tests of the machine-readable forms.

use serde_json::{from_value, json};

use crate::model::cause::Cause;
use crate::model::report::{Failure, Finding, Report};

const TIME: &str = "2026-01-02T15:04:05Z";

pub fn finding(cause: Cause, subject: &str) -> Finding {
    from_value(json!({
        "id": subject, "cause": cause, "severity": "critical", "scope": "node", "expected": false,
        "since": TIME, "subject": subject, "summary": subject, "confirm": "", "fix": "",
        "evidence": [],
    }))
    .unwrap()
}

pub fn failure(cause: Cause, root_cause: Cause, message: &str) -> Failure {
    from_value(json!({
        "node": "worker-2", "namespace": "shop", "pod": "cart-1", "count": 7, "cause": cause,
        "root_cause": root_cause, "chain": [cause, root_cause], "basis": "at-the-time",
        "scope": "node", "expected": false, "message": message, "recovered": false, "evidence": [],
    }))
    .unwrap()
}

pub fn report(findings: Vec<Finding>) -> Report {
    let nic = |name, up| json!({ "name": name, "kind": "nic", "up": up, "children": [] });
    let members = [nic("eno1", true), nic("eno2", false)];
    let bond = json!({ "name": "ovs-bond", "kind": "ovs-bond", "up": true, "children": members });
    let view = |view, up| json!({ "view": view, "name": "api", "resolves": up, "answers": [] });
    let source = |name, state| json!({ "name": name, "state": state });
    from_value(json!({
        "schema": 1, "node": "worker-2", "time": TIME, "verdict": "failing", "findings": findings,
        "failures": [], "traits": {},
        "sources": [source("links", "ok"), source("ovs", "absent"), source("trace", "failed")],
        "uplinks": [{ "name": "br-ex", "kind": "ovs-bridge", "up": true, "children": [bond] }],
        "dns": [view("host", true), view("multus-daemon", false)],
    }))
    .unwrap()
}
