//! Stand-ins for `multus-shim` and `multus-daemon`.

use std::io::Write;
use std::process::{Command, Stdio};
use std::time::Duration;

use podsonde_lab::{MULTUS_CONFIG, MULTUS_SOCKET, OVN_CONFIG, Service};
use serde_json::{Value, json};

use crate::client::{Response, post};
use crate::protocol::{Call, log};
use crate::server::Daemon;

const ATTEMPTS: u32 = 600;

pub fn shim(call: &Call) -> Result<Option<Value>, String> {
    let verb = call.verb();
    let prefix = format!(
        "Cmd{}{} (shim)",
        verb.get(..1).unwrap_or(""),
        verb.get(1..).unwrap_or("").to_lowercase()
    );
    match forward(call) {
        Ok(body) => Ok(call
            .result_in(&body)
            .inspect(|result| log("verbose", &format!("{prefix}: {result}")))),
        Err(error) => {
            let message = format!("{prefix}: {error}");
            log("error", &message);
            // Multus DEL exits 0 even when it fails.
            if verb == "DEL" { Ok(None) } else { Err(message) }
        }
    }
}

fn forward(call: &Call) -> Result<String, String> {
    let directory = call.config()["daemonSocketDir"]
        .as_str()
        .unwrap_or("/run/multus")
        .trim_end_matches('/')
        .to_owned();
    let socket = format!("{directory}/multus.sock");
    let ping = || post(&socket, "/healthz", "null");
    if call.verb() == "DEL" {
        ping().map_err(|error| {
            format!("CheckAPIReadyNow: Daemon not reachable over socketfile: {error}")
        })?;
    } else {
        let pause =
            Duration::from_millis(call.variable("LAB_SHIM_PAUSE_MS").parse().unwrap_or(100));
        let reached =
            (0..ATTEMPTS).any(|_| ping().inspect_err(|_| std::thread::sleep(pause)).is_ok());
        reached.then_some(()).ok_or("timed out waiting for the condition")?;
    }
    let error = match post(&socket, "/cni", &call.to_json()) {
        Ok(Response { status: 200, body }) => return Ok(body),
        Ok(Response { status, body }) => {
            format!("CNI request failed with status {status}: '{body}'")
        }
        Err(error) => error,
    };
    Err(format!("{error}: StdinData: {}", call.config_text()))
}

pub fn daemon() -> anyhow::Result<()> {
    static DAEMON: Daemon = Daemon {
        service: Service::Multus,
        socket: MULTUS_SOCKET,
        config_path: MULTUS_CONFIG,
        config: concat!(
            r#"{"binDir":"/var/lib/cni/bin","cniVersion":"0.3.1","logLevel":"verbose","logToStderr":true,"#,
            r#""name":"multus-cni-network","clusterNetwork":"/host/run/multus/cni/net.d/10-ovn-kubernetes.conf","#,
            r#""type":"multus-shim","daemonSocketDir":"/run/multus/socket"}"#,
        ),
        cni_path: "/cni",
        other_paths: &["/healthz", "/readyz"],
        handle,
        wrap_error,
    };
    DAEMON.run()
}

fn wrap_error(call: &Call, cause: &str) -> String {
    let [id, netns, interface, arguments] =
        ["CNI_CONTAINERID", "CNI_NETNS", "CNI_IFNAME", "CNI_ARGS"].map(|name| call.variable(name));
    format!(
        "ContainerID:{id:?} Netns:{netns:?} IfName:{interface:?} Args:{arguments:?} Path:\"\" \
         ERRORED: error configuring pod [{}] networking: {cause}",
        call.pod()
    )
}

fn handle(call: &Call) -> Result<String, String> {
    let default = std::fs::read_to_string(OVN_CONFIG).map_err(|_| {
        format!(
            "Multus: [{}/{}]: have you checked that your default network is ready? still waiting for \
             readinessindicatorfile @ /host{OVN_CONFIG}. pollimmediate error: timed out waiting for the condition",
            call.pod(),
            call.argument("K8S_POD_UID")
        )
    })?;
    let mut result = delegate(call, &default, call.variable("CNI_IFNAME"))?;
    if let Ok(secondary) =
        std::fs::read_to_string(format!("{}/secondary.conf", Service::Multus.pod_directory()))
    {
        delegate(call, &secondary, "net1")?;
    }
    if call.verb() != "ADD" {
        return Ok(String::new());
    }
    result["cniVersion"] = json!("1.1.0");
    Ok(json!({"Result": result}).to_string())
}

fn delegate(call: &Call, config: &str, interface: &str) -> Result<Value, String> {
    let network: Value = serde_json::from_str(config)
        .map_err(|error| format!("error loading the delegate: {error}"))?;
    let [name, plugin] = ["name", "type"].map(|key| network[key].as_str().unwrap_or_default());
    let directory = call.variable("CNI_PATH");
    let failed = |cause: &str| {
        let uid = call.argument("K8S_POD_UID");
        format!(
            "[{}/{uid}:{name}]: error adding container to network \"{name}\": {cause}",
            call.pod()
        )
    };
    let mut command = Command::new(format!("{directory}/{plugin}"));
    command
        .envs(call.env.iter().filter(|(name, _)| name.starts_with("CNI_")))
        .env("CNI_IFNAME", interface);
    let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
    let mut child = spawned.map_err(|_| {
        failed(&format!("failed to find plugin \"{plugin}\" in path [{directory}]"))
    })?;
    let _ = child.stdin.take().expect("piped").write_all(config.as_bytes());
    let output = child.wait_with_output().map_err(|error| failed(&error.to_string()))?;
    let printed: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    if output.status.success() {
        return Ok(printed);
    }
    Err(failed(printed["msg"].as_str().unwrap_or("netplugin failed with no error message")))
}
