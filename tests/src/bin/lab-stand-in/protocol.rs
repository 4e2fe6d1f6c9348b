//! The CNI exec protocol, and the request in which a shim passes a call on.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::process::ExitCode;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Serialize, Deserialize)]
pub struct Call {
    /// The whole environment, secrets and all.
    pub env: BTreeMap<String, String>,
    /// Standard input in base64.
    config: String,
}

impl Call {
    pub fn variable(&self, name: &str) -> &str {
        self.env.get(name).map_or("", String::as_str)
    }

    pub fn verb(&self) -> &str {
        self.variable("CNI_COMMAND")
    }

    /// A key of `CNI_ARGS`.
    pub fn argument(&self, key: &str) -> &str {
        self.variable("CNI_ARGS")
            .split(';')
            .find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))
            .unwrap_or("")
    }

    /// `NAMESPACE/NAME`.
    pub fn pod(&self) -> String {
        format!("{}/{}", self.argument("K8S_POD_NAMESPACE"), self.argument("K8S_POD_NAME"))
    }

    pub fn config_text(&self) -> String {
        String::from_utf8_lossy(&BASE64_STANDARD.decode(&self.config).unwrap_or_default())
            .into_owned()
    }

    pub fn config(&self) -> Value {
        serde_json::from_str(&self.config_text()).unwrap_or_default()
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("plain data")
    }

    /// The result in a daemon's reply, in the version that the config asks for.
    pub fn result_in(&self, body: &str) -> Option<Value> {
        let mut result = serde_json::from_str::<Value>(body)
            .ok()?
            .get("Result")
            .filter(|result| result.is_object())?
            .clone();
        result["cniVersion"] = self.config()["cniVersion"].clone();
        Some(result)
    }
}

/// Runs a plugin, which returns its result, if the verb has one, or an error message.
pub fn run_plugin(plugin: fn(&Call) -> Result<Option<Value>, String>) -> anyhow::Result<ExitCode> {
    let mut input = Vec::new();
    io::stdin().read_to_end(&mut input)?;
    let env = std::env::vars_os()
        .map(|(name, value)| (name.display().to_string(), value.display().to_string()));
    let call = Call { env: env.collect(), config: BASE64_STANDARD.encode(input) };
    let outcome = match call.verb() {
        "VERSION" => Ok(Some(
            json!({"cniVersion": "1.1.0", "supportedVersions": ["0.3.1", "0.4.0", "1.0.0", "1.1.0"]}),
        )),
        _ => plugin(&call),
    };
    let (printed, code) = match outcome {
        Ok(result) => (result, ExitCode::SUCCESS),
        Err(message) => (Some(json!({"code": 999, "msg": message})), ExitCode::FAILURE),
    };
    if let Some(printed) = printed {
        let mut text = Vec::new();
        let indented = serde_json::ser::PrettyFormatter::with_indent(b"    ");
        printed.serialize(&mut serde_json::Serializer::with_formatter(&mut text, indented))?;
        // In one write, as Go does; Rust's stdout would split it at the last newline.
        std::fs::File::from(std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned()?)
            .write_all(&text)?;
    }
    Ok(code)
}

/// A line on stderr in Multus's format.
pub fn log(level: &str, message: &str) {
    let line = format!("{:.0} [{level}] {message}\n", jiff::Timestamp::now());
    let _ = io::stderr().write_all(line.as_bytes());
}
