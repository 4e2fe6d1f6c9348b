//! A node with tracers on it, and scripts for its plugin.

#[path = "../../src/bin/scripted-plugin/step.rs"]
mod step;

use std::process::Command;
use std::time::{Duration, Instant};

use podsonde_lab::{Node, Pod, Process, built, wait_for};
use serde_json::Value;
pub use step::Step;

/// The scripted plugin goes by the shim's name, since some rules are for Multus alone.
pub const PLUGIN: &str = "multus-shim";
pub const SOCKET: &str = "/run/multus/multus.sock";
pub const WHOLE: usize = usize::MAX;

pub struct Rig {
    pub traces: Vec<Process>,
    pub node: Node,
}

impl Rig {
    /// A tracer for each attach mode.
    pub fn on(node: Node, modes: &[&str]) -> Self {
        let start = |mode: &&str| {
            let trace = node.spawn(&mut node.podsonde(&["trace", "-o", "json", "--attach", mode]));
            // Emulated on a busy machine, a debug build can take minutes over the kernel's BTF.
            let deadline = Instant::now() + Duration::from_secs(480);
            while trace.is_running() && trace.stderr().is_empty() && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(50));
            }
            trace.wait_for_stderr("tracing");
            trace
        };
        Self { traces: modes.iter().map(start).collect(), node }
    }

    /// Runs the script as a call for a new pod, and gives its record.
    #[track_caller]
    pub fn call(&self, verb: &str, script: &[Step]) -> Value {
        self.call_for(&Pod::new("shop/web"), verb, script)
    }

    #[track_caller]
    pub fn call_for(&self, pod: &Pod, verb: &str, script: &[Step]) -> Value {
        begin(&self.node, &mut self.node.cni_command(PLUGIN, verb, pod), script).wait();
        self.record(pod, verb)
    }

    /// The one finished call with this verb for the pod's sandbox, on which all tracers must agree.
    #[track_caller]
    pub fn record(&self, pod: &Pod, verb: &str) -> Value {
        let of_trace = |trace| {
            wait_for(&format!("the {verb} of {}", pod.name), || {
                let mut found = records(trace);
                found.retain(|call| {
                    call["container_id"] == pod.container_id
                        && call["command"] == verb
                        && call["result"] != "running"
                });
                assert!(found.len() <= 1, "several records of one call: {found:#?}");
                found.pop().ok_or_else(|| trace.stdout())
            })
        };
        let all: Vec<Value> = self.traces.iter().map(of_trace).collect();
        for other in &all[1..] {
            assert_eq!(timeless(other), timeless(&all[0]), "the attach modes disagree");
        }
        all[0].clone()
    }
}

pub fn scripted_node() -> Node {
    let node = Node::bare();
    let plugin = format!("{}/{PLUGIN}", node.plugin_directory());
    let source = built("scripted-plugin");
    node.output(node.command("install").arg("-D").arg(source).arg(plugin)).assert_success();
    node
}

pub fn begin(node: &Node, command: &mut Command, script: &[Step]) -> Process {
    node.spawn_with_input(command, &serde_json::to_vec(script).expect("plain data"))
}

/// The whole lines that `trace -o json` has printed.
pub fn records(trace: &Process) -> Vec<Value> {
    let printed = trace.stdout();
    let lines = printed.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    lines.map(|line| serde_json::from_str(line).expect("a line of JSON")).collect()
}

fn timeless(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .iter()
            .filter(|(name, _)| !["id", "time", "duration_ms"].contains(&name.as_str()))
            .map(|(name, value)| (name.clone(), timeless(value)))
            .collect(),
        Value::Array(items) => items.iter().map(timeless).collect(),
        other => other.clone(),
    }
}

/// Asserts the fields that `expected` has. Arrays must be of the same length.
#[track_caller]
pub fn assert_has(actual: &Value, expected: Value) {
    fn has(actual: &Value, expected: &Value) -> bool {
        match (actual, expected) {
            (Value::Object(actual), Value::Object(expected)) => expected
                .iter()
                .all(|(name, value)| actual.get(name).is_some_and(|field| has(field, value))),
            (Value::Array(actual), Value::Array(expected)) => {
                actual.len() == expected.len()
                    && actual.iter().zip(expected).all(|(a, e)| has(a, e))
            }
            _ => actual == expected,
        }
    }
    assert!(has(actual, &expected), "expected {expected:#}\nin {actual:#}");
}

pub fn listen() -> Step {
    Step::Listen(SOCKET.to_owned())
}

pub fn connect(on: u8) -> Step {
    Step::Connect(on, SOCKET.to_owned())
}

pub fn post(on: u8, path: &str, body: &str, piece: usize) -> Step {
    let length = body.len();
    let text =
        format!("POST {path} HTTP/1.1\r\nHost: dummy\r\nContent-Length: {length}\r\n\r\n{body}");
    Step::Send { on, text, piece }
}

pub fn reply(on: u8, status: u16, body: &str, piece: usize) -> Step {
    let text = format!("HTTP/1.1 {status} Reason\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    Step::Receive { on, text, piece }
}

pub fn print_error(message: &str, piece: usize) -> Step {
    Step::Stdout { text: serde_json::json!({"code": 999, "msg": message}).to_string(), piece }
}
