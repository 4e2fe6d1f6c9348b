//! A real Prometheus, given by hand what the Prometheus Operator would make of the shipped PodMonitors.

use podsonde_lab::{NODE_ADDRESS, Process, program};
use serde_json::{Value, json};

use crate::cluster::{Cluster, eventually};

pub struct Prometheus<'a> {
    cluster: &'a Cluster,
    _process: Process,
}

impl<'a> Prometheus<'a> {
    pub fn start(cluster: &'a Cluster) -> Self {
        // The PodMonitors themselves need the operator's custom resources.
        let shipped = include_str!("../../deploy/monitoring/monitors.yaml").split("\n---\n");
        let access: Vec<_> =
            shipped.filter(|object| !object.contains("kind: PodMonitor")).collect();
        cluster.plane.apply(&access.join("\n---\n"));
        let published =
            cluster.wait_for("configmap/podsonde-collector -n podsonde", "to hold the CA", |map| {
                map["data"]["ca.crt"].is_string()
            });
        let config = json!({
            "global": {"scrape_interval": "5s"},
            "scrape_configs": [
                {"job_name": "podsonde-agent", "static_configs": [{"targets": [format!("{NODE_ADDRESS}:9747")]}]},
                {
                    "job_name": "podsonde-collector",
                    "static_configs": [{"targets": [format!("{NODE_ADDRESS}:9748")]}],
                    "scheme": "https",
                    "authorization": {"credentials": cluster.plane.token("podsonde", "podsonde-metrics")},
                    "tls_config": {"server_name": "podsonde-collector", "ca_file": "ca.crt"},
                },
            ],
        });
        let sandbox = cluster.plane.sandbox();
        sandbox.sh("rm -rf /run/lab/prometheus");
        sandbox.write("/run/lab/prometheus/ca.crt", published["data"]["ca.crt"].as_str().unwrap());
        sandbox.write("/run/lab/prometheus/config.yaml", config.to_string());
        let mut command = sandbox.command(program("prometheus"));
        command.args([
            "--config.file=/run/lab/prometheus/config.yaml",
            "--storage.tsdb.path=/run/lab/prometheus/data",
        ]);
        Self { cluster, _process: sandbox.spawn(&mut command) }
    }

    /// Waits until `query` gives a sample.
    #[track_caller]
    pub fn wait_for(&self, query: &str) {
        eventually(query, || {
            let sandbox = self.cluster.plane.sandbox();
            let form = ["Content-Type: application/x-www-form-urlencoded"];
            let body = format!("query={query}");
            let reply = sandbox.request(
                "POST",
                "http://127.0.0.1:9090/api/v1/query",
                &form,
                body.as_bytes(),
            );
            let reply = reply.map_err(|error| error.to_string())?.body;
            let answer: Value = serde_json::from_str(&reply).unwrap_or_default();
            if answer["data"]["result"][0].is_object() { Ok(()) } else { Err(reply) }
        });
    }
}
