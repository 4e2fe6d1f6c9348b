//! Linux bonds and VLANs. They share a node, which is slow to build under emulation.

use podsonde_lab::{API_ADDRESS, Node};

use super::expect::{apply_fix, expect, join, shape};

#[test]
fn linux_bonds_are_judged_in_each_mode_and_through_a_vlan() {
    let node = Node::bare();
    node.sh("modprobe bonding max_bonds=0");
    node.cable("eth0");
    node.cable("eth1");
    join(&node, API_ADDRESS);
    for scenario in [active_backup_under_a_vlan, no_monitor, balance_xor, lacp] {
        scenario(&node);
        node.ip("link delete bond0");
    }
}

/// Makes `bond0` of `eth0` and `eth1`, and gives its far ends to the switch as plain ports.
fn bond(node: &Node, options: &str) {
    node.outside().ip("link set sw-eth0 master switch up\nlink set sw-eth1 master switch up");
    node.ip(&format!(
        "link add bond0 type bond {options}
         link set eth0 down
         link set eth1 down
         link set eth0 master bond0
         link set eth1 master bond0
         link set bond0 up"
    ));
}

/// Makes the switch's two ports one link.
fn aggregate(node: &Node, options: &str) {
    node.outside().ip(&format!(
        "link add lag type bond miimon 100 {options}
         link set sw-eth0 down nomaster
         link set sw-eth1 down nomaster
         link set sw-eth0 master lag
         link set sw-eth1 master lag
         link set lag master switch up"
    ));
}

fn active_backup_under_a_vlan(node: &Node) {
    bond(node, "mode active-backup miimon 100");
    node.ip("link add link bond0 name bond0.7 type vlan id 7");
    node.outside().ip("link add link switch name vlan7 up type vlan id 7
                       route add 192.0.2.10 dev vlan7");
    node.configure_address("bond0.7");
    let report = node.wait_until_healthy();
    assert_eq!(shape(&report), "bond0.7(bond0(eth0 eth1))");
    assert_eq!(report.json["uplinks"][0]["detail"], "192.0.2.10/24, VLAN 7");

    node.carrier("eth0", false);
    expect(node, "warning bond-degraded bond0", "eth0 has no carrier");
    node.carrier("eth1", false);
    expect(node, "critical bond-down bond0", "eth0 has no carrier and eth1 has no carrier");
    node.carrier("eth0", true);
    node.carrier("eth1", true);
    node.ip("link set bond0 down");
    apply_fix(node, &expect(node, "critical uplink-down bond0", "administratively down"));
    node.wait_until_healthy();
    node.outside().ip("link delete vlan7");
}

fn no_monitor(node: &Node) {
    bond(node, "mode active-backup miimon 0");
    node.configure_address("bond0");
    node.carrier("eth0", false);
    expect(node, "critical bond-down bond0", "no link monitor");
}

fn balance_xor(node: &Node) {
    bond(node, "mode balance-xor miimon 100");
    aggregate(node, "mode balance-xor");
    node.configure_address("bond0");
    node.carrier("eth1", false);
    let finding = expect(node, "warning bond-degraded bond0", "eth1 has no carrier");
    assert_eq!(finding["evidence"][0]["value"], "balance-xor");
    node.carrier("eth1", true);
    node.wait_until_healthy();
    node.outside().ip("link delete lag");
}

fn lacp(node: &Node) {
    bond(node, "mode 802.3ad miimon 100 lacp_rate fast");
    node.configure_address("bond0");
    // A switch that forwards all the same, and then one that suspends such ports.
    expect(node, "warning lacp-not-negotiated bond0", "fallen back to one member");
    node.outside().ip("link set sw-eth0 nomaster\nlink set sw-eth1 nomaster");
    expect(node, "critical lacp-not-negotiated bond0", "no LACP partner");

    aggregate(node, "mode 802.3ad lacp_rate fast");
    node.wait_until_healthy();
    node.outside().ip("link set sw-eth1 nomaster\nlink set sw-eth1 up");
    expect(node, "warning bond-degraded bond0", "eth1 has carrier but no LACP partner");
}
