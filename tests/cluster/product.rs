//! Installs, asks and removes podsonde with the commands of docs/operating.md.

use podsonde_lab::{Output, podsonde_binary, program};
use serde_json::Value;

use crate::cluster::{Cluster, KUBECONFIG, eventually};
use crate::network::{is_ready, items};

pub const IMAGE: &str = "localhost/podsonde:latest";

impl Cluster {
    pub fn install(&self) {
        self.kubectl("apply -k ../deploy/kubernetes");
        self.wait_for_pod("agent", |_| true);
        self.wait_for_pod("collector", |_| true);
    }

    /// The ready pod of a component, once it is `wanted`.
    pub fn wait_for_pod(&self, component: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        let pods = format!("pods -n podsonde -l app.kubernetes.io/component={component}");
        let found = self.wait_for(&pods, "to be ready", |pods| {
            let pod = &pods["items"][0];
            items(&pods["items"]).count() == 1 && is_ready(pod) && wanted(pod)
        });
        found["items"][0].clone()
    }

    pub fn uninstall(&self) {
        self.kubectl("-n podsonde delete daemonset podsonde-agent --cascade=foreground");
        self.kubectl("apply -k ../deploy/cleanup");
        self.kubectl("-n podsonde rollout status daemonset/podsonde-cleanup");
        // In place of `delete -k deploy/monitoring`, which needs the operator's custom resources.
        self.kubectl("delete clusterrole,clusterrolebinding podsonde-metrics --ignore-not-found");
        self.kubectl("delete -k ../deploy/kubernetes --ignore-not-found");
    }

    /// Runs the command line with nothing but a kubeconfig, so it has to forward a port.
    pub fn podsonde(&self, arguments: &str) -> Output {
        let sandbox = self.plane.sandbox();
        let mut podsonde = sandbox.command(podsonde_binary());
        sandbox.output(podsonde.args(arguments.split(' ')).args(["--kubeconfig", KUBECONFIG]))
    }

    /// The same as a kubectl plugin.
    pub fn kubectl_podsonde(&self, arguments: &str) -> Output {
        let sandbox = self.plane.sandbox();
        sandbox
            .output(
                sandbox
                    .command("ln")
                    .arg("-sf")
                    .arg(podsonde_binary())
                    .arg("/run/lab/kubectl-podsonde"),
            )
            .assert_success();
        let mut kubectl = sandbox.command(program("kubectl"));
        kubectl.env("PATH", "/run/lab").env("KUBECONFIG", KUBECONFIG);
        sandbox.output(kubectl.arg("podsonde").args(arguments.split(' ')))
    }

    /// Asks until the JSON answer is `wanted`.
    #[track_caller]
    pub fn ask_until(&self, arguments: &str, what: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("`{arguments}` {what}"), || {
            let output = self.podsonde(&format!("{arguments} -o json"));
            serde_json::from_str(&output.stdout).ok().filter(&wanted).ok_or(output)
        })
    }

    /// With no finding open, not even one that the node's recent boot excuses.
    pub fn wait_until_healthy(&self) {
        self.ask_until("status", "to find the node healthy", |status| {
            let node = &status["nodes"][0];
            node["verdict"] == "healthy" && causes(node).is_empty()
        });
    }
}

/// The causes of the open findings of a report or a node.
pub fn causes(report: &Value) -> Vec<&str> {
    let open = items(&report["findings"]).filter(|finding| finding["until"].is_null());
    open.filter_map(|finding| finding["cause"].as_str()).collect()
}
