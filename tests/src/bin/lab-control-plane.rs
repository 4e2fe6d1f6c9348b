//! Runs a control plane for other processes.
//!
//! With no arguments it runs until interrupted, so that test runs need not each start their own. With `-- COMMAND...`
//! it runs that command, which starts QEMU with a user network, with the variables that lead the guest's lab to the API.

use std::process::{Command, ExitCode};

use anyhow::{Context, bail};
use podsonde_lab::ControlPlane;

fn main() -> anyhow::Result<ExitCode> {
    match std::env::args().skip(1).collect::<Vec<_>>().as_slice() {
        [] => serve(),
        [dashes, program, arguments @ ..] if dashes == "--" => {
            wrap(Command::new(program).args(arguments))
        }
        _ => bail!("usage: lab-control-plane [-- COMMAND...]"),
    }
}

fn serve() -> ! {
    let plane = ControlPlane::start();
    println!("export PODSONDE_LAB_CONTROL_PLANE={}", plane.directory().display());
    loop {
        std::thread::park();
    }
}

fn wrap(command: &mut Command) -> anyhow::Result<ExitCode> {
    let plane = ControlPlane::shared();
    // The guest sees the build directory, but not the machine's /proc or /tmp.
    let copy =
        tempfile::tempdir_in(std::env::current_exe()?.parent().context("the build directory")?)?;
    for name in ["ca.crt", "ca.key", "admin.kubeconfig"] {
        std::fs::copy(plane.directory().join(name), copy.path().join(name))?;
    }
    command
        .env("PODSONDE_LAB_CONTROL_PLANE", copy.path())
        .env("PODSONDE_LAB_API_ADDRESS", "10.0.2.2:6443");
    let status =
        plane.spawn_beside(command).with_context(|| format!("cannot run {command:?}"))?.wait()?;
    Ok(status
        .code()
        .and_then(|code| u8::try_from(code).ok())
        .map_or(ExitCode::FAILURE, ExitCode::from))
}
