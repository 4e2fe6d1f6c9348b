//! What is shipped around the binary: the catalogue, manifests, alerts, dashboard and metrics.

mod commands;
mod manifests;
mod monitoring;
mod on_the_node;

use std::path::{Path, PathBuf};
use std::process::Command;

use podsonde_lab::Output;

fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

fn read(path: &str) -> String {
    std::fs::read_to_string(repository(path)).unwrap()
}

/// Runs a program that needs no node.
fn run(command: &mut Command) -> Output {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    let code = output.status.code().unwrap_or(-1);
    Output { code, stdout: text(output.stdout), stderr: text(output.stderr) }
}
