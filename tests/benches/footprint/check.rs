//! `check` and the commands that an engineer would type instead, at three sizes of node.

use podsonde_lab::bench::{self, target};
use podsonde_lab::{API_NAME, NODE_ADDRESS, Node, UPSTREAM_DNS, podsonde_binary};

use crate::{add_pod_veths, plug_into_ovs};

const RUNS: usize = 15;

/// Medians, in milliseconds.
struct Time {
    wall: f64,
    cpu: f64,
}

/// bash does the timing, so that entering the node is not counted.
fn time(node: &Node, script: &str) -> Time {
    let timed = format!("TIMEFORMAT='%3R %3U %3S'; time {{ {script}; }} >/dev/null");
    let output = node.output(node.command("bash").args(["-ec", &timed])).assert_success();
    let words = output.stderr.lines().last().unwrap_or_default().split(' ');
    let ms: Vec<_> = words.map(|word| word.parse::<f64>().expect("seconds") * 1e3).collect();
    Time { wall: ms[0], cpu: ms[1] + ms[2] }
}

fn median(runs: &[Time]) -> Time {
    let middle = |of: fn(&Time) -> f64| bench::median(runs.iter().map(of));
    Time { wall: middle(|run| run.wall), cpu: middle(|run| run.cpu) }
}

/// Runs the two in turn, and gives the time of `check`.
fn compare(node: &Node, size: &str) -> Time {
    let ours = format!("'{}' check", podsonde_binary().display());
    let theirs = format!(
        "ip -d link; ip address; ip route; ovs-vsctl show; ovs-appctl bond/show; ovs-appctl lacp/show
         dig {API_NAME} @{NODE_ADDRESS}; dig {API_NAME} @{UPSTREAM_DNS}
         curl -ks https://{API_NAME}:6443/readyz"
    );
    node.wait_until_healthy();
    let runs = (0..RUNS).map(|_| (time(node, &ours), time(node, &theirs)));
    let (check, shell): (Vec<_>, Vec<_>) = runs.unzip();
    let (check, shell) = (median(&check), median(&shell));
    println!(
        "{size}: check {:.0} ms ({:.0} of CPU), the shell {:.0} ms ({:.0} of CPU)",
        check.wall, check.cpu, shell.wall, shell.cpu
    );
    target("time, as a share of the shell's", check.wall / shell.wall, 0.5);
    target("CPU, as a share of the shell's", check.cpu / shell.cpu, 0.5);
    check
}

pub fn against_the_shell() {
    let node = Node::openshift();
    let (mut links, mut before) = (0, None::<Time>);
    for size in [50, 500, 5000] {
        add_pod_veths(&node, links..size);
        links = size;
        let now = compare(&node, &format!("{size} links"));
        if let Some(before) = before {
            target("CPU for ten times the links, as a factor", now.cpu / before.cpu, 10.0);
        }
        before = Some(now);
    }
    drop(node);

    // The userspace datapath polls every port, so 5,000 of them would measure only that.
    let node = Node::openshift();
    add_pod_veths(&node, 0..500);
    plug_into_ovs(&node, 0..500);
    compare(&node, "500 links, each a port of br-int");
}
