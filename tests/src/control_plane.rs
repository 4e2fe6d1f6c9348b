//! A real etcd and kube-apiserver in a network of their own.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::{env, fs};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::relay::Endpoint;
use crate::sandbox::in_namespaces;
use crate::{
    API_ADDRESS, API_NAME, Authority, Identity, Output, Process, Relay, Sandbox, program, wait_for,
};

const STATE: &str = "/run/lab/control-plane";
const LOOPBACK: &str = "127.0.0.1:6443";
/// The last three are the host as QEMU shows it, HyperShift's local proxy, and the `kubernetes` Service.
const HOSTS: &[&str] = &[
    API_NAME,
    API_ADDRESS,
    "api.lab.example.com",
    "api.lab.hypershift.local",
    "kubernetes.default.svc",
    "localhost",
    "127.0.0.1",
    "::1",
    "2001:db8::5",
    "10.0.2.2",
    "172.20.0.1",
    "172.30.0.1",
];

/// It has RBAC and service account tokens, and no controller manager or scheduler.
pub struct ControlPlane {
    directory: PathBuf,
    endpoint: Endpoint,
    authority: Authority,
    /// `None` when another process runs it.
    running: Option<(Vec<Process>, Sandbox)>,
}

impl ControlPlane {
    /// The one that all nodes of this process share, started on first use.
    ///
    /// `PODSONDE_LAB_CONTROL_PLANE` names the directory of a running one instead, as `lab-control-plane` prints it.
    /// From a VM, `PODSONDE_LAB_API_ADDRESS` also gives the address at which that one answers.
    pub fn shared() -> &'static Self {
        static SHARED: OnceLock<ControlPlane> = OnceLock::new();
        SHARED.get_or_init(|| {
            env::var_os("PODSONDE_LAB_CONTROL_PLANE")
                .map_or_else(Self::start, |dir| Self::join(dir.into()))
        })
    }

    fn join(directory: PathBuf) -> Self {
        let read = |name| {
            fs::read_to_string(directory.join(name)).unwrap_or_else(|error| {
                panic!("no control plane runs in {}: {error}", directory.display())
            })
        };
        let authority = Authority(Identity { certificate: read("ca.crt"), key: read("ca.key") });
        let (network_of, address) = match env::var("PODSONDE_LAB_API_ADDRESS") {
            Ok(address) => (None, address),
            Err(_) => (Some(read("pid").parse().expect("a PID")), LOOPBACK.to_owned()),
        };
        let endpoint =
            Endpoint { network_of, address: address.parse().expect("an address and port") };
        Self { directory, endpoint, authority, running: None }
    }

    /// A private one, which ends when dropped.
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// A private one whose kube-apiserver has more flags; a later flag overrides an earlier one.
    pub fn start_with(flags: &[&str]) -> Self {
        let sandbox = Sandbox::new("control-plane");
        let authority = Authority::generate();
        let server = authority.server(HOSTS, Authority::fresh());
        let admin = authority.client("admin", "system:masters", Authority::fresh());
        let signer = rcgen::KeyPair::generate().expect("a key");
        for (name, contents) in [
            ("pid", &sandbox.pid().to_string()),
            ("ca.crt", &authority.0.certificate),
            ("ca.key", &authority.0.key),
            ("server.pem", &server.bundle()),
            ("admin.pem", &admin.bundle()),
            ("tokens.key", &signer.serialize_pem()),
            ("tokens.pub", &signer.public_key_pem()),
        ] {
            sandbox.write(&format!("{STATE}/{name}"), contents);
        }
        let etcd = "--data-dir=etcd --unsafe-no-fsync --log-level=warn --heartbeat-interval=50 --election-timeout=500";
        let apiserver = format!(
            "--etcd-servers=http://127.0.0.1:2379 --advertise-address={API_ADDRESS} --endpoint-reconciler-type=none
             --tls-cert-file=server.pem --tls-private-key-file=server.pem --client-ca-file=ca.crt
             --kubelet-client-certificate=admin.pem --kubelet-client-key=admin.pem
             --service-account-issuer=https://kubernetes.default.svc --service-account-key-file=tokens.pub
             --service-account-signing-key-file=tokens.key --service-cluster-ip-range=172.30.0.0/16
             --authorization-mode=Node,RBAC --allow-privileged --profiling=false"
        );
        let run = |name, fixed: &str, more: &[&str]| {
            sandbox.spawn(
                sandbox
                    .command(program(name))
                    .current_dir(STATE)
                    .args(fixed.split_whitespace())
                    .args(more),
            )
        };
        let processes = vec![run("etcd", etcd, &[]), run("kube-apiserver", &apiserver, flags)];
        let (directory, endpoint) = (sandbox.path(STATE), Endpoint::of(&sandbox, LOOPBACK));
        let plane = Self { directory, endpoint, authority, running: Some((processes, sandbox)) };
        plane.sandbox().write(
            &format!("{STATE}/admin.kubeconfig"),
            plane.admin_kubeconfig(&format!("https://{LOOPBACK}")),
        );
        plane.wait_until_ready();
        plane
    }

    fn wait_until_ready(&self) {
        let processes = self.running.iter().flat_map(|(processes, _)| processes);
        wait_for("kube-apiserver to be ready", || {
            if let Some(ended) = processes.clone().find(|process| !process.is_running()) {
                panic!("the control plane did not start: {}", ended.wait());
            }
            self.endpoint.open(std::net::TcpStream::connect).map_err(|error| error.to_string())?;
            let ready = self.try_kubectl(&["get", "--raw", "/readyz"], "");
            if ready.code == 0 { Ok(()) } else { Err(ready.stderr) }
        });
        // Pods are refused without it, and making it is the controller manager's job.
        wait_for("the default service account", || {
            let created = self.try_kubectl(&["create", "serviceaccount", "default"], "");
            if created.code == 0 { Ok(()) } else { Err(created) }
        });
    }

    /// Where a private control plane runs. The API is at `127.0.0.1:6443` there.
    pub fn sandbox(&self) -> &Sandbox {
        &self.running.as_ref().expect("a control plane that this process started").1
    }

    /// Holds `ca.crt`, `ca.key`, `pid` and `admin.kubeconfig`.
    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// Runs a command in the control plane's network, where the API is at `127.0.0.1:6443`, with the caller's files.
    pub fn spawn_beside(&self, command: &mut Command) -> std::io::Result<Child> {
        match self.endpoint.network_of {
            Some(pid) => in_namespaces(pid, &["net"], || command.spawn()),
            None => command.spawn(),
        }
    }

    pub fn authority(&self) -> &Authority {
        &self.authority
    }

    /// Makes the API answer at `listen` in `sandbox`, for as long as the result is kept.
    pub fn expose(&self, sandbox: &Sandbox, listen: &str) -> Relay {
        Relay::between(Endpoint::of(sandbox, listen), self.endpoint)
    }

    /// `user` is the YAML of a kubeconfig's user on one line, such as `{token: abc}`.
    pub fn kubeconfig(&self, server: &str, user: &str) -> String {
        let authority = BASE64_STANDARD.encode(&self.authority.0.certificate);
        format!(
            "apiVersion: v1
kind: Config
clusters:
- name: lab
  cluster:
    certificate-authority-data: {authority}
    server: {server}
users:
- name: lab
  user: {user}
contexts:
- name: lab
  context:
    cluster: lab
    user: lab
current-context: lab
"
        )
    }

    pub fn admin_kubeconfig(&self, server: &str) -> String {
        let admin = self.authority.client("admin", "system:masters", Authority::fresh());
        let [certificate, key] =
            [admin.certificate, admin.key].map(|pem| BASE64_STANDARD.encode(pem));
        self.kubeconfig(
            server,
            &format!("{{client-certificate-data: {certificate}, client-key-data: {key}}}"),
        )
    }

    /// Runs kubectl as the administrator, with the test's own files and working directory.
    pub fn try_kubectl(&self, arguments: &[&str], input: &str) -> Output {
        let mut kubectl = Command::new(program("kubectl"));
        kubectl.env_clear().env("KUBECONFIG", self.directory.join("admin.kubeconfig"));
        kubectl.env("KUBECACHEDIR", self.directory.join("cache"));
        kubectl.arg(format!("--server=https://{}", self.endpoint.address)).args(arguments);
        kubectl.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let child = self.spawn_beside(&mut kubectl);
        Process::watch("kubectl".to_owned(), child.expect("to run kubectl"), input.as_bytes())
            .wait()
    }

    /// Runs kubectl, which must succeed, and returns its stdout.
    #[track_caller]
    pub fn kubectl(&self, arguments: &[&str]) -> String {
        self.try_kubectl(arguments, "").assert_success().stdout
    }

    #[track_caller]
    pub fn apply(&self, manifests: &str) {
        self.try_kubectl(&["apply", "--validate=false", "-f", "-"], manifests).assert_success();
    }

    /// A token of a service account that exists.
    #[track_caller]
    pub fn token(&self, namespace: &str, account: &str) -> String {
        self.kubectl(&["-n", namespace, "create", "token", account]).trim().to_owned()
    }
}
