//! Calls that pass through Multus and OVN (the lab's stand-ins) or an IPAM plugin (Debian's).

use podsonde_lab::{MULTUS_SOCKET, Node, OVN_SOCKET, OVN_TOKEN, Pod, Reply, Service};
use serde_json::json;

use super::rig::{Rig, assert_has, records};

fn multus_node() -> Node {
    let node = Node::bare();
    node.install_multus();
    node
}

#[test]
fn one_record_holds_every_hop_of_a_multus_call() {
    let rig = Rig::on(multus_node(), &["auto"]);
    let ipam = json!({"type": "host-local", "subnet": "10.99.0.0/24"});
    let secondary = json!({"cniVersion": "1.0.0", "name": "extra", "type": "bridge", "ipam": ipam});
    rig.node.attach_secondary_network(&secondary.to_string());
    let pod = Pod::new("shop/web");
    rig.node.add_pod(&pod).assert_success();

    let ovn = json!({"plugin": "ovn-k8s-cni-overlay", "result": "ok", "sockets": [
        {"path": OVN_SOCKET, "request": "POST /", "status": 200}, {"request": "POST /metrics"}]});
    let bridge =
        json!({"plugin": "bridge", "delegates": [{"plugin": "host-local", "result": "ok"}]});
    let sockets =
        json!([{"request": "POST /healthz"}, {"path": MULTUS_SOCKET, "request": "POST /cni"}]);
    let expected = json!({"plugin": "multus-shim", "pod": "web", "result": "ok", "sockets": sockets,
        "delegates": [ovn, bridge]});
    assert_has(&rig.record(&pod, "ADD"), expected);
    assert!(!rig.traces[0].stop().stdout.contains(OVN_TOKEN));
    assert_eq!(records(&rig.traces[0]).len(), 1);
}

#[test]
fn delegates_of_pods_added_at_once_go_to_their_own_pods() {
    let rig = Rig::on(multus_node(), &["auto"]);
    let pods: Vec<Pod> = (0..16).map(|number| Pod::new(&format!("web-{number}"))).collect();
    rig.node.freeze(Service::Multus);
    let _adds: Vec<_> = pods.iter().map(|pod| rig.node.begin_add(pod)).collect();
    rig.node.thaw(Service::Multus);
    for pod in &pods {
        let expected = json!({"pod": pod.name, "result": "ok", "delegates": [{"pod": pod.name}]});
        assert_has(&rig.record(pod, "ADD"), expected);
    }
}

#[test]
fn the_text_form_shows_which_hop_failed() {
    let node = multus_node();
    let trace = node.start_trace(&[]);
    node.reply_next(
        Service::Ovn,
        Reply::error("failed to get pod annotation: timed out waiting for annotations"),
    );
    node.add_pod("shop/web");
    trace.wait_for_stdout("    error: CmdAdd (shim)");

    let page = trace.stop().stdout;
    let expected: [&[&str]; 5] = [
        &["Z  ADD     shop/web  multus-shim  ", "s  FAILED (exit 1)  ovn-annotation-timeout"],
        &["    /run/multus/socket/multus.sock  POST /healthz  ", "s  200"],
        &["    /run/multus/socket/multus.sock  POST /cni  ", "s  400"],
        &["    ADD ovn-k8s-cni-overlay  ", "s  FAILED (exit 1)"],
        &["        /var/run/ovn-kubernetes/cni//ovn-cni-server.sock  POST /  ", "s  400"],
    ];
    let lines = page.lines().skip_while(|line| !line.contains("FAILED"));
    let shown =
        lines.zip(expected).filter(|(line, parts)| parts.iter().all(|part| line.contains(part)));
    assert_eq!(shown.count(), expected.len(), "{page}");
}

#[test]
fn a_shim_killed_by_the_runtime_shows_the_hop_that_hung() {
    let rig = Rig::on(multus_node(), &["auto"]);
    rig.node.reply_next(Service::Ovn, Reply::Hang);
    let pod = Pod::new("shop/web");
    let shim = rig.node.begin_add(&pod);
    let delegate = json!({"plugin": "ovn-k8s-cni-overlay", "result": "running",
        "sockets": [{"request": "POST /", "status": null}]});
    podsonde_lab::wait_until("OVN to take the request", || {
        let replies = format!("{}/replies", Service::Ovn.pod_directory());
        rig.node.sh(&format!("ls {replies}")).is_empty()
    });
    rig.traces[0].wait_for_stdout("running");
    shim.kill();
    assert_has(&rig.record(&pod, "ADD"), json!({"signal": 9, "delegates": [delegate]}));

    // The runtime's DEL is a call of its own, though the delegate still hangs.
    rig.node.del_pod(&pod);
    assert_has(&rig.record(&pod, "DEL"), json!({"plugin": "multus-shim", "result": "ok"}));
}
