//! A lab node: the ready-made kinds, and the steps that make a Kubernetes node of a sandbox.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use crate::{
    API_ADDRESS, API_NAME, Authority, ControlPlane, Datapath, Process, Relay, Sandbox, Service,
    built,
};

pub const MULTUS_SOCKET: &str = "/run/multus/socket/multus.sock";
pub const MULTUS_CONFIG: &str = "/etc/kubernetes/cni/net.d/00-multus.conf";
/// The double slash is the real plugin's.
pub const OVN_SOCKET: &str = "/var/run/ovn-kubernetes/cni//ovn-cni-server.sock";
/// The default network behind Multus, and its readiness file. The daemon reads it at each request.
pub const OVN_CONFIG: &str = "/run/multus/cni/net.d/10-ovn-kubernetes.conf";
/// The config of a plain node.
pub const BRIDGE_CONFIG: &str = "/etc/cni/net.d/10-bridge.conflist";

const KUBELET_CERTIFICATE: &str = "/var/lib/kubelet/pki/kubelet-client-current.pem";

/// A [`Sandbox`] with daemons and a world outside it. All of it ends when this is dropped.
pub struct Node {
    name: String,
    pub(crate) stand_in: PathBuf,
    pub(crate) services: Mutex<HashMap<Service, Arc<Process>>>,
    /// The runtime's config directory and plugin directory.
    pub(crate) cni_directories: Mutex<(&'static str, &'static str)>,
    load_balancer: OnceLock<Relay>,
    pub(crate) outside: OnceLock<Sandbox>,
    sandbox: Sandbox,
}

impl std::ops::Deref for Node {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Node {
    /// Namespaces and a loopback interface, and nothing else.
    pub fn bare() -> Self {
        Self::named("worker-2")
    }

    /// A bare node with another name.
    pub fn named(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            stand_in: built("lab-stand-in"),
            services: Mutex::default(),
            cni_directories: Mutex::new(("/etc/cni/net.d", "/opt/cni/bin")),
            load_balancer: OnceLock::new(),
            outside: OnceLock::new(),
            sandbox: Sandbox::new(name),
        }
    }

    /// As kubeadm leaves one: a single NIC, containerd, the bridge plugin, and the API by its address.
    pub fn plain() -> Self {
        Self::bare().into_plain(ControlPlane::shared())
    }

    /// As on premises: a balance-slb bond, local DNS for `api-int`, CRI-O, Multus and OVN.
    pub fn openshift() -> Self {
        Self::bare().into_openshift(ControlPlane::shared(), Datapath::Userspace)
    }

    pub fn into_plain(self, plane: &ControlPlane) -> Self {
        self.cable("eth0");
        self.configure_address("eth0");
        self.start_load_balancer(plane);
        self.install_kubelet(
            plane,
            "/etc/kubernetes/kubelet.conf",
            &format!("https://{API_ADDRESS}:6443"),
        );
        self.install_containerd();
        self.install_bridge_network("10.88.0.0/24");
        self
    }

    pub fn into_openshift(self, plane: &ControlPlane, datapath: Datapath) -> Self {
        self.slb_uplink(datapath);
        self.start_dns();
        self.join_by_name(plane);
        self.install_multus();
        self
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Starts the load balancer, and points the kubelet at `api-int` as OpenShift does.
    pub fn join_by_name(&self, plane: &ControlPlane) {
        self.start_load_balancer(plane);
        self.install_kubelet(
            plane,
            "/var/lib/kubelet/kubeconfig",
            &format!("https://{API_NAME}:6443"),
        );
        let environment =
            format!("KUBERNETES_SERVICE_HOST='{API_NAME}'\nKUBERNETES_SERVICE_PORT='6443'\n");
        self.write("/etc/kubernetes/apiserver-url.env", environment);
    }

    /// Makes the API answer outside the node, at port 6443 of [`API_ADDRESS`].
    pub fn start_load_balancer(&self, plane: &ControlPlane) {
        self.load_balancer
            .get_or_init(|| plane.expose(self.outside(), &format!("{API_ADDRESS}:6443")));
    }

    pub fn load_balancer(&self) -> &Relay {
        self.load_balancer.get().expect("a node with an API")
    }

    /// Writes the kubelet's kubeconfig and client certificate. No kubelet runs.
    pub fn install_kubelet(&self, plane: &ControlPlane, kubeconfig: &str, server: &str) {
        let identity = plane.authority().client(
            &format!("system:node:{}", self.name),
            "system:nodes",
            Authority::fresh(),
        );
        self.write(KUBELET_CERTIFICATE, identity.bundle());
        let user = format!(
            "{{client-certificate: {KUBELET_CERTIFICATE}, client-key: {KUBELET_CERTIFICATE}}}"
        );
        self.write(kubeconfig, plane.kubeconfig(server, &user));
    }

    /// Writes containerd's config, with the upstream directories. No runtime runs.
    pub fn install_containerd(&self) {
        let table = "[plugins.\"io.containerd.grpc.v1.cri\".cni]";
        let config = format!(
            "version = 2\n\n{table}\n  bin_dir = \"/opt/cni/bin\"\n  conf_dir = \"/etc/cni/net.d\"\n"
        );
        self.write("/etc/containerd/config.toml", config);
    }

    /// Writes CRI-O's config, with OpenShift's directories. No runtime runs.
    pub fn install_crio(&self) {
        let (configs, plugins) = ("/etc/kubernetes/cni/net.d/", "/var/lib/cni/bin");
        let config = format!(
            "[crio.network]\nnetwork_dir = \"{configs}\"\nplugin_dirs = [\n    \"{plugins}\",\n]\n"
        );
        self.write("/etc/crio/crio.conf.d/00-default", config);
        *self.cni_directories.lock().unwrap() = (configs, plugins);
    }

    /// The runtime's `CNI_PATH`.
    pub fn plugin_directory(&self) -> &'static str {
        self.cni_directories.lock().unwrap().1
    }

    /// Copies Debian's real plugins into the runtime's plugin directory.
    pub fn install_plugins(&self, names: &[&str]) {
        let sources = names.iter().map(|name| format!("/usr/lib/cni/{name}"));
        self.output(
            self.command("install").args(["-D", "-t", self.plugin_directory()]).args(sources),
        )
        .assert_success();
    }

    /// The real bridge and host-local plugins, as the network `lab` in [`BRIDGE_CONFIG`].
    pub fn install_bridge_network(&self, subnet: &str) {
        self.install_plugins(&["bridge", "host-local", "loopback"]);
        let config = serde_json::json!({
            "cniVersion": "1.0.0",
            "name": "lab",
            "plugins": [{
                "type": "bridge",
                "bridge": "cni0",
                "isGateway": true,
                "ipam": {"type": "host-local", "ranges": [[{"subnet": subnet}]]},
            }],
        });
        self.write(BRIDGE_CONFIG, format!("{config:#}\n"));
    }

    /// CRI-O's config, the real bridge and host-local, and the stand-ins for Multus and OVN, running.
    pub fn install_multus(&self) {
        self.install_crio();
        self.install_plugins(&["bridge", "host-local"]);
        for name in ["multus-shim", "ovn-k8s-cni-overlay"] {
            let target = format!("{}/{name}", self.plugin_directory());
            self.output(self.command("install").arg(&self.stand_in).arg(target)).assert_success();
        }
        self.start(Service::Ovn);
        self.start(Service::Multus);
    }

    /// Has Multus also attach every later pod to the network of this single-plugin config, as `net1`.
    pub fn attach_secondary_network(&self, config: &str) {
        self.write(&format!("{}/secondary.conf", Service::Multus.pod_directory()), config);
    }
}
