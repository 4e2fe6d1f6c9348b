//! CNI daemons that are dead, hung or not ready.

use std::os::unix::net::UnixListener;

use podsonde_lab::{MULTUS_SOCKET, OVN_CONFIG, OVN_SOCKET, Service};

use super::{
    CALICO, CILIUM, FLANNEL, assert_mentions, assert_quiet, multus_node, only_finding,
    provider_node,
};

const DAEMONS: [(Service, &str); 2] =
    [(Service::Multus, "multus-daemon"), (Service::Ovn, "ovnkube")];

#[test]
fn a_killed_daemon_is_down_with_its_stale_socket_as_proof() {
    let node = multus_node();
    for (daemon, subject) in DAEMONS {
        node.kill(daemon);
        let finding = only_finding(&node, "cni-daemon-down", "critical");
        assert_eq!(finding["subject"], subject);
        assert_mentions(&finding["evidence"], "ECONNREFUSED");
        node.start(daemon);
    }
    assert_quiet(&node);
}

#[test]
fn a_config_with_no_socket_is_a_daemon_that_is_down() {
    let node = multus_node();
    node.remove(MULTUS_SOCKET);
    assert_mentions(&only_finding(&node, "cni-daemon-down", "critical")["evidence"], "ENOENT");
    node.restart(Service::Multus);
    assert_quiet(&node);
}

#[test]
fn a_daemon_that_drops_connections_is_down() {
    let node = multus_node();
    node.remove(MULTUS_SOCKET);
    let listener = node.enter(|| UnixListener::bind(MULTUS_SOCKET)).unwrap();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    assert_mentions(
        &only_finding(&node, "cni-daemon-down", "critical")["evidence"],
        "closed with no reply",
    );
}

#[test]
fn daemons_that_accept_and_never_answer_time_out() {
    let node = multus_node();
    DAEMONS.iter().for_each(|(daemon, _)| node.freeze(*daemon));
    let report = node.check(&[]);
    assert_eq!(report.causes(), ["cni-timeout"; 2], "{report}");
    DAEMONS.iter().for_each(|(daemon, _)| node.thaw(*daemon));
    assert_quiet(&node);
}

#[test]
fn a_full_backlog_is_a_timeout_and_does_not_hang_the_check() {
    let node = multus_node();
    node.net_sysctl("core/somaxconn", "0");
    node.restart(Service::Multus);
    node.freeze(Service::Multus);
    let _queued = node.enter(|| std::os::unix::net::UnixStream::connect(MULTUS_SOCKET)).unwrap();
    only_finding(&node, "cni-timeout", "critical");
}

#[test]
fn a_check_makes_no_daemon_log_anything() {
    let node = multus_node();
    let logs = || DAEMONS.map(|(daemon, _)| node.service(daemon).stderr());
    let before = logs();
    assert_quiet(&node);
    assert_eq!(logs(), before);
}

/// The probe of a daemon that has no health endpoint rests on this.
#[test]
fn a_real_go_server_answers_the_probe_before_any_handler() {
    let node = podsonde_lab::Node::plain();
    let ask = |target| {
        let options = "-sk --http1.1 -o /dev/null -w '%{http_code}' -X OPTIONS --request-target";
        node.sh(&format!("curl {options} '{target}' https://{}:6443", podsonde_lab::API_ADDRESS))
    };
    assert_eq!((ask("*").as_str(), ask("/").as_str()), ("200", "403"));
}

#[test]
fn multus_waits_for_the_default_network_even_after_it_withdraws_its_own_config() {
    let node = multus_node();
    node.stop(Service::Ovn);
    assert_mentions(
        &only_finding(&node, "default-network-not-ready", "critical")["evidence"],
        OVN_CONFIG,
    );
    node.stop(Service::Multus);
    assert_eq!(node.check(&[]).causes(), ["cni-config-missing", "default-network-not-ready"]);
    DAEMONS.iter().for_each(|(daemon, _)| node.start(*daemon));
    assert_quiet(&node);
}

#[test]
fn calico_and_flannel_need_their_agents_files() {
    for (config, binaries, file, content) in [
        (CALICO, &["calico", "calico-ipam", "portmap"][..], "/var/lib/calico/nodename", "worker-2"),
        (
            FLANNEL,
            &["flannel"],
            "/run/flannel/subnet.env",
            "FLANNEL_NETWORK=10.244.0.0/16\nFLANNEL_SUBNET=10.244.1.1/24\n",
        ),
    ] {
        let node = provider_node(config, binaries);
        assert_mentions(&only_finding(&node, "cni-agent-not-ready", "critical"), file);
        node.write(file, content);
        assert_quiet(&node);
    }
}

#[test]
fn cilium_needs_its_agent() {
    let node = provider_node(CILIUM, &["cilium-cni"]);
    assert_eq!(only_finding(&node, "cni-daemon-down", "critical")["subject"], "cilium-agent");
    // Any HTTP server will do for the agent.
    node.start(Service::Ovn);
    node.sh(
        "mkdir /run/cilium; mv /run/ovn-kubernetes/cni/ovn-cni-server.sock /run/cilium/cilium.sock",
    );
    assert_quiet(&node);
}

#[test]
fn cilium_keeps_its_config_through_a_restart_which_is_expected_unless_it_crashed() {
    let node = provider_node(CILIUM, &["cilium-cni"]);
    let socket = "/run/cilium/cilium.sock";
    node.start(Service::Ovn);
    node.sh(&format!("mkdir /run/cilium; touch /run/cilium/state; mv {OVN_SOCKET} {socket}"));
    let _agent = node.start_agent(&["--grace=2m"]);
    node.wait_for_metric(&["podsonde_verdict", "\"healthy\"} 1"]);
    node.kill(Service::Ovn);
    node.wait_for_metric(&["podsonde_finding", "cni-daemon-down", "critical"]);
    node.remove(socket);
    node.wait_for_metric(&["podsonde_finding", "cni-daemon-down", "info"]);
}
