//! Open vSwitch's daemons and ports.

use podsonde_lab::{Node, Service, wait_until};

use super::expect::{apply_fix, expect, only, shape, text};

#[test]
fn a_dead_or_hung_daemon_is_named_and_nothing_beneath_it_is_blamed() {
    let node = Node::openshift();
    let says = |daemon: &str, words: &str| {
        let report = only(&node, &[&format!("critical ovs-down {daemon}")]);
        assert!(text(report.finding("ovs-down"), "summary").contains(words), "{report}");
    };
    node.freeze(Service::Vswitchd);
    says("ovs-vswitchd", "does not answer");
    node.thaw(Service::Vswitchd);
    node.kill(Service::Ovsdb);
    says("ovsdb-server", "is not running");
    node.start(Service::Ovsdb);
    node.kill(Service::Vswitchd);
    says("ovs-vswitchd", "is not running");
    node.start(Service::Vswitchd);
    node.wait_until_healthy();
}

#[test]
fn daemons_that_stopped_cleanly_and_left_no_socket_are_down() {
    let node = Node::openshift();
    node.stop(Service::Vswitchd);
    node.stop(Service::Ovsdb);
    only(&node, &["critical ovs-down ovsdb-server"]);
}

#[test]
fn ovs_that_is_absent_or_unused_is_not_judged() {
    let node = Node::plain();
    assert_eq!(node.wait_until_healthy().source("ovs")["state"], "absent");
    node.start_ovs();
    assert_eq!(node.wait_until_healthy().source("ovs")["state"], "ok");
    node.kill(Service::Vswitchd);
    node.check(&[]).assert_healthy();
}

#[test]
fn a_user_who_may_not_ask_is_not_told_that_ovs_is_down() {
    let node = Node::openshift();
    let report = podsonde_lab::Report::from(node.run_as_nobody(&["check", "-o", "json"]));
    assert!(text(report.source("ovs"), "reason").contains("run as root"), "{report}");
    assert!(!report.has("ovs-down"), "{report}");
}

#[test]
fn sockets_are_found_under_the_host_root() {
    let node = Node::openshift();
    node.carrier("eth0", false);
    node.sh("mount --make-rprivate /run; mkdir -p /run/root/run/openvswitch
             mount --bind /run/openvswitch /run/root/run/openvswitch
             mount -t tmpfs none /run/openvswitch");
    let report = node.check(&["--host-root", "/run/root"]);
    assert_eq!(shape(&report), "br-ex(br-phy(ovs-bond(!eth0 eth1)))");
}

#[test]
fn a_port_that_outlives_its_sandbox_is_stale() {
    let node = Node::openshift();
    node.sh("ip link add 5f1c0e9a7b3d2c4 up type veth peer name inpod
             ovs-vsctl add-port br-int 5f1c0e9a7b3d2c4 -- set interface 5f1c0e9a7b3d2c4 \
                 external_ids:sandbox=5f1c0e9a7b3d2c4aa external_ids:iface-id=shop_web");
    node.wait_until_healthy();
    node.ip("link delete inpod");
    let finding = expect(&node, "warning ovs-stale-ports pod ports", "1 port");
    assert!(finding["evidence"].to_string().contains("shop_web"), "{finding:#}");
    apply_fix(&node, &finding);
    node.wait_until_healthy();
}

#[test]
fn ports_in_the_middle_of_add_or_del_are_not_stale() {
    let node = Node::openshift();
    node.wait_until_healthy();
    // At every moment a port is in error, but none for long.
    let churn = "ovs-vsctl add-port br-int pod0 -- set interface pod0 external_ids:sandbox=0
        for n in $(seq 100000); do
            ovs-vsctl del-port pod$((n - 1)) -- add-port br-int pod$n -- set interface pod$n external_ids:sandbox=$n
        done 2>/dev/null";
    let churn = node.spawn(node.command("sh").args(["-c", churn]));
    wait_until("a port in error", || node.sh("ovs-vsctl show").contains("No such device"));
    node.check(&[]).assert_healthy();
    assert!(churn.is_running());
}

#[test]
fn the_only_way_out_failing_in_ovs_is_critical() {
    let node = Node::openshift();
    node.sh("ovs-vsctl set interface patch-ex-to-phy options:peer=misspelt");
    let report = node.check_until("the patch port", |report| report.has("ovs-port-error"));
    let is_critical =
        |it: &&serde_json::Value| it["cause"] == "ovs-port-error" && it["severity"] == "critical";
    assert_eq!(report.findings().find(is_critical).unwrap()["subject"], "patch-ex-to-phy");

    node.sh(
        "ovs-vsctl set interface patch-ex-to-phy options:peer=patch-phy-to-ex -- del-port ovs-bond",
    );
    expect(&node, "critical uplink-down br-phy", "has no NIC attached");
    node.sh("ovs-vsctl add-port br-phy eth9");
    expect(&node, "critical ovs-port-error eth9", "No such device");
    node.cable("eth9");
    node.wait_until_healthy();
}

#[test]
fn sdns_bridge_is_a_leftover_only_once_sdn_has_stopped() {
    let node = Node::openshift();
    node.sh("mkdir -p /run/openshift-sdn/cniserver
             ovs-vsctl add-br br0 -- set bridge br0 datapath_type=netdev \
                 -- add-port br0 tun0 -- set interface tun0 type=internal");
    let socket = "/run/openshift-sdn/cniserver/socket";
    let sdn = node.enter(|| std::os::unix::net::UnixListener::bind(socket)).unwrap();
    node.wait_until_healthy();
    drop(sdn);
    let finding = expect(&node, "warning migration-leftover br0", "bridge br0 remains");
    apply_fix(&node, &finding);
    node.wait_until_healthy();

    let config = "/run/multus/cni/net.d/80-openshift-network.conf";
    node.write(config, r#"{"cniVersion":"0.3.1","name":"openshift-sdn","type":"openshift-sdn"}"#);
    apply_fix(&node, &expect(&node, &format!("warning migration-leftover {config}"), "CNI config"));

    node.cable("eth5");
    node.sh("ovs-vsctl add-br br0 -- set bridge br0 datapath_type=netdev -- add-port br0 eth5");
    node.wait_until_healthy();
}
