//! A short gap around a restart is expected; a long one or a crash loop is not.

use podsonde_lab::{Node, Process, Report, Service};
use serde_json::Value;

use super::{agent_report, assert_says, check_while};

fn watched_node(grace: &str) -> (Node, Process) {
    let node = Node::openshift();
    let agent = node.start_agent(&["--grace", grace]);
    agent_report(&node, "a first report", Report::is_healthy);
    (node, agent)
}

fn gaps(report: &Report) -> Vec<&Value> {
    let findings = report.json["findings"].as_array().into_iter().flatten();
    findings.filter(|finding| finding["cause"] == "cni-config-missing").collect()
}

#[test]
fn a_rollouts_gap_is_expected_measured_and_leaves_the_node_healthy() {
    let (node, _agent) = watched_node("2m");
    node.stop(Service::Multus);
    let during = agent_report(&node, "the gap", |report| report.has("cni-config-missing"));
    during.assert_healthy();
    node.wait_for_metric(&["podsonde_finding", "cni-config-missing", "info"]);
    node.start(Service::Multus);
    let after = agent_report(&node, "the gap's end", |report| !report.has("cni-config-missing"));
    let [gap] = gaps(&after)[..] else { panic!("{after}") };
    assert_eq!(
        (&gap["expected"], &gap["id"]),
        (&true.into(), &during.finding("cni-config-missing")["id"])
    );
    assert_says(&gap["expected_reason"], &["multus-daemon restarted at", "the gap lasted"]);
    after.assert_healthy();
}

#[test]
fn with_no_agent_a_rollout_that_leaves_its_sockets_behind_is_expected_and_a_crash_is_not() {
    let node = Node::openshift();
    node.kill(Service::Ovn);
    node.kill(Service::Multus);
    assert_eq!(node.check(&["--grace=30s"]).verdict(), "failing");
    node.remove(podsonde_lab::OVN_CONFIG);
    node.remove(podsonde_lab::MULTUS_CONFIG);
    let report = node.check(&["--grace=30s"]);
    report.assert_healthy();
    assert_says(
        &report.finding("cni-config-missing")["expected_reason"],
        &["stopped for a restart"],
    );
}

#[test]
fn the_replacement_of_the_nodes_own_api_server_is_expected() {
    let node = Node::plain();
    node.load_balancer().stop();
    assert_eq!(node.check(&["--grace=30s"]).verdict(), "failing");
    node.write("/etc/kubernetes/manifests/kube-apiserver-pod.yaml", "{}");
    let report = node.check(&["--grace=30s"]);
    report.assert_healthy();
    assert_says(&report.finding("api-unreachable")["expected_reason"], &["API server"]);
}

#[test]
fn a_gap_past_the_grace_is_a_fault_even_if_the_agent_restarts() {
    let (node, agent) = watched_node("2m");
    node.stop(Service::Multus);
    let first = agent_report(&node, "the gap", |report| report.has("cni-config-missing"));
    agent.stop();
    node.remove("/var/lib/podsonde/report.json");
    let _agent = node.start_agent(&["--grace", "3s"]);
    let late = agent_report(&node, "a fault", |report| report.verdict() == "failing");
    assert_eq!(
        late.finding("cni-config-missing")["since"],
        first.finding("cni-config-missing")["since"]
    );
}

#[test]
fn a_daemon_that_keeps_restarting_is_a_fault() {
    let (node, _agent) = watched_node("2m");
    for round in 1..=4 {
        node.stop(Service::Multus);
        let report = agent_report(&node, "the gap", |report| {
            gaps(report).len() == round && report.has("cni-config-missing")
        });
        let finding = report.finding("cni-config-missing");
        assert_eq!(finding["expected"], round < 4, "{report}");
        if round == 4 {
            assert_says(&finding["evidence"], &["multus-daemon keeps restarting"]);
        }
        node.start(Service::Multus);
        agent_report(&node, "the gap's end", |report| !report.has("cni-config-missing"));
    }
}

#[test]
fn a_restart_does_not_excuse_what_it_cannot_produce() {
    let node = Node::openshift();
    node.restart(Service::Multus);
    super::make_resolver_stale(&node);
    let report = check_while(&node, &["--grace=1m"], || node.carrier("eth0", false));
    assert!(report.findings().all(|finding| finding["expected"] == false), "{report}");
    assert_eq!(report.causes(), ["bond-degraded", "stale-resolver"]);
}

#[test]
fn a_machine_config_update_makes_a_missing_config_expected() {
    let node = Node::plain();
    node.add_pod("a").assert_success();
    node.remove(podsonde_lab::BRIDGE_CONFIG);
    assert_eq!(node.check(&["--grace=30s"]).verdict(), "failing");
    node.write("/etc/machine-config-daemon/currentconfig", "{}");
    let report = node.check(&["--grace=30s"]);
    report.assert_healthy();
    assert_says(
        &report.finding("cni-config-missing")["expected_reason"],
        &["machine-config update"],
    );
}
