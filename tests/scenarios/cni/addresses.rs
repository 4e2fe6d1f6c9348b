//! host-local's ranges, filled and leaked by the real plugin.

use podsonde_lab::{BRIDGE_CONFIG, Node, OVN_CONFIG, Pod};
use serde_json::{Value, json};

use super::{FLANNEL, assert_mentions, assert_quiet, multus_node, only_finding, provider_node};

fn bridge(ipam: &Value) -> Value {
    let mut config = json!({"cniVersion": "1.0.0", "name": "lab", "type": "bridge", "ipam": ipam});
    config["ipam"]["type"] = json!("host-local");
    config
}

/// Adds pods until the plugin has no address left.
fn fill(node: &Node, config: Option<&Value>) -> Vec<Pod> {
    let mut pods = Vec::new();
    loop {
        let pod = Pod {
            config: config.map(Value::to_string),
            ..Pod::new(&format!("web-{}", pods.len()))
        };
        let added = node.add_pod(&pod);
        if added.code != 0 {
            assert!(added.stdout.contains("no IP addresses available"), "{added}");
            node.del_pod(&pod);
            return pods;
        }
        pods.push(pod);
    }
}

#[test]
fn a_range_is_full_exactly_when_the_real_plugin_says_so() {
    for ipam in [
        json!({"subnet": "10.88.0.0/29"}),
        json!({"subnet": "10.88.0.0/29", "gateway": "10.88.0.4", "rangeStart": "10.88.0.3", "dataDir": "/run/leases"}),
        json!({"ranges": [[{"subnet": "10.88.0.0/30"}, {"subnet": "10.88.1.0/24", "rangeEnd": "10.88.1.3"}]]}),
        json!({"ranges": [[{"subnet": "10.88.0.0/24"}], [{"subnet": "fd00::/126"}]]}),
    ] {
        let node = Node::plain();
        node.write("/etc/cni/net.d/00-small.conf", bridge(&ipam).to_string());
        let pods = fill(&node, None);
        let finding = only_finding(&node, "ipam-exhausted", "critical");
        assert_mentions(&finding["evidence"], &format!("{0} of {0} addresses", pods.len()));
        node.del_pod(&pods[0]).assert_success();
        assert_quiet(&node);
    }
}

#[test]
fn the_default_network_behind_multus_counts_and_a_secondary_one_does_not() {
    let (node, small) = (multus_node(), bridge(&json!({"subnet": "10.88.0.0/30"})).to_string());
    node.attach_secondary_network(&small);
    fill(&node, None);
    assert_quiet(&node);
    node.write(OVN_CONFIG, small);
    only_finding(&node, "ipam-exhausted", "critical");
}

#[test]
fn flannels_range_comes_from_its_agents_file() {
    let node = provider_node(FLANNEL, &["flannel"]);
    node.write("/run/flannel/subnet.env", "FLANNEL_SUBNET=10.244.1.1/30\nFLANNEL_MTU=1450\n");
    let mut delegate = bridge(&json!({"subnet": "10.244.1.0/30"}));
    delegate["name"] = json!("cbr0");
    fill(&node, Some(&delegate));
    assert_eq!(only_finding(&node, "ipam-exhausted", "critical")["subject"], "cbr0");
}

#[test]
fn leases_of_lost_sandboxes_are_a_leak_and_the_advice_frees_only_those() {
    let node = Node::plain();
    node.install_bridge_network("10.88.0.0/29");
    let pods = fill(&node, None);
    pods[1..].iter().for_each(|pod| node.lose_sandbox(pod));
    let report = node.check(&[]);
    assert_eq!(report.causes(), ["ipam-exhausted", "ipam-leak"], "{report}");
    let leak = report.finding("ipam-leak");
    assert_mentions(&leak["summary"], "4 sandboxes");

    node.write_executable(
        "/run/stand-in/crictl",
        &format!("#!/bin/sh\necho {}\n", pods[0].container_id),
    );
    let listed =
        node.sh(&format!("PATH=/run/stand-in:$PATH; {}", leak["confirm"].as_str().unwrap()));
    listed.lines().for_each(|lease| node.remove(lease));
    assert!(node.exists("/var/lib/cni/networks/lab/10.88.0.2"));
    assert_quiet(&node);
}

#[test]
fn one_stranded_lease_in_a_wide_range_is_shown_and_raises_no_alarm() {
    let (node, pod) = (Node::plain(), Pod::new("web"));
    node.add_pod(&pod).assert_success();
    node.lose_sandbox(&pod);
    let report = node.check(&[]);
    report.assert_healthy();
    assert_eq!(report.finding("ipam-leak")["severity"], "info");
}

#[test]
fn a_subnet_that_the_real_plugin_refuses_is_an_invalid_config() {
    let node = Node::plain();
    for subnet in ["10.88.0.1/24", "10.88.0.0/31", "10.88.0.0"] {
        node.install_bridge_network(subnet);
        assert_ne!(node.add_pod("web").code, 0, "{subnet}");
        assert_eq!(only_finding(&node, "cni-config-invalid", "critical")["subject"], BRIDGE_CONFIG);
    }
}
