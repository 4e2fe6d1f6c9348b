//! `check --save` and `check --from`.

use podsonde_lab::{Node, Reply, Report, Service, data};
use serde_json::json;

use super::{check_while, make_resolver_stale};

#[test]
fn a_saved_timeline_replays_anywhere_to_the_same_report() {
    let node = Node::openshift();
    make_resolver_stale(&node);
    node.carrier("eth1", false);
    node.reply_next(Service::Multus, Reply::PodNotFound);
    let live = check_while(&node, &["--save=/run/saved.json"], || drop(node.add_pod("shop/cart")));
    assert_eq!(live.failure("cart")["root_cause"], "stale-resolver");

    let laptop = Node::named("laptop");
    laptop.write(
        "/run/ticket.json",
        format!("\u{feff}{}", node.read("/run/saved.json").replace('\n', "\r\n")),
    );
    let replayed =
        Report::from(laptop.run_as_nobody(&["check", "--from=/run/ticket.json", "-ojson"]));
    assert_eq!((replayed.code, replayed.json), (live.code, live.json));
}

/// The file is frozen: every later release must read it to the same causes.
#[test]
fn a_version_1_timeline_opens() {
    let report = Node::bare().check(&["--from", data("node/timeline-v1.json").to_str().unwrap()]);
    assert_eq!(report.causes(), ["bond-degraded", "stale-resolver"]);
    assert_eq!(
        report.failure("cart")["chain"],
        json!(["pod-not-found", "api-dns-failure", "stale-resolver"])
    );
}

#[test]
fn a_newer_damaged_or_other_file_is_refused_by_name() {
    let node = Node::bare();
    for (contents, reason) in [
        (r#"{"format": "podsonde-timeline", "version": 2, "anything": []}"#, "version 2 Timeline"),
        (r#"{"format": "podsonde-timeline", "version": 1, "now"#, "damaged at line 1"),
        (r#"{"schema": 1, "verdict": "healthy"}"#, "not a Timeline"),
    ] {
        node.write("/run/ticket.json", contents);
        let output = node.run(&["check", "--from=/run/ticket.json"]);
        assert!(
            output.code == 2
                && output.stderr.contains("/run/ticket.json")
                && output.stderr.contains(reason),
            "{output}"
        );
    }
}
