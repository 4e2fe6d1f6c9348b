//! The test tiers, cheapest first.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use crate::process::{self, Run};
use crate::vm::kernel::{KERNELS, Kernel};
use crate::{cargo, setup, vm};

type Tier = fn(&[&str]) -> Result<()>;

const TIERS: [(&str, Tier); 3] =
    [("unit", unit), ("namespace", namespace), ("vm", virtual_machines)];

/// `cargo xtask test [TIER] [FILTER]`. A failed tier does not stop the later ones.
pub fn test(args: &[&str]) -> Result<()> {
    let chosen = args.first().filter(|&first| TIERS.iter().any(|(name, _)| name == first));
    let args = &args[usize::from(chosen.is_some())..];
    setup::install(&[setup::BUILD])?;
    let mut failed = Vec::new();
    for (name, tier) in TIERS.iter().filter(|(name, _)| chosen.is_none_or(|chosen| chosen == name))
    {
        let started = std::time::Instant::now();
        let outcome = tier(args);
        eprintln!("xtask: the {name} tier took {} s", started.elapsed().as_secs());
        if let Err(error) = outcome {
            eprintln!("xtask: {error:#}");
            failed.push(*name);
        }
    }
    ensure!(failed.is_empty(), "failed tiers: {}", failed.join(", "));
    Ok(())
}

fn unit(args: &[&str]) -> Result<()> {
    let mut test = cargo::command();
    test.args(["test", "--workspace", "--locked", "--no-fail-fast", "--lib", "--bins", "--"])
        .args(args)
        .run()
}

fn namespace(args: &[&str]) -> Result<()> {
    let (_, tests) = build("scenarios")?;
    let ready = setup::install(&[setup::LAB, setup::SCENARIOS, setup::KUBERNETES])
        .and_then(|()| have_namespaces());
    match ready {
        Ok(()) => process::as_root(&lab_command(&tests, args))?.run(),
        Err(reason) => skip(&tests, args, &reason),
    }
}

fn virtual_machines(args: &[&str]) -> Result<()> {
    let (kernels, args) = match args {
        ["--kernel", series, rest @ ..] => (std::slice::from_ref(Kernel::named(series)?), rest),
        _ => (KERNELS, args),
    };
    let (programs, tests) = build("vm")?;
    let names = list(&tests, args)?;
    let mut failed = Vec::new();
    for kernel in kernels {
        let (wanted, others): (Vec<_>, Vec<_>) =
            names.iter().partition(|name| name.starts_with(kernel.tests));
        if wanted.is_empty() {
            continue;
        }
        let args: Vec<_> =
            args.iter().copied().chain(others.iter().flat_map(|name| ["--skip", name])).collect();
        println!("Linux {}:", kernel.series);
        let outcome = match setup::install(&[setup::LAB, setup::KUBERNETES])
            .and_then(|()| have_namespaces())
            .and_then(|()| vm::prepare(kernel))
        {
            Ok(_) => {
                // The API server is too slow to emulate, so it runs out here, in a network that QEMU joins.
                let mut guest = lab_command(programs.executable("lab-control-plane")?, &["--"]);
                guest.arg(programs.executable("xtask")?).args([
                    "vm",
                    "--user-network",
                    "--kernel",
                    kernel.series,
                ]);
                process::as_root(guest.arg(&tests).args(&args))?.run()
            }
            Err(reason) => skip(&tests, &args, &reason),
        };
        if let Err(error) = outcome {
            eprintln!("xtask: {error:#}");
            failed.push(kernel.series);
        }
    }
    ensure!(failed.is_empty(), "failed kernels: {}", failed.join(", "));
    Ok(())
}

/// Builds a test binary of the lab, with the programs that it runs.
fn build(name: &str) -> Result<(cargo::Built, PathBuf)> {
    let programs = cargo::build(&["build", "--workspace"])?;
    let tests = cargo::build(&["test", "--workspace", "--no-run", "--test", name])?;
    Ok((programs, tests.executable(name)?.to_owned()))
}

/// Runs a test binary from where cargo would.
fn lab_command(tests: &Path, args: &[&str]) -> Command {
    let mut command = Command::new(tests);
    command.args(args).current_dir(cargo::root().join("tests"));
    command
}

fn have_namespaces() -> Result<()> {
    let mut unshare = Command::new("unshare");
    unshare.args(["--net", "--mount", "--pid", "--fork", "--mount-proc", "true"]);
    process::as_root(&unshare)?.run().context("cannot make namespaces")
}

fn list(tests: &Path, args: &[&str]) -> Result<Vec<String>> {
    let list = lab_command(tests, args).args(["--list", "--format=terse"]).read()?;
    Ok(list.lines().filter_map(|line| line.strip_suffix(": test")).map(str::to_owned).collect())
}

/// Names each test that cannot run here. CI may skip nothing.
fn skip(tests: &Path, args: &[&str], reason: &anyhow::Error) -> Result<()> {
    let names = list(tests, args)?;
    for name in &names {
        println!("test {name} ... skipped");
    }
    println!("0 passed, 0 failed, {} skipped", names.len());
    if std::env::var_os("CI").is_some() {
        bail!("CI may skip no test: {reason:#}");
    }
    eprintln!("xtask: skipped, because {reason:#}");
    Ok(())
}
