//! The test tiers, cheapest first.

use std::io::{BufRead, BufReader};
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

use crate::process::{self, Run};
use crate::setup::{CLUSTER, IMAGE, KUBERNETES, LAB, RUNTIME, SCENARIOS, VM};
use crate::vm::kernel::{KERNELS, Kernel, NEWEST};
use crate::{cargo, ebpf, image, setup, vm};

type Tier = fn(&[&str]) -> Result<()>;

const TIERS: [(&str, Tier); 4] =
    [("unit", unit), ("namespace", namespace), ("vm", virtual_machines), ("cluster", cluster)];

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

/// `cargo xtask setup`
pub fn prepare() -> Result<()> {
    setup::install(&[
        setup::BUILD,
        setup::LINT,
        ebpf::LLVM,
        LAB,
        SCENARIOS,
        VM,
        RUNTIME,
        IMAGE,
        CLUSTER,
        KUBERNETES,
    ])?;
    KERNELS.iter().try_for_each(|kernel| vm::prepare(kernel).map(drop))
}

fn unit(args: &[&str]) -> Result<()> {
    let mut test = cargo::command();
    test.args(["test", "--workspace", "--locked", "--no-fail-fast", "--lib", "--bins", "--"])
        .args(args)
        .run()
}

fn namespace(args: &[&str]) -> Result<()> {
    let (_, tests) = build("scenarios")?;
    let ready = setup::install(&[LAB, SCENARIOS, KUBERNETES]).and_then(|()| have_namespaces());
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
            "--one-thread",
            "--user-network",
            "--kernel",
            kernel.series,
        ]);
        // Some scenarios lower limits of the whole kernel, so nothing may run beside them.
        guest.args(["env", "RUST_TEST_THREADS=1"]).arg(&tests).args(&args);
        guests.push((kernel.series, process::as_root(&guest)?));
    }
    side_by_side(guests)
}

/// Runs the guests at once, and labels each line with its kernel.
fn side_by_side(guests: Vec<(&str, Command)>) -> Result<()> {
    let watch = |series: &str, mut guest: Command| -> Result<()> {
        let mut guest = guest.stdout(Stdio::piped()).spawn()?;
        for line in
            BufReader::new(guest.stdout.take().context("the guest has no output")?).split(b'\n')
        {
            println!("{series:>4} | {}", String::from_utf8_lossy(&line?));
        }
        ensure!(guest.wait()?.success(), "the tests failed on Linux {series}");
        Ok(())
    };
    std::thread::scope(|scope| {
        let running: Vec<_> = guests
            .into_iter()
            .map(|(series, guest)| scope.spawn(move || watch(series, guest)))
            .collect();
        running
            .into_iter()
            .try_for_each(|guest| guest.join().unwrap_or_else(|panic| resume_unwind(panic)))
    })
}

fn can_boot(kernel: &Kernel) -> Result<()> {
    setup::install(&[LAB, RUNTIME, KUBERNETES])?;
    have_namespaces()?;
    vm::prepare(kernel).map(drop)
}

/// The image holds the test build, unless `PODSONDE_LAB_BINARY` names another.
fn cluster(args: &[&str]) -> Result<()> {
    let (programs, tests) = build("cluster")?;
    if list(&tests, args)?.is_empty() {
        return Ok(());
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
    process::as_root(&command)?.run()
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
