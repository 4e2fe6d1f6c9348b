//! The real agent's store, and what reaches the collector from it.

use super::*;

#[test]
fn the_only_collector_of_a_single_node_is_replaced_without_a_clash_or_a_loss() {
    let node = failing_node();
    let old = node.start_collector(&[]);
    let _agent = watching_agent(&node);
    node.add_pod("before");
    wait_for_failures(&node, &["before"]);

    // A new pod has a new emptyDir, and may start before the old one has gone.
    let new = node.start_collector(&["--data-dir", "/var/lib/next"]);
    new.wait_for_stderr("is in use; waiting");
    node.add_pod("during");
    old.stop().assert_success();
    node.add_pod("after");
    new.wait_for_stderr("listening on");
    wait_for_failures(&node, &["before", "during", "after"]);
    assert_metric(&node, r#"podsonde_cluster_silent_nodes{expected="false"} 0"#);
}

#[test]
fn a_full_disk_on_the_node_stops_neither_diagnosis_nor_delivery_and_history_returns_to_it() {
    let node = failing_node();
    mount_small_disk(&node, STATE_DIR);
    let _collector = node.start_collector(&[]);
    let agent = watching_agent(&node);
    // The agent's copy of itself must have given up, or it would free some room later.
    agent.wait_for_stderr("cannot keep a copy");
    fill_disk(&node, STATE_DIR);
    node.add_pod("while-full");
    wait_for_failures(&node, &["while-full"]);
    node.wait_for_metric(&["podsonde_source_up", "history", " 0"]);
    node.wait_for_metric(&["podsonde_sandbox_failures_total", "pod-not-found", " 1"]);
    let reason =
        || get(&node, "/api/v1/nodes/worker-2")["status"]["failed_sources"]["history"].to_string();
    wait_for_value("the reason", reason, |reason| reason.contains("kept in memory"));

    node.remove(&format!("{STATE_DIR}/filler"));
    agent.wait_for_stderr("history is on disk again");
    node.check(&[]).failure("while-full");
    wait_for_failures(&node, &["while-full"]);
}

#[test]
fn a_corrupt_history_is_set_aside_and_the_agent_says_so() {
    let node = failing_node();
    node.write(&format!("{STATE_DIR}/history.db"), [0x5a; 8192]);
    let _collector = node.start_collector(&[]);
    let _agent = watching_agent(&node);
    node.add_pod("web");
    wait_for_failures(&node, &["web"]);
    let sources = get(&node, "/api/v1/nodes/worker-2")["report"]["sources"].to_string();
    assert!(sources.contains("replaced a corrupt store"), "{sources}");
}

#[test]
fn check_reads_history_on_a_read_only_mount_while_the_agent_runs_and_however_it_ended() {
    let node = failing_node();
    let _collector = node.start_collector(&[]);
    let agent = watching_agent(&node);
    node.sh(&format!("mkdir /run/lab/ro; mount --bind -o ro {STATE_DIR} /run/lab/ro"));
    let assert_seen = || drop(node.check(&["--state-dir", "/run/lab/ro"]).failure("web").clone());
    node.add_pod("web");
    wait_for_failures(&node, &["web"]);
    assert_seen();
    agent.kill();
    assert_seen();
    watching_agent(&node).stop().assert_success();
    assert_seen();
}

#[test]
fn wrong_delivery_options_end_the_agent_with_their_name() {
    let node = Node::bare();
    for (flags, reason) in [
        ("--collector http://192.0.2.1:9748", "--allow-plain-http"),
        ("--collector https://127.0.0.1:9748", "--ca-file"),
        ("--collector http://127.0.0.1:9748 --token-file /none", "cannot read /none"),
        ("--collector http://127.0.0.1:9748 --token-file /dev/null", "holds no token"),
        ("--collector-dir /none", "--token-file"),
    ] {
        let output = node.run(&["agent"].into_iter().chain(flags.split(' ')).collect::<Vec<_>>());
        assert!(output.code == 2 && output.stderr.contains(reason), "{flags}: {output}");
    }
}
