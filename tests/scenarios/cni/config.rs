//! Faults in the config and the binaries that the runtime needs.

use podsonde_lab::{BRIDGE_CONFIG, MULTUS_CONFIG, Node, OVN_CONFIG, Service, wait_until};

use super::{assert_mentions, assert_quiet, multus_node, only_finding};

#[test]
fn a_config_that_is_withdrawn_is_missing_since_its_directory_changed() {
    let node = multus_node();
    node.stop(Service::Multus);
    let changed: jiff::Timestamp =
        node.sh("date -u -r /etc/kubernetes/cni/net.d +%FT%T.%NZ").trim().parse().unwrap();
    let finding = only_finding(&node, "cni-config-missing", "critical");
    assert_eq!(finding["subject"], "/etc/kubernetes/cni/net.d");
    let since: jiff::Timestamp = finding["since"].as_str().unwrap().parse().unwrap();
    assert_eq!(since.as_second(), changed.as_second());
    node.start(Service::Multus);
    assert_quiet(&node);
}

#[test]
fn a_node_that_never_had_a_provider_is_told_so_with_a_warning() {
    let node = Node::plain();
    node.install_crio();
    // OpenShift makes these at every boot, with or without a provider.
    node.sh("rm -r /etc/cni; mkdir -p /run/multus/cni/net.d /var/lib/cni/networks/openshift-sdn");
    assert_eq!(only_finding(&node, "cni-not-installed", "warning")["scope"], "cluster");

    // It also runs Multus, which waits for one.
    node.write_executable("/var/lib/cni/bin/multus-shim", "");
    let waiting = format!(
        "{} stderr F have you checked that your default network is ready? still waiting for readinessindicatorfile @ {OVN_CONFIG}\n",
        jiff::Timestamp::now()
    );
    node.write("/var/log/pods/openshift-multus_multus-x7_0a/kube-multus/0.log", waiting.repeat(4));
    assert_mentions(&only_finding(&node, "cni-not-installed", "warning"), "readinessindicatorfile");
    node.remove("/var/log/pods");
    node.install_multus();
    assert_quiet(&node);
}

#[test]
fn leases_show_that_a_plain_node_once_had_a_config() {
    let node = Node::plain();
    node.add_pod("web").assert_success();
    node.remove("/etc/cni/net.d");
    assert_mentions(
        &only_finding(&node, "cni-config-missing", "critical"),
        "/var/lib/cni/networks/lab",
    );
}

#[test]
fn the_agent_sees_the_config_directory_go_and_return_twice() {
    let node = Node::plain();
    let _agent = node.start_agent(&[]);
    node.wait_for_metric(&["podsonde_source_up{source=\"cni_config\"} 1"]);
    let missing = || {
        node.metrics().lines().any(|line| {
            line.starts_with("podsonde_finding{cause=\"cni-config-missing\"")
                && line.ends_with(" 1")
        })
    };
    for _ in 0..2 {
        node.remove("/etc/cni/net.d");
        wait_until("the config to be missed", missing);
        node.install_bridge_network("10.88.0.0/24");
        wait_until("the finding to clear", || !missing());
    }
}

#[test]
fn a_bad_first_file_stops_containerd() {
    let node = Node::plain();
    node.write("/etc/cni/net.d/05-edited.conf", "{\"type\": \"bridge\",\n\"token\": \"hunter2\",}");
    let finding = only_finding(&node, "cni-config-invalid", "critical");
    assert_eq!(finding["subject"], "/etc/cni/net.d/05-edited.conf");
    assert_mentions(&finding, "line 2");
    assert!(!finding.to_string().contains("hunter2"));
    node.sh("mv /etc/cni/net.d/05-edited.conf /etc/cni/net.d/99-never-read.conf");
    assert_quiet(&node);
}

#[test]
fn a_bad_file_that_crio_skips_is_critical_only_when_it_leaves_none() {
    let node = multus_node();
    node.write("/etc/kubernetes/cni/net.d/00-cut.conf", "{");
    assert_mentions(
        &only_finding(&node, "cni-config-invalid", "warning")["summary"],
        MULTUS_CONFIG,
    );
    node.stop(Service::Multus);
    only_finding(&node, "cni-config-invalid", "critical");
}

#[test]
fn a_network_name_that_the_real_plugin_refuses_is_invalid() {
    let node = Node::plain();
    let config = node.read(BRIDGE_CONFIG);
    for name in ["pod network", "r\u{e9}seau", "-pods", ""] {
        node.write(BRIDGE_CONFIG, config.replace("\"lab\"", &format!("\"{name}\"")));
        assert_ne!(node.add_pod("web").code, 0, "{name}");
        assert_mentions(
            &only_finding(&node, "cni-config-invalid", "critical")["evidence"],
            "`name`",
        );
    }
}

#[test]
fn a_bad_default_network_behind_multus_is_named() {
    let node = multus_node();
    node.write(OVN_CONFIG, "");
    assert_eq!(only_finding(&node, "cni-config-invalid", "critical")["subject"], OVN_CONFIG);
    node.restart(Service::Ovn);
    assert_quiet(&node);
}

#[test]
fn each_binary_that_a_pod_needs_is_missed() {
    let node = Node::plain();
    for binary in ["bridge", "host-local", "loopback"] {
        node.remove(&format!("/opt/cni/bin/{binary}"));
        assert_eq!(
            only_finding(&node, "cni-binary-missing", "critical")["evidence"][0]["label"],
            binary
        );
        node.install_plugins(&[binary]);
    }
    assert_quiet(&node);
    node.sh("chmod -x /opt/cni/bin/host-local");
    assert_ne!(node.add_pod("web").code, 0);
    assert_mentions(&only_finding(&node, "cni-binary-missing", "critical"), "not executable");
}

#[test]
fn a_missing_binary_is_named_where_crio_would_only_say_no_config() {
    let node = multus_node();
    for (binary, config) in [("multus-shim", MULTUS_CONFIG), ("ovn-k8s-cni-overlay", OVN_CONFIG)] {
        node.sh(&format!("mv /var/lib/cni/bin/{binary} /var/lib/cni/"));
        assert_eq!(only_finding(&node, "cni-binary-missing", "critical")["subject"], config);
        node.sh(&format!("mv /var/lib/cni/{binary} /var/lib/cni/bin/"));
    }
    assert_quiet(&node);
}

#[test]
fn a_fifo_or_huge_file_fails_the_source_by_name() {
    let node = Node::plain();
    for path in [BRIDGE_CONFIG, "/etc/containerd/config.toml"] {
        for make in ["mkfifo", "truncate -s 8G"] {
            node.sh(&format!("rm {path}; {make} {path}"));
            let report = node.check(&[]);
            assert_eq!((report.verdict(), report.code), ("unknown", 2), "{report}");
            assert_eq!(report.source("cni_config")["state"], "failed");
            assert_mentions(&report.source("cni_config")["reason"], path);
        }
    }
}

#[test]
fn sdns_config_is_a_leftover_only_once_its_daemon_is_gone() {
    let (node, leftover) = (multus_node(), "/run/multus/cni/net.d/80-openshift-network.conf");
    node.write(
        leftover,
        r#"{"cniVersion": "0.3.1", "name": "openshift-sdn", "type": "openshift-sdn"}"#,
    );
    assert_eq!(only_finding(&node, "migration-leftover", "warning")["subject"], leftover);
    node.sh("mkdir -p /run/openshift-sdn/cniserver");
    let restarting = node.check(&["--grace=30s"]);
    assert_eq!(restarting.finding("migration-leftover")["expected"], true, "{restarting}");
    let _sdn = node
        .enter(|| std::os::unix::net::UnixListener::bind("/run/openshift-sdn/cniserver/socket"))
        .unwrap();
    assert_quiet(&node);
}
