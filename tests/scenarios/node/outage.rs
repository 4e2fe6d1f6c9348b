//! The api-int outage from end to end, and the faults that must not be taken for it.

use podsonde_lab::{API_ADDRESS, NODE_ADDRESS, Node, Reply, Service, UPSTREAM_DNS, wait_for};
use serde_json::json;

use super::{assert_says, check_while, make_resolver_stale};

fn fail_with_pod_not_found(node: &Node, pod: &str) {
    node.reply_next(Service::Multus, Reply::PodNotFound);
    assert_eq!(node.add_pod(pod).code, 1);
}

#[test]
fn a_healthy_node_that_adds_pods_is_healthy() {
    let node = Node::openshift();
    let report = check_while(&node, &[], || {
        for pod in ["a", "b", "c"] {
            node.add_pod(pod).assert_success();
        }
    });
    report.assert_healthy();
    assert_eq!((report.findings().count(), report.failures().len()), (0, 0), "{report}");
    assert_eq!(report.json["node"], "worker-2");
    for source in ["links", "ovs", "dns", "api", "cni_config", "credentials", "trace"] {
        assert_eq!(report.source(source)["state"], "ok", "{source}");
    }
    assert!(node.run(&["check"]).stdout.ends_with("\nRESULT: healthy\n"));
}

#[test]
fn nxdomain_for_everyone_is_the_root_cause_in_check_metrics_and_status() {
    let node = Node::openshift();
    let (_collector, _agent) = (node.start_collector(&[]), node.start_reporting_agent(&[]));
    node.wait_for_metric(&["podsonde_source_up", "trace", " 1"]);
    let report = check_while(&node, &[], || {
        node.publish_api_name(false);
        fail_with_pod_not_found(&node, "shop/cart");
    });

    let failure = report.failure("cart");
    assert_eq!(
        (report.code, &failure["namespace"], &failure["basis"]),
        (1, &json!("shop"), &json!("at-the-time"))
    );
    assert_eq!(failure["chain"], json!(["pod-not-found", "api-dns-failure"]));
    assert_eq!(report.causes(), ["api-dns-failure"]);
    node.wait_for_metric(&[
        "podsonde_sandbox_failures_total",
        "\"pod-not-found\"",
        "root_cause=\"api-dns-failure\"",
        " 1",
    ]);
    node.wait_for_metric(&["podsonde_api_dns_up", "multus-daemon", " 0"]);
    let seen = wait_for("the failure in status", || {
        let status = node.ask_collector(&["status", "-o", "json"]).json();
        let failure = &status["nodes"][0]["failures"][0];
        if failure["root_cause"] == "api-dns-failure" { Ok(failure.clone()) } else { Err(status) }
    });
    assert_eq!(
        (&seen["pod"], &seen["cause"], &seen["count"]),
        (&json!("cart"), &json!("pod-not-found"), &json!(1))
    );
}

#[test]
fn an_old_copy_of_resolv_conf_is_a_stale_resolver_with_both_answers() {
    let node = Node::openshift();
    make_resolver_stale(&node);
    let report = check_while(&node, &[], || fail_with_pod_not_found(&node, "x"));

    assert_eq!(
        report.failure("x")["chain"],
        json!(["pod-not-found", "api-dns-failure", "stale-resolver"])
    );
    assert_eq!(report.causes(), ["stale-resolver"]);
    let finding = report.finding("stale-resolver");
    assert_eq!(finding["subject"], "multus-daemon");
    assert_says(
        &finding["evidence"],
        &[&format!("{UPSTREAM_DNS}: NXDOMAIN"), &format!("{NODE_ADDRESS}: {API_ADDRESS} in ")],
    );
    assert_eq!(
        node.sh(finding["confirm"].as_str().unwrap()).trim(),
        format!("nameserver {UPSTREAM_DNS}")
    );
    node.recreate_pod(Service::Multus);
    node.wait_until_healthy();
}

#[test]
fn the_same_error_with_healthy_dns_is_not_blamed_on_dns() {
    let node = Node::openshift();
    let report = check_while(&node, &[], || fail_with_pod_not_found(&node, "x"));
    assert_eq!(report.failure("x")["chain"], json!(["pod-not-found"]));
    assert_eq!((report.verdict(), report.causes()), ("degraded", vec!["pod-not-found"]));
}

#[test]
fn a_pod_that_gets_its_sandbox_on_the_next_try_leaves_the_node_healthy() {
    let node = Node::openshift();
    let report = check_while(&node, &[], || {
        fail_with_pod_not_found(&node, "x");
        node.add_pod("x").assert_success();
    });
    report.assert_healthy();
    assert_eq!(report.failure("x")["recovered"], true);
}

#[test]
fn a_degraded_bond_is_not_blamed_for_nxdomain() {
    let node = Node::openshift();
    node.carrier("eth1", false);
    node.publish_api_name(false);
    let report = check_while(&node, &[], || fail_with_pod_not_found(&node, "x"));
    assert_eq!(report.causes(), ["api-dns-failure", "bond-degraded"]);
    assert_eq!(report.failure("x")["root_cause"], "api-dns-failure");
}

#[test]
fn a_dead_bond_explains_the_frozen_cache_through_the_api_path() {
    let node = Node::openshift();
    node.carrier("eth0", false);
    node.carrier("eth1", false);
    let report = check_while(&node, &[], || fail_with_pod_not_found(&node, "x"));
    assert_eq!(
        report.failure("x")["chain"],
        json!(["pod-not-found", "api-unreachable", "bond-down"])
    );
    assert_eq!(report.finding("api-unreachable")["caused_by"], report.finding("bond-down")["id"]);
}

#[test]
fn a_dead_daemon_is_one_failure_with_its_pod_and_errno() {
    let node = Node::openshift();
    node.kill(Service::Multus);
    let report = check_while(&node, &["--grace=5m"], || assert_eq!(node.add_pod("x").code, 1));
    let [failure] = report.failures() else { panic!("{report}") };
    assert_eq!(
        (&failure["pod"], &failure["count"], &failure["expected"]),
        (&json!("x"), &json!(1), &json!(false))
    );
    assert_eq!(failure["chain"], json!(["cni-daemon-down"]));
    assert_says(&failure["message"], &["multus.sock: ECONNREFUSED x60"]);
    assert_eq!(report.verdict(), "failing");
}

#[test]
fn a_workloads_own_mistake_does_not_change_the_verdict() {
    let node = Node::openshift();
    node.reply_always(Service::Multus, Reply::recording("nad-missing"));
    let report = check_while(&node, &[], || assert_eq!(node.add_pod("no-such-host").code, 1));
    report.assert_healthy();
    assert_eq!(report.failure("no-such-host")["root_cause"], "network-attachment-missing");
}
