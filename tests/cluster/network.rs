//! The node's pod network, and pods that need it.

use serde_json::{Value, json};

use crate::cluster::{Cluster, NODE};

impl Cluster {
    /// A bridge network whose host-local range has one address, with no pod on it.
    pub fn install_network(&self) {
        self.delete_pods();
        let range = json!({"subnet": "10.128.0.0/24", "rangeStart": "10.128.0.2", "rangeEnd": "10.128.0.2"});
        let bridge = json!({"type": "bridge", "isGateway": true, "ipam": {"type": "host-local", "ranges": [[range]]}});
        let config = json!({"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]});
        // Written in place: containerd 1.6 does not notice a file that is moved in.
        self.on_node(&format!(
            "cp -n /usr/lib/cni/bridge /opt/cni/bin/
             echo '{config}' >/etc/cni/net.d/10-pods.conflist"
        ));
        self.wait_for(&format!("node/{NODE}"), "to be ready", is_ready);
    }

    pub fn create_pod(&self, name: &str) {
        let container =
            json!({"name": "idle", "image": "localhost/idle:latest", "imagePullPolicy": "Never"});
        let spec = json!({"containers": [container], "terminationGracePeriodSeconds": 1, "automountServiceAccountToken": false});
        self.plane.apply(
            &json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
                .to_string(),
        );
    }

    pub fn wait_until_running(&self, pod: &str) {
        self.wait_for(&format!("pod/{pod}"), "to run", |pod| pod["status"]["phase"] == "Running");
    }

    /// Waits for an event of `pod` whose message has `text`.
    pub fn wait_for_event(&self, pod: &str, reason: &str, text: &str) {
        let events = format!("events --field-selector involvedObject.name={pod},reason={reason}");
        self.wait_for(&events, &format!("to say {text:?}"), |events| {
            items(&events["items"])
                .any(|event| event["message"].as_str().is_some_and(|said| said.contains(text)))
        });
    }

    pub fn delete_pods(&self) {
        self.kubectl("delete pods --all --wait=false");
        self.wait_for("pods", "to be gone", |pods| items(&pods["items"]).next().is_none());
    }
}

pub fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

/// For a node or a pod.
pub fn is_ready(object: &Value) -> bool {
    items(&object["status"]["conditions"])
        .any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}
