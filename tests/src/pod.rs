//! Pod sandboxes, set up and torn down as a container runtime does it.

use std::process::Command;

use serde_json::Value;

use crate::{Node, Output, Process};

/// One attempt at a pod's sandbox.
#[derive(Debug, Clone)]
pub struct Pod {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub container_id: String,
    /// What the runtime's own environment adds to the plugin's.
    pub environment: Vec<(String, String)>,
    /// A single plugin's config, in place of the first file in the runtime's directory.
    pub config: Option<String>,
}

fn hex(digits: usize) -> String {
    std::iter::repeat_with(|| fastrand::digit(16)).take(digits).collect()
}

impl Pod {
    /// `name` is `NAMESPACE/NAME`, or a name in `default`. The UID and sandbox id are random.
    pub fn new(name: &str) -> Self {
        let (namespace, name) = name.split_once('/').unwrap_or(("default", name));
        Self {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            uid: [8, 4, 4, 4, 12].map(hex).join("-"),
            container_id: hex(64),
            // The real shim pauses 100 ms between its 600 attempts to reach the daemon.
            environment: vec![("LAB_SHIM_PAUSE_MS".to_owned(), "2".to_owned())],
            config: None,
        }
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.environment.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn config(self, config: &str) -> Self {
        Self { config: Some(config.to_owned()), ..self }
    }

    /// The same pod's next attempt, which has a new sandbox id.
    pub fn retry(&self) -> Self {
        Self { container_id: hex(64), ..self.clone() }
    }

    pub fn netns(&self) -> String {
        format!("/run/netns/{}", self.netns_name())
    }

    fn netns_name(&self) -> &str {
        self.container_id.get(..32).unwrap_or(&self.container_id)
    }
}

impl From<&str> for Pod {
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}

impl From<&Pod> for Pod {
    fn from(pod: &Pod) -> Self {
        pod.clone()
    }
}

impl Node {
    /// Makes the pod's network namespace and runs ADD. Takes a name, or a [`Pod`] to delete later.
    pub fn add_pod(&self, pod: impl Into<Pod>) -> Output {
        self.begin_add(pod).wait()
    }

    /// [`Self::add_pod`] without the wait.
    pub fn begin_add(&self, pod: impl Into<Pod>) -> Process {
        let pod = pod.into();
        self.ip(&format!("netns add {}", pod.netns_name()));
        self.spawn_cni("ADD", &pod)
    }

    /// Runs DEL and removes the pod's network namespace.
    pub fn del_pod(&self, pod: &Pod) -> Output {
        let output = self.spawn_cni("DEL", pod).wait();
        self.lose_sandbox(pod);
        output
    }

    /// Removes the pod's network namespace with no DEL, as a crash does.
    pub fn lose_sandbox(&self, pod: &Pod) {
        if self.exists(&pod.netns()) {
            self.ip(&format!("netns delete {}", pod.netns_name()));
        }
    }

    /// Runs any CNI verb on the first plugin of the pod's network.
    pub fn spawn_cni(&self, verb: &str, pod: &Pod) -> Process {
        let config = pod.config.clone().unwrap_or_else(|| self.first_plugin_config());
        let parsed: Value = serde_json::from_str(&config).expect("a CNI config in JSON");
        let plugin = parsed["type"].as_str().expect("a CNI config with a type");
        self.spawn_with_input(&mut self.cni_command(plugin, verb, pod), config.as_bytes())
    }

    /// A plugin of the runtime's directory with the environment of a call, for a caller that supplies the input.
    pub fn cni_command(&self, plugin: &str, verb: &str, pod: &Pod) -> Command {
        let Pod { namespace, name, uid, container_id, .. } = pod;
        let arguments = format!(
            "IgnoreUnknown=1;K8S_POD_NAMESPACE={namespace};K8S_POD_NAME={name};\
             K8S_POD_INFRA_CONTAINER_ID={container_id};K8S_POD_UID={uid}"
        );
        let mut command = self.command(format!("{}/{plugin}", self.plugin_directory()));
        command.envs([
            ("CNI_COMMAND", verb),
            ("CNI_CONTAINERID", container_id),
            ("CNI_NETNS", &pod.netns()),
            ("CNI_IFNAME", "eth0"),
            ("CNI_PATH", self.plugin_directory()),
            ("CNI_ARGS", &arguments),
        ]);
        command.envs(pod.environment.iter().cloned());
        command
    }

    fn first_plugin_config(&self) -> String {
        let directory = self.cni_directories.lock().unwrap().0;
        let files = self
            .enter(|| std::fs::read_dir(directory))
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        let first = files
            .filter(|path| path.extension().is_some_and(|end| end == "conf" || end == "conflist"))
            .min();
        let text = self.read(
            &first.unwrap_or_else(|| panic!("no CNI config in {directory}")).to_string_lossy(),
        );
        let network: Value = serde_json::from_str(&text).expect("a CNI config in JSON");
        let Some(mut plugin) = network["plugins"].get(0).cloned() else { return text };
        for inherited in ["name", "cniVersion"] {
            plugin[inherited] = network[inherited].clone();
        }
        plugin.to_string()
    }
}
