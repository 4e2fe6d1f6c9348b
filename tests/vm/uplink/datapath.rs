//! Open vSwitch on the kernel's datapath.

use podsonde_lab::{API_ADDRESS, Datapath, Node, Service, podsonde_binary, wait_until};

use super::expect::{expect, join, only, shape, text};

#[test]
fn looking_for_ovs_never_has_the_kernel_run_modprobe() {
    assert!(std::env::var_os("PODSONDE_LAB_KERNEL").is_some(), "run by `cargo xtask test vm`");
    let node = Node::bare();
    let directory = tempfile::tempdir().unwrap();
    let [recorder, asked] = ["modprobe", "asked"].map(|name| directory.path().join(name));
    let [recorder, asked] = [recorder.display(), asked.display()];
    let log = node.sh(&format!(
        r#"printf '#!/bin/sh\necho "$@" >>{asked}\n' >{recorder}; chmod +x {recorder}
           real=$(cat /proc/sys/kernel/modprobe); trap 'echo $real >/proc/sys/kernel/modprobe' EXIT
           echo {recorder} >/proc/sys/kernel/modprobe
           '{}' check >/dev/null || true
           ip link add control type no-such-kind 2>/dev/null || true
           cat {asked}"#,
        podsonde_binary().display()
    ));
    assert!(log.contains("no-such-kind") && !log.contains("ovs"), "{log}");
}

#[test]
fn the_kernel_datapath_is_read_and_a_member_that_it_lacks_is_reported() {
    let node = Node::bare();
    node.sh("modprobe openvswitch");
    node.slb_uplink(Datapath::Kernel);
    join(&node, API_ADDRESS);
    assert!(node.sh("ip link show ovs-system").contains("state DOWN"));
    assert_eq!(shape(&node.wait_until_healthy()), "br-ex(br-phy(ovs-bond(eth0 eth1)))");

    node.kill(Service::Vswitchd);
    let report = only(&node, &["critical ovs-down ovs-vswitchd"]);
    assert!(report.finding("ovs-down")["evidence"].to_string().contains("kernel datapath"));

    // ovs-vswitchd puts a lost port back at once, unless it is cut off from its database.
    let remote = |verb: &str| {
        node.sh(&format!(
            "ovs-appctl -t ovsdb-server ovsdb-server/{verb}-remote punix:/run/own.sock"
        ))
    };
    remote("add");
    let switch = node.spawn(node.command("ovs-vswitchd").args(["unix:/run/own.sock", "--pidfile"]));
    switch.wait_for_stderr("ovs-vswitchd (Open vSwitch)");
    node.carrier("eth0", false);
    expect(&node, "warning bond-degraded ovs-bond", "eth0 has no carrier");
    node.carrier("eth0", true);
    wait_until("eth0 to rejoin", || node.sh("ovs-appctl bond/show").contains("eth0: enabled"));
    remote("remove");
    switch.wait_for_stderr("connection closed by peer");
    node.sh("ovs-dpctl del-if ovs-system eth1");
    let report = only(&node, &["warning bond-degraded ovs-bond", "warning ovs-port-error eth1"]);
    assert!(text(report.finding("ovs-port-error"), "summary").contains("datapath has no port"));

    switch.kill();
    node.start(Service::Vswitchd);
    node.wait_until_healthy();
}
