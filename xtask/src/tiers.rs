//! The test tiers, cheapest first.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};

use crate::jobs::{self, Job};
use crate::process::{self, Run};
use crate::setup::{CLUSTER, IMAGE, KUBERNETES, LAB, RUNTIME, SCENARIOS, VM};
use crate::vm::kernel::{KERNELS, Kernel, NEWEST};
use crate::{cargo, ebpf, image, setup, vm};

/// Builds and installs what a tier needs, and gives what is left to run.
type Tier = fn(&[&str]) -> Result<Vec<Job>>;

/// The tiers of one round run at once: each of that pair waits for about half of its time.
const ROUNDS: [&[(&str, Tier)]; 3] =
    [&[("unit", unit)], &[("namespace", namespace), ("cluster", cluster)], &[("vm", guests)]];

/// `cargo xtask test [TIER] [FILTER]`. A failed tier does not stop the others.
pub fn test(args: &[&str]) -> Result<()> {
    let chosen =
        args.first().filter(|&first| ROUNDS.concat().iter().any(|(name, _)| name == first));
    let args = &args[usize::from(chosen.is_some())..];
    setup::install(&[setup::BUILD])?;
    let mut failed = Vec::new();
    for round in ROUNDS {
        let started = Instant::now();
        let (mut names, mut ready) = (Vec::new(), Vec::new());
        // A build replaces the programs under test, so none starts until all are built.
        for (name, tier) in
            round.iter().filter(|(name, _)| chosen.is_none_or(|chosen| chosen == name))
        {
            names.push(*name);
            match tier(args) {
                Ok(jobs) => ready.extend(jobs),
                Err(error) => {
                    eprintln!("xtask: {error:#}");
                    failed.push((*name).to_owned());
                }
            }
        }
        failed.extend(jobs::run_at_once(ready));
        if !names.is_empty() {
            eprintln!("xtask: {} took {} s", names.join(" and "), started.elapsed().as_secs());
        }
    }
    ensure!(failed.is_empty(), "failed tiers: {}", failed.join(", "));
    Ok(())
}

/// `cargo xtask setup`
pub fn prepare() -> Result<()> {
    setup::install(&[
        setup::BUILD,
        setup::LINT,
        LAB,
        SCENARIOS,
        VM,
        RUNTIME,
        IMAGE,
        CLUSTER,
        KUBERNETES,
    ])?;
    ebpf::prepare()?;
    KERNELS.iter().try_for_each(|kernel| vm::prepare(kernel).map(drop))
}

fn unit(args: &[&str]) -> Result<Vec<Job>> {
    let mut test = cargo::command();
    test.args(["test", "--workspace", "--locked", "--no-fail-fast", "--lib", "--bins", "--"])
        .args(args);
    Ok(vec![Job::new("unit", test)])
}

fn namespace(args: &[&str]) -> Result<Vec<Job>> {
    let (_, tests) = build("scenarios")?;
    let ready = setup::install(&[LAB, SCENARIOS, KUBERNETES]).and_then(|()| have_namespaces());
    match ready {
        Ok(()) => Ok(vec![Job::new("namespace", process::as_root(&lab_command(&tests, args))?)]),
        Err(reason) => skip(&tests, args, &reason),
    }
}

fn guests(args: &[&str]) -> Result<Vec<Job>> {
    let (kernels, args) = match args {
        ["--kernel", series, rest @ ..] => (std::slice::from_ref(Kernel::named(series)?), rest),
        _ => (KERNELS, args),
    };
    let (programs, tests) = build("vm")?;
    let names = list(&tests, args)?;
    let mut guests = Vec::new();
    for kernel in kernels {
        let (wanted, others): (Vec<_>, Vec<_>) =
            names.iter().partition(|name| name.starts_with(kernel.tests));
        if wanted.is_empty() {
            continue;
        }
        let args: Vec<_> =
            args.iter().copied().chain(others.iter().flat_map(|name| ["--skip", name])).collect();
        if let Err(reason) = can_boot(kernel) {
            skip(&tests, &args, &reason)?;
            continue;
        }
        // The API server is too slow to emulate, so it runs out here, in a network that QEMU joins.
        let mut guest = lab_command(programs.executable("lab-control-plane")?, &["--"]);
        guest.arg(programs.executable("xtask")?).args([
            "vm",
            "--user-network",
            "--kernel",
            kernel.series,
        ]);
        // Some scenarios lower limits of the whole kernel, so nothing may run beside them.
        guest.args(["env", "RUST_TEST_THREADS=1"]).arg(&tests).args(&args);
        let name = format!("vm {}", kernel.series);
        guests.push(Job::new(&name, process::as_root(&guest)?).labelled(kernel.series));
    }
    Ok(guests)
}

fn can_boot(kernel: &Kernel) -> Result<()> {
    setup::install(&[LAB, RUNTIME, KUBERNETES])?;
    have_namespaces()?;
    vm::prepare(kernel).map(drop)
}

/// The image holds the test build, unless `PODSONDE_LAB_BINARY` names another.
fn cluster(args: &[&str]) -> Result<Vec<Job>> {
    let (programs, tests) = build("cluster")?;
    if list(&tests, args)?.is_empty() {
        return Ok(Vec::new());
    }
    if let Err(reason) = setup::install(&[IMAGE, CLUSTER]).and_then(|()| can_boot(NEWEST)) {
        return skip(&tests, args, &reason);
    }
    let images = cargo::target()?.join("cluster-images");
    std::fs::create_dir_all(&images)?;
    let binary = std::env::var_os("PODSONDE_LAB_BINARY").map(PathBuf::from);
    image::podsonde(
        binary.as_deref().unwrap_or(programs.executable("podsonde")?),
        &images.join("podsonde.tar"),
    )?;
    image::idle(&images.join("idle.tar"))?;
    let mut command = lab_command(&tests, args);
    command.env("PODSONDE_LAB_IMAGES", images).env("RUST_TEST_THREADS", "1");
    Ok(vec![Job::new("cluster", process::as_root(&command)?)])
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
fn skip(tests: &Path, args: &[&str], reason: &anyhow::Error) -> Result<Vec<Job>> {
    let names = list(tests, args)?;
    for name in &names {
        println!("test {name} ... skipped");
    }
    println!("0 passed, 0 failed, {} skipped", names.len());
    if std::env::var_os("CI").is_some() {
        bail!("CI may skip no test: {reason:#}");
    }
    eprintln!("xtask: skipped, because {reason:#}");
    Ok(Vec::new())
}
