//! The lab itself: its nodes work, and its stand-ins behave like the recordings of the real Multus.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};

use base64::Engine;
use podsonde_lab::{
    API_ADDRESS, API_NAME, MULTUS_SOCKET, Node, Output, Pod, Reply, Service, UPSTREAM_DNS, data,
};
use serde_json::Value;

fn recorded(case: &str, file: &str) -> String {
    fs::read_to_string(data(&format!("captures/multus/{case}/{file}"))).unwrap_or_default()
}

/// Runs the stand-in shim with the environment and input of a recorded call.
fn replay(node: &Node, case: &str) -> Output {
    let request: Value =
        serde_json::from_str(recorded(case, "conn2.request.bin").lines().last().unwrap()).unwrap();
    let environment = request["env"]
        .as_object()
        .unwrap()
        .iter()
        .map(|(name, value)| (name, value.as_str().unwrap()));
    let config =
        base64::prelude::BASE64_STANDARD.decode(request["config"].as_str().unwrap()).unwrap();
    node.spawn_with_input(
        node.command("/var/lib/cni/bin/multus-shim").env_clear().envs(environment),
        &config,
    )
    .wait()
}

fn multus_alone() -> Node {
    let node = Node::bare();
    node.install_multus();
    node
}

#[test]
fn the_shim_sends_and_prints_what_the_real_one_did() {
    let node = multus_alone();
    let listener = node.enter(|| UnixListener::bind("/run/multus/multus.sock")).unwrap();
    let failures = [
        "uid-mismatch",
        "nad-missing",
        "range-exhausted",
        "nxdomain-pod-not-cached",
        "closed-with-no-reply",
    ];
    for case in ["success", "success-big-env", "del", "pod-not-found"].into_iter().chain(failures) {
        let exchange = |connection| {
            let wanted = recorded(case, &format!("{connection}.request.bin"));
            let (mut stream, mut sent) = (listener.accept().unwrap().0, String::new());
            stream.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
            (&stream).take(wanted.len() as u64).read_to_string(&mut sent).unwrap();
            stream
                .write_all(recorded(case, &format!("{connection}.response.bin")).as_bytes())
                .unwrap();
            (sent, wanted)
        };
        let (output, exchanges) = std::thread::scope(|scope| {
            let daemon = scope.spawn(|| ["conn1", "conn2"].map(exchange));
            (replay(&node, case), daemon.join().unwrap())
        });
        exchanges.iter().for_each(|(sent, wanted)| assert_eq!(sent, wanted, "{case}"));
        assert!(
            recorded(case, "result").starts_with(&format!("rc={} ", output.code)),
            "{case}: {output}"
        );
        let parsed = |stdout: &str| serde_json::from_str::<Value>(stdout).ok();
        assert_eq!(parsed(&output.stdout), parsed(&recorded(case, "stdout")), "{case}");
    }
}

#[test]
fn the_shim_meets_a_dead_daemon_as_the_real_one_did() {
    let (node, pod) = (multus_alone(), Pod::new("web"));
    node.kill(Service::Multus);
    let added = node.add_pod(&pod);
    assert_eq!((added.code, added.stdout), (1, recorded("daemon-down-stale-socket", "stdout")));
    let deleted = node.del_pod(&pod).assert_success();
    let untimed = |log: &str| log.split_once(' ').unwrap().1.replace("/socket/", "/");
    assert_eq!(untimed(&deleted.stderr), untimed(&recorded("daemon-down-del", "stderr")));
}

#[test]
fn the_daemon_answers_as_the_real_one_did() {
    let node = multus_alone();
    let undated = |reply: &str| {
        reply
            .split("\r\n")
            .filter(|line| !line.starts_with("Date: "))
            .collect::<Vec<_>>()
            .join("\n")
    };
    for (case, connection) in [
        ("success", "conn1"),
        ("del", "conn2"),
        ("uid-mismatch", "conn2"),
        ("nad-missing", "conn2"),
    ] {
        let wanted = recorded(case, &format!("{connection}.response.bin"));
        if let Some((_, cause)) = wanted.split_once("networking: ") {
            node.reply_next(Service::Multus, Reply::error(cause.trim_end()));
        }
        let request = recorded(case, &format!("{connection}.request.bin"));
        // The recorded node kept its plugins here.
        node.sh("mkdir -p /opt/cni; ln -sfn /var/lib/cni/bin /opt/cni/bin");
        let (mut stream, mut reply) =
            (node.enter(|| UnixStream::connect(MULTUS_SOCKET)).unwrap(), String::new());
        stream.write_all(request.as_bytes()).unwrap();
        stream.read_to_string(&mut reply).unwrap();
        assert_eq!(undated(&reply), undated(&wanted), "{case}");
    }
}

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
