//! The lab itself: its nodes work, and its stand-ins behave like the recordings of the real Multus.

use podsonde_lab::{API_ADDRESS, API_NAME, Node, Pod, Reply, Service, UPSTREAM_DNS};

#[test]
fn openshift_node_reaches_the_api_by_name_and_adds_pods() {
    let node = Node::openshift();
    assert_eq!(node.sh(&format!("curl -sSk https://{API_NAME}:6443/readyz")), "ok");
    node.add_pod("web").assert_success();
    node.reply_next(Service::Multus, Reply::PodNotFound);
    assert!(node.add_pod("web").stdout.contains(r#"pod \"web\" not found"#));
    node.write("/etc/resolv.conf", format!("nameserver {UPSTREAM_DNS}\n"));
    assert_eq!(node.try_sh(&format!("getent hosts {API_NAME}")).code, 2);
    assert!(node.sh("getent hosts api.lab.example.com").contains(API_ADDRESS));
    let daemon = node.service(Service::Multus).node_pid();
    assert!(node.sh(&format!("cat /proc/{daemon}/root/etc/resolv.conf")).contains("prepender"));
}

#[test]
fn plain_node_adds_and_deletes_pods_with_the_real_plugins() {
    let (node, pod) = (Node::plain(), Pod::new("web"));
    assert_eq!(node.add_pod(&pod).assert_success().json()["ips"][0]["address"], "10.88.0.2/24");
    node.del_pod(&pod).assert_success();
    assert!(!node.exists("/var/lib/cni/networks/lab/10.88.0.2"));
    let ready = format!("curl -sSk https://{API_ADDRESS}:6443/readyz");
    node.load_balancer().stop();
    assert_eq!(node.try_sh(&ready).code, 7);
    node.load_balancer().start();
    assert_eq!(node.sh(&ready), "ok");
}
