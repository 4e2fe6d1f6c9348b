//! The agent following links and OVS over time.

use podsonde_lab::{Node, Service, Signal, wait_for, wait_until};

#[track_caller]
fn wait_for_member(node: &Node, member: &str, up: u8) {
    node.wait_for_metric(&["podsonde_bond_member_up", &format!("\"{member}\"}} {up}")]);
}

fn has_finding(node: &Node, cause: &str) -> bool {
    let holds = |line: &str| line.starts_with("podsonde_finding{") && line.ends_with(" 1");
    node.metrics().lines().any(|line| holds(line) && line.contains(cause))
}

#[test]
fn the_agent_follows_a_bond_through_an_ovs_restart() {
    let node = Node::openshift();
    let _agent = node.start_agent(&["--attach", "off"]);
    wait_for_member(&node, "eth0", 1);
    node.kill(Service::Vswitchd);
    wait_until("ovs-down", || has_finding(&node, "ovs-down"));
    node.restart(Service::Ovsdb);
    node.start(Service::Vswitchd);
    wait_until("ovs-down to clear", || !has_finding(&node, "ovs-down"));
    node.carrier("eth0", false);
    wait_for_member(&node, "eth0", 0);
    wait_until("bond-degraded", || has_finding(&node, "bond-degraded"));
}

#[test]
fn a_change_lost_in_a_netlink_overrun_is_still_seen() {
    let node = Node::openshift();
    let agent = node.start_agent(&["--attach", "off", "--log-level", "debug"]);
    wait_for_member(&node, "eth1", 1);

    agent.signal(Signal::SIGSTOP);
    let flood = (0..2000).map(|n| format!("link set veth0 txqueuelen {n}\n"));
    node.ip(&format!("link add veth0 up type veth peer name veth1\n{}", String::from_iter(flood)));
    node.carrier("eth1", false);
    agent.signal(Signal::SIGCONT);

    agent.wait_for_stderr("lost in an overrun");
    wait_for_member(&node, "eth1", 0);
    node.carrier("eth1", true);
    wait_for_member(&node, "eth1", 1);
}

#[test]
fn a_carrier_that_keeps_changing_is_flapping() {
    let node = Node::plain();
    let _agent = node.start_agent(&["--attach", "off"]);
    node.wait_for_metric(&["podsonde_source_up", "links", "} 1"]);
    node.outside().ip(&"link set sw-eth0 down\nlink set sw-eth0 up\n".repeat(3));
    node.wait_for_metric(&["podsonde_finding", "uplink-flapping", "warning", "eth0"]);
}

#[test]
fn the_agent_sees_an_address_go_and_return() {
    let node = Node::plain();
    let _agent = node.start_agent(&["--attach", "off"]);
    node.wait_for_metric(&["podsonde_source_up", "api", "} 1"]);
    node.ip("address flush dev eth0");
    wait_until("uplink-unconfigured", || has_finding(&node, "uplink-unconfigured"));
    node.configure_address("eth0");
    wait_until("it to clear", || !has_finding(&node, "uplink-unconfigured"));
}

#[test]
fn pods_leave_no_trace_in_what_is_kept_of_links_and_ovs() {
    let node = Node::openshift();
    let kept = || {
        node.run(&["check", "--save", "/run/lab/saved.json"]);
        let saved: serde_json::Value =
            serde_json::from_str(&node.read("/run/lab/saved.json")).unwrap();
        let records = saved.pointer("/timeline/records").or(saved.get("records")).unwrap();
        let states =
            records.as_array().unwrap().iter().map(|it| &it["observation"]["reading"]["Ok"]);
        Vec::from_iter(states.filter(|it| it.get("links").or(it.get("ovs")).is_some()).cloned())
    };
    node.wait_until_healthy();
    let before = kept();
    assert_eq!(before.len(), 2);
    for n in 0..5 {
        node.sh(&format!(
            "ip link add pod{n} up type veth peer name in{n}; ip link set in{n} up
             ip address add 10.9.0.1/32 dev pod{n}; ip route add 10.9.0.{} dev pod{n}
             ovs-vsctl add-port br-int pod{n} -- set interface pod{n} external_ids:sandbox={n}",
            n + 2
        ));
    }
    wait_for("the same state", || {
        Some(kept()).filter(|after| *after == before).ok_or("it differs")
    });
}
