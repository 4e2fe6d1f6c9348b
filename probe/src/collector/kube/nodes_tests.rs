use serde_json::{Value, json};

use super::*;

fn minute(minutes: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + 60 * minutes).unwrap()
}

fn put(nodes: &mut Nodes, mut node: Value, at: i64) {
    node["metadata"]["name"] = json!("a");
    nodes.node_changed(Change::Put(serde_json::from_value(node).unwrap()), minute(at));
    nodes.node_changed(Change::Listed(["a".to_owned()].into()), minute(at));
}

fn facts(nodes: &mut Nodes, at: i64) -> NodeFacts {
    nodes.snapshot = None;
    nodes.facts(minute(at)).unwrap()["a"].clone()
}

fn machine_config(pairs: &[(&str, &str)]) -> Value {
    let pairs = pairs.iter().map(|(key, value)| (format!("{MACHINE_CONFIG}/{key}"), json!(value)));
    json!({ "metadata": { "annotations": pairs.collect::<serde_json::Map<_, _>>() } })
}

fn roll(nodes: &mut Nodes, namespace: &str, updated: i64, at: i64) {
    let set = json!({
        "metadata": { "namespace": namespace, "name": "multus", "generation": 2 },
        "status": { "desiredNumberScheduled": 3, "updatedNumberScheduled": updated },
    });
    nodes.daemon_set_changed(Change::Put(serde_json::from_value(set).unwrap()), minute(at));
}

#[test]
fn each_sign_of_planned_work_gives_its_phase() {
    let shutdown = json!([{ "type": "Ready", "message": "node is shutting down" }]);
    for (node, phase) in [
        (machine_config(&[("currentConfig", "a"), ("desiredConfig", "a")]), None),
        (machine_config(&[("currentConfig", "a"), ("desiredConfig", "b")]), Some(Phase::Update)),
        (machine_config(&[("desiredConfig", "b"), ("state", "Degraded")]), None),
        (machine_config(&[("post-config-action", "Rebooting")]), Some(Phase::Reboot)),
        (json!({ "status": { "conditions": shutdown } }), Some(Phase::Shutdown)),
        (json!({ "spec": { "taints": [{ "key": REMOVAL_TAINTS[0] }] } }), Some(Phase::Removal)),
        (json!({ "spec": { "taints": [{ "key": "node.kubernetes.io/unreachable" }] } }), None),
        (json!({ "spec": { "unschedulable": true } }), Some(Phase::Cordon)),
    ] {
        assert_eq!(Phase::of(&serde_json::from_value(node.clone()).unwrap()), phase, "{node}");
    }
}

#[test]
fn a_cordon_excuses_silence_and_no_fault() {
    let mut nodes = Nodes::default();
    put(&mut nodes, json!({}), 0);
    put(&mut nodes, json!({ "spec": { "unschedulable": true } }), 5);
    let cordoned = facts(&mut nodes, 6);
    assert!(cordoned.disruption.is_some());
    assert_eq!((cordoned.since, cordoned.rollout), (Some(minute(5)), None));
}

#[test]
fn an_update_that_stands_still_stops_excusing_until_it_moves_on() {
    let mut nodes = Nodes::default();
    put(&mut nodes, machine_config(&[("state", "Working")]), 0);
    put(&mut nodes, machine_config(&[("state", "Working")]), 20);
    assert!(facts(&mut nodes, 29).rollout.is_some());
    assert_eq!(facts(&mut nodes, 31), NodeFacts::default());
    put(&mut nodes, machine_config(&[("post-config-action", "Rebooting")]), 90);
    assert!(facts(&mut nodes, 91).disruption.is_some());
}

#[test]
fn a_network_rollout_excuses_faults_while_it_moves_and_never_silence() {
    let mut nodes = Nodes::default();
    put(&mut nodes, json!({}), 0);
    roll(&mut nodes, "openshift-multus", 3, 0);
    assert_eq!(facts(&mut nodes, 0), NodeFacts::default());
    roll(&mut nodes, "openshift-multus", 1, 1);
    let reason = Some("openshift-multus/multus is rolling out".into());
    assert_eq!(facts(&mut nodes, 2), NodeFacts { rollout: reason, ..NodeFacts::default() });
    roll(&mut nodes, "openshift-multus", 1, 30);
    assert_eq!(facts(&mut nodes, 32).rollout, None);
    roll(&mut nodes, "openshift-multus", 2, 40);
    roll(&mut nodes, "openshift-multus", 3, 41);
    assert!(facts(&mut nodes, 42).rollout.is_some());
    assert_eq!(facts(&mut nodes, 44).rollout, None);
}

#[test]
fn a_tenants_daemon_set_excuses_nothing() {
    let mut nodes = Nodes::default();
    put(&mut nodes, json!({}), 0);
    roll(&mut nodes, "tenant", 1, 0);
    assert_eq!(facts(&mut nodes, 1), NodeFacts::default());
}

#[test]
fn a_windows_node_is_not_expected_to_have_an_agent() {
    let mut nodes = Nodes::default();
    put(&mut nodes, json!({ "metadata": { "labels": { "kubernetes.io/os": "windows" } } }), 0);
    assert!(nodes.facts(minute(0)).unwrap().is_empty());
}
