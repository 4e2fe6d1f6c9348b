//! `explain` on a large journal, beside `grep`.
//!
//! `cargo xtask bench explain [MEGABYTES]`; 1000 by default.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;

use podsonde_lab::bench::target;
use podsonde_lab::{data, podsonde_binary};
use serde_json::Value;

const TERMS: &str = "sandbox|cni|multus|network";
const ROUNDS: usize = 3;

/// `@` is replaced by a number.
const ROUTINE: [&str; 6] = [
    r#"kubenswrapper[2101]: I0312 15:02:11.000000    2101 kubelet.go:2453] "SyncLoop (PLEG): event for pod" pod="shop/web-@" event={"ID":"5b1c9f0e-7a42-4d6b-9c1e-0f3a8d2e6b71","Type":"ContainerStarted"}"#,
    r#"kubenswrapper[2101]: I0312 15:02:11.000000    2101 reconciler_common.go:258] "operationExecutor.VerifyControllerAttachedVolume started for volume \"kube-api-access-@\"" pod="shop/web-@""#,
    r#"kubenswrapper[2101]: I0312 15:02:11.000000    2101 util.go:30] "No sandbox for pod can be found. Need to start a new one" pod="shop/web-@""#,
    r#"kubenswrapper[2101]: I0312 15:02:11.000000    2101 prober.go:107] "Probe failed" probeType="Readiness" pod="shop/web-@" output="dial tcp 192.0.2.7:8080: connect: connection refused""#,
    r#"crio[1977]: time="2026-03-12 15:02:11.000000000Z" level=info msg="Checking image status: registry.example.com/shop/web:@" id=5b1c9f0e name=/runtime.v1.ImageService/ImageStatus"#,
    "systemd[1]: Started crio-conmon-@.scope.",
];

/// Writes routine lines, with a failure after every `spacing` of them, and gives how many failed.
/// Each failure is as the kubelet and CRI-O log it, and has a pod and a sandbox of its own.
fn write_journal(path: &Path, megabytes: usize, spacing: usize) -> u64 {
    let sample = fs::read_to_string(data("explain/journal.txt")).expect("the sample journal");
    let failure: String =
        sample.split_inclusive('\n').filter(|line| line.contains("15:02:11")).collect();
    let mut file = BufWriter::new(File::create(path).expect("room for the journal"));
    let (mut written, mut failures) = (0, 0);
    while written < megabytes * 1_000_000 {
        failures += 1;
        let routine = ROUTINE.map(|line| {
            format!("Mar 12 15:02:11 worker-2 {}\n", line.replace('@', &failures.to_string()))
        });
        let own = failure
            .replace(&"a1".repeat(32), &format!("{failures:064x}"))
            .replace("installer-20", &format!("web-{failures}"));
        for text in routine.iter().cycle().take(spacing).chain([&own]) {
            file.write_all(text.as_bytes()).expect("room for the journal");
            written += text.len();
        }
    }
    file.flush().expect("room for the journal");
    failures
}

struct Cost {
    /// User and system time, which a busy machine disturbs less than it does elapsed time.
    seconds: f64,
    peak_mib: f64,
    stdout: Vec<u8>,
}

fn cheapest(program: &Path, arguments: &[&str], journal: &Path) -> Cost {
    let run = |_| {
        let mut command = Command::new("/usr/bin/time");
        command
            .args(["-f", "%U %S %M"])
            .arg(program)
            .args(arguments)
            .arg(journal)
            .env("LC_ALL", "C");
        let output = command.output().expect("GNU time");
        let report = String::from_utf8_lossy(&output.stderr);
        let figures: Vec<f64> =
            report.split_whitespace().filter_map(|it| it.parse().ok()).collect();
        assert!(output.status.success() && figures.len() == 3, "{report}");
        Cost {
            seconds: figures[0] + figures[1],
            peak_mib: figures[2] / 1024.0,
            stdout: output.stdout,
        }
    };
    (0..ROUNDS).map(run).min_by(|a, b| a.seconds.total_cmp(&b.seconds)).expect("a round")
}

/// Gives the time as a multiple of grep's, and the peak memory.
fn measure(megabytes: usize, spacing: usize) -> (f64, f64) {
    let journal = tempfile::NamedTempFile::new().expect("a temporary file");
    let failures = write_journal(journal.path(), megabytes, spacing);
    let grep = cheapest(Path::new("grep"), &["-ciE", TERMS], journal.path());
    let explain = cheapest(&podsonde_binary(), &["explain", "-o", "json"], journal.path());
    let result: Value = serde_json::from_slice(&explain.stdout).expect("JSON");
    let found =
        result["failures"].as_array().into_iter().flatten().filter_map(|it| it["count"].as_u64());
    assert_eq!(found.sum::<u64>(), failures, "each failure counts once");
    let ratio = explain.seconds / grep.seconds;
    println!(
        "{megabytes:5} MB, {failures:6} failures: grep {:.2} s, explain {:.2} s ({ratio:.1}x), peak {:.0} MiB",
        grep.seconds, explain.seconds, explain.peak_mib
    );
    (ratio, explain.peak_mib)
}

fn main() {
    let megabytes = std::env::args().skip(1).find_map(|word| word.parse().ok()).unwrap_or(1000);
    let (ratio, _) = measure(megabytes, 1000);
    // A journal of little but failures, which fills everything that is kept.
    let (_, small) = measure(megabytes / 10, 6);
    let (_, large) = measure(megabytes, 6);
    target("time, as a multiple of grep's", ratio, 5.0);
    target("memory for ten times the input, as a factor", large / small, 1.2);
}
