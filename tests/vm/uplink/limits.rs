//! Limits of the whole kernel. Each test lowers one, so they run alone, and in the guest's first
//! namespaces, which alone show the neighbour tables' limits.

use std::fs;
use std::net::UdpSocket;
use std::process::Command;
use std::sync::RwLock;

use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use podsonde_lab::{podsonde_binary, wait_for};
use serde_json::Value;

use super::expect::text;

/// A sysctl that gets its value back on drop.
struct Lowered(String, String);

fn lower(name: &str, value: u64) -> Lowered {
    assert!(std::env::var_os("PODSONDE_LAB_KERNEL").is_some(), "run by `cargo xtask test vm`");
    let path = format!("/proc/sys/{name}");
    let before = fs::read_to_string(&path).unwrap();
    fs::write(&path, value.to_string()).unwrap();
    Lowered(path, before)
}

impl Drop for Lowered {
    fn drop(&mut self) {
        fs::write(&self.0, &self.1).unwrap();
    }
}

#[track_caller]
fn sh(script: &str) {
    let output = Command::new("sh").args(["-ec", script]).output().unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
}

/// Waits until the exhausted resources are these, each written `severity subject`.
#[track_caller]
fn exhausted(wanted: &[&str]) -> Vec<Value> {
    wait_for(&format!("{wanted:?}"), || {
        // Only a Kubernetes node is judged, and an API makes it one.
        let arguments =
            ["check", "-o", "json", "--grace", "0s", "--api-url", "https://127.0.0.1:6443"];
        let output = Command::new(podsonde_binary()).args(arguments).output().unwrap();
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        let mut findings = report["findings"].as_array().unwrap().clone();
        findings.retain(|finding| finding["cause"] == "node-resource-exhausted");
        let line = |it: &Value| format!("{} {}", text(it, "severity"), text(it, "subject"));
        if findings.iter().map(line).eq(wanted.iter().copied()) {
            Ok(findings)
        } else {
            Err(report)
        }
    })
}

/// Sees the findings, confirms them, applies their fixes, and sees them clear.
#[track_caller]
fn is_found_and_fixed(wanted: &[&str]) {
    for finding in exhausted(wanted) {
        sh(text(&finding, "confirm"));
        sh(text(&finding, "fix").rsplit_once('\n').unwrap().1);
    }
    exhausted(&[]);
}

#[test]
fn a_full_conntrack_table_is_critical() {
    sh("modprobe nf_conntrack");
    let _limit = lower("net/netfilter/nf_conntrack_max", 200);
    sh("nft 'add table ip limits; add chain ip limits out { type filter hook output priority 0; }
             add rule ip limits out ct state new accept'");
    let _lifetime = lower("net/netfilter/nf_conntrack_udp_timeout", 600);
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    for port in 20_000..20_400 {
        let _may_be_dropped = socket.send_to(b"x", ("127.0.0.1", port));
    }
    is_found_and_fixed(&["critical conntrack"]);
    sh("nft delete table ip limits");
}

#[test]
fn a_full_neighbour_table_is_critical() {
    for (family, table, prefix) in
        [("ipv4", "arp_cache", "203.0.113."), ("ipv6", "ndisc_cache", "2001:db8::")]
    {
        let _limit = lower(&format!("net/{family}/neigh/default/gc_thresh3"), 200);
        sh(&format!(
            "ip link add crowd up type veth peer name crowd-far; ip link set crowd-far up
            ip ntable change name {table} dev crowd base_reachable 900000"
        ));
        // The kernel makes room while it can, and a change of carrier empties the table.
        wait_for("the kernel to refuse a neighbour", || {
            let add = format!(
                "for n in $(seq 250); do
                     echo neighbour replace {prefix}$n lladdr 02:00:00:00:00:02 dev crowd nud reachable
                 done | ip -force -batch -"
            );
            let errors = Command::new("sh").args(["-c", &add]).output().unwrap().stderr;
            let errors = String::from_utf8_lossy(&errors).into_owned();
            if errors.contains("No buffer space") { Ok(()) } else { Err(errors) }
        });
        is_found_and_fixed(&[&format!("critical neighbours-{family}")]);
        sh("ip link delete crowd");
    }
}

#[test]
fn used_up_inotify_instances_and_watches_are_critical() {
    let _instances = lower("fs/inotify/max_user_instances", 8);
    let held = Vec::from_iter(std::iter::from_fn(|| Inotify::init(InitFlags::IN_CLOEXEC).ok()));
    is_found_and_fixed(&["critical inotify-instances"]);

    let _watches = lower("fs/inotify/max_user_watches", 2);
    for directory in ["/run", "/etc"] {
        held[0].add_watch(directory, AddWatchFlags::IN_DELETE_SELF).unwrap();
    }
    is_found_and_fixed(&["critical inotify-watches"]);
}

#[test]
fn used_up_file_handles_are_critical() {
    let _held = Vec::from_iter((0..900).map(|_| fs::File::open("/dev/null").unwrap()));
    let _limit = lower("fs/file-max", 900);
    is_found_and_fixed(&["critical file-handles"]);
}

#[test]
fn process_ids_running_short_are_a_warning() {
    let gate = RwLock::new(());
    std::thread::scope(|scope| {
        let _closed = gate.write().unwrap();
        for _ in 0..900 {
            let parked = std::thread::Builder::new().stack_size(64 << 10);
            parked.spawn_scoped(scope, || drop(gate.read())).unwrap();
        }
        let load = fs::read_to_string("/proc/loadavg").unwrap();
        let tasks: u64 = load.split(['/', ' ']).nth(4).unwrap().parse().unwrap();
        let _limits =
            ["kernel/pid_max", "kernel/threads-max"].map(|it| lower(it, tasks * 100 / 93));
        is_found_and_fixed(&["warning pids", "warning threads"]);
    });
}
