//! Debian's plugins, run by a real containerd through its CRI.
//!
//! It has no OCI runtime, which is quicker: it sets each sandbox's network up, fails to
//! start the sandbox, and tears the network down again.

use podsonde_lab::{Node, Process, wait_for, wait_until};
use serde_json::{Value, json};

use super::rig::{Rig, assert_has, records};

const SOCKET: &str = "/run/containerd/containerd.sock";
const CONFIG: &str = r#"
version = 2
root = "/run/containerd-root"
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "lab.invalid/pause:1"
  disable_apparmor = true
  disable_cgroup = true
  [plugins."io.containerd.grpc.v1.cri".containerd]
    snapshotter = "native"
    runtimes.runc.runtime_type = "io.containerd.none.v1"
"#;
/// The SHA-256 of an empty tar archive.
const EMPTY_LAYER: &str = "sha256:5f70bf18a086007016e948b04aed3b82103a36bea41755b6cddfaf10ace3c6ef";

fn start_containerd(node: &Node, plugins: Value) -> Process {
    node.install_plugins(&["bridge", "host-local", "loopback", "macvlan", "portmap"]);
    let network = json!({"cniVersion": "1.0.0", "name": "lab", "plugins": plugins});
    node.write("/etc/cni/net.d/10-lab.conflist", network.to_string());
    node.write("/etc/containerd/config.toml", CONFIG);
    let containerd = node.spawn(&mut node.command("containerd"));
    containerd.wait_for_stderr("successfully booted");

    let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    let image = json!({"architecture": architecture, "os": "linux", "config": {"Cmd": ["/pause"]},
        "rootfs": {"type": "layers", "diff_ids": [EMPTY_LAYER]}});
    let manifest = json!([{"Config": "image.json", "RepoTags": ["lab.invalid/pause:1"], "Layers": ["l/layer.tar"]}]);
    node.write("/run/pause/image.json", image.to_string());
    node.write("/run/pause/manifest.json", manifest.to_string());
    node.write("/run/pause/l/layer.tar", [0; 1024]);
    node.sh("cd /run/pause; tar c manifest.json image.json l | ctr -n k8s.io images import --snapshotter native -");
    wait_until("the CRI to know the image", || {
        node.sh("ctr -n k8s.io images list").contains("cri-containerd.image=managed")
    });
    containerd
}

/// A length-delimited protobuf field of under 128 bytes.
fn field(number: u8, bytes: &[u8]) -> Vec<u8> {
    [&[number << 3 | 2, bytes.len() as u8], bytes].concat()
}

/// `RunPodSandbox` for the pod `shop/NAME`, as the kubelet would send it.
fn run_sandbox(node: &Node, name: &str) {
    let metadata = [field(1, name.as_bytes()), field(2, b"uid-1"), field(3, b"shop")].concat();
    let request = field(1, &field(1, &metadata));
    node.write("/run/request", [&[0, 0, 0, 0, request.len() as u8], &request[..]].concat());
    node.sh(&format!(
        "curl -sS --http2-prior-knowledge --unix-socket {SOCKET} -H content-type:application/grpc \
         --data-binary @/run/request http://localhost/runtime.v1.RuntimeService/RunPodSandbox"
    ));
}

#[track_caller]
fn finished(trace: &Process, pod: &str, verb: &str, plugin: &str) -> Value {
    wait_for(&format!("the {verb} of {plugin}"), || {
        let wanted = |call: &Value| {
            [("pod", pod), ("command", verb), ("plugin", plugin)]
                .iter()
                .all(|(name, value)| call[name] == *value)
                && call["result"] != "running"
        };
        records(trace).into_iter().find(wanted).ok_or_else(|| trace.stdout())
    })
}

#[test]
fn real_plugins_under_containerd_give_pod_result_and_error() {
    let rig = Rig::on(Node::bare(), &["auto"]);
    a_chain_gives_a_record_each(&rig.node, &rig.traces[0]);
    failures_give_their_errors(&rig.node, &rig.traces[0]);
}

fn a_chain_gives_a_record_each(node: &Node, trace: &Process) {
    let bridge =
        json!({"type": "bridge", "ipam": {"type": "host-local", "subnet": "10.88.0.0/24"}});
    let _containerd = start_containerd(node, json!([bridge, {"type": "portmap"}]));
    run_sandbox(node, "web");

    let ipam = json!([{"plugin": "host-local", "pod": "web", "result": "ok"}]);
    for (plugin, delegates) in [("loopback", json!([])), ("bridge", ipam), ("portmap", json!([]))] {
        for verb in ["ADD", "DEL"] {
            let call = finished(trace, "web", verb, plugin);
            let expected = json!({"namespace": "shop", "pod_uid": "uid-1", "result": "ok", "delegates": delegates});
            assert_has(&call, expected);
            assert_eq!(call["container_id"].as_str().unwrap().len(), 64);
        }
    }
    assert!(finished(trace, "web", "ADD", "bridge")["duration_ms"].as_u64().unwrap() > 0);
}

fn failures_give_their_errors(node: &Node, trace: &Process) {
    let ipam = json!({"type": "host-local", "subnet": "10.88.0.0/30"});
    let _containerd =
        start_containerd(node, json!([{"type": "macvlan", "master": "uplink", "ipam": ipam}]));

    run_sandbox(node, "no-master");
    let expected = json!({"result": "failed", "exit_code": 1, "cause": "host-interface-missing"});
    assert_has(&finished(trace, "no-master", "ADD", "macvlan"), expected);

    node.ip("link add uplink type veth peer name far\nlink set uplink up");
    run_sandbox(node, "db");
    assert_has(&finished(trace, "db", "ADD", "macvlan"), json!({"result": "ok"}));

    node.write("/var/lib/cni/networks/lab/10.88.0.2", "another-sandbox\r\neth0");
    run_sandbox(node, "no-address");
    let failed = json!({"plugin": "host-local", "command": "ADD", "cause": "ipam-exhausted"});
    let call = finished(trace, "no-address", "ADD", "macvlan");
    assert_has(&call, json!({"result": "failed", "cause": "ipam-exhausted"}));
    assert_has(&call["delegates"][0], failed);
}
