//! Healthy nodes that resemble broken ones. Calico, Cilium and flannel are beside their faults, in `daemons`.

use podsonde_lab::{BRIDGE_CONFIG, Node, OVN_CONFIG, Service};

use super::{assert_mentions, assert_quiet, only_finding};

#[test]
fn a_plain_bridge_node_with_pods_and_stray_files_is_quiet() {
    let node = Node::plain();
    node.add_pod("web").assert_success();
    for stray in [
        "00-multus.conf.cilium_bak",
        "00-README",
        "calico-kubeconfig",
        "multus.d/x.conf",
        "99-loopback.conf",
    ] {
        node.write(&format!("/etc/cni/net.d/{stray}"), "not JSON");
    }
    // An uninstalled Multus leaves its socket.
    node.write("/run/multus/multus.sock", "");
    assert_quiet(&node);
}

#[test]
fn microshift_takes_its_network_by_name() {
    let node = Node::plain();
    let settings = "[crio.network]\nplugin_dirs = [\"/run/cni/bin\"]\ncni_default_network = \"ovn-kubernetes\"\n";
    node.write("/etc/crio/crio.conf.d/11-microshift-ovn.conf", settings);
    node.write_executable("/run/cni/bin/ovn-k8s-cni-overlay", "");
    node.start(Service::Ovn);
    node.sh(&format!("mv {OVN_CONFIG} /etc/cni/net.d/"));
    assert_quiet(&node);
    node.remove("/etc/cni/net.d/10-ovn-kubernetes.conf");
    assert_mentions(
        &only_finding(&node, "cni-config-missing", "critical"),
        "no config named ovn-kubernetes",
    );
}

#[test]
fn thin_multus_has_no_socket_to_miss() {
    let node = Node::plain();
    let delegate = node.read(BRIDGE_CONFIG);
    let own = format!(
        r#""name": "multus-cni-network", "type": "multus", "readinessindicatorfile": "{BRIDGE_CONFIG}""#
    );
    node.write("/etc/cni/net.d/00-multus.conf", format!(r#"{{{own}, "delegates": [{delegate}]}}"#));
    node.write_executable("/opt/cni/bin/multus", "");
    assert_quiet(&node);
    assert_eq!(node.check(&[]).source("ipam")["state"], "ok");
    node.remove(BRIDGE_CONFIG);
    only_finding(&node, "default-network-not-ready", "critical");
}

#[test]
fn k3s_keeps_its_directories_elsewhere() {
    let (node, k3s) = (Node::plain(), "/var/lib/rancher/k3s");
    let table = format!(
        "[plugins.'io.containerd.cri.v1.runtime'.cni]\nbin_dirs = ['{k3s}/data/cni']\nconf_dir = '{k3s}/net.d'"
    );
    node.write(&format!("{k3s}/agent/etc/containerd/config.toml"), table);
    node.sh(&format!("mkdir {k3s}/data; mv /etc/cni/net.d {k3s}/; mv /opt/cni/bin {k3s}/data/cni"));
    assert_quiet(&node);
}

#[test]
fn a_bootstrap_node_needs_no_config() {
    let node = Node::bare();
    node.install_crio();
    node.write("/opt/openshift/manifests/kube-system.yaml", "");
    let report = node.check(&[]);
    assert_eq!(report.source("cni_config")["state"], "ok");
    assert!(!report.causes().iter().any(|cause| cause.starts_with("cni-")), "{report}");
}

#[test]
fn a_machine_with_containerd_and_no_kubelet_is_no_node() {
    let node = Node::bare();
    for _ in ["with no runtime", "with containerd"] {
        let report = node.check(&[]);
        assert_eq!((report.verdict(), report.causes()), ("unknown", vec![]), "{report}");
        assert_eq!(report.source("cni_config")["state"], "absent");
        assert_mentions(&report.source("cni_config")["reason"], "no Kubernetes node");
        node.install_containerd();
    }
}
