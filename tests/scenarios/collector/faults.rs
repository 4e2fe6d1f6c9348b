//! Seeded faults between a real agent and a real collector, in three network namespaces.

use std::collections::BTreeSet;
use std::time::Duration;

use podsonde_lab::Relay;
use rusqlite::{Connection, OpenFlags};

use super::*;

const ADDRESS: &str = "127.0.0.1:9748";

#[derive(Debug, Clone, Copy)]
enum Fault {
    KillAgent,
    WipeAgent,
    KillCollector,
    EmptyCollector,
    MoveCollector,
    Partition,
    BlackHole,
}

use Fault::*;
const FAULTS: [Fault; 7] =
    [KillAgent, WipeAgent, KillCollector, EmptyCollector, MoveCollector, Partition, BlackHole];

struct Run {
    node: Node,
    /// The collector is on the first.
    hosts: [Node; 2],
    network: Relay,
    agent: Process,
    collector: Process,
    random: fastrand::Rng,
    pods: u32,
}

/// The pods whose failures are committed in a store.
fn committed(host: &Node, file: &str) -> BTreeSet<String> {
    let read = || -> rusqlite::Result<_> {
        let db = Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        let mut pods = db.prepare("SELECT pod FROM entries WHERE key LIKE 'attempt/%'")?;
        pods.query_map([], |row| row.get(0))?.collect()
    };
    wait_for("a readable store", || host.enter(read))
}

impl Run {
    fn new(seed: u64) -> Self {
        let (node, hosts) = (failing_node(), [Node::named("a"), Node::named("b")]);
        let network = Relay::new(&node, ADDRESS, &hosts[0], ADDRESS);
        let (collector, agent) = (hosts[0].start_collector(&[]), watching_agent(&node));
        Self {
            node,
            hosts,
            network,
            agent,
            collector,
            random: fastrand::Rng::with_seed(seed),
            pods: 0,
        }
    }

    fn on_node(&self) -> BTreeSet<String> {
        committed(&self.node, &format!("{STATE_DIR}/history.db"))
    }

    fn at_collector(&self) -> BTreeSet<String> {
        committed(&self.hosts[0], &format!("{DATA_DIR}/collector.db"))
    }

    fn fail_a_pod(&mut self) -> String {
        self.pods += 1;
        let name = format!("pod-{}", self.pods);
        assert_ne!(self.node.add_pod(name.as_str()).code, 0);
        name
    }

    /// Returns at a random point of a failure's way: before its commit, or in its delivery.
    fn keep_failing(&mut self) {
        let pod = self.fail_a_pod();
        self.fail_a_pod();
        wait_for_value("the agent to commit", || self.on_node(), |pods| pods.contains(&pod));
        self.fail_a_pod();
        std::thread::sleep(Duration::from_millis(self.random.u64(..400)));
    }

    /// Gives the pods that have a committed copy which this fault does not destroy.
    fn suffer(&mut self, fault: Fault) -> BTreeSet<String> {
        match fault {
            KillAgent | WipeAgent => self.agent.kill(),
            KillCollector | EmptyCollector | MoveCollector => self.collector.kill(),
            Partition => self.network.stop(),
            BlackHole => self.network.hang(),
        }
        let owed = match fault {
            WipeAgent => self.at_collector(),
            EmptyCollector | MoveCollector => self.on_node(),
            _ => &self.on_node() | &self.at_collector(),
        };
        match fault {
            WipeAgent => drop(self.node.sh(&format!("rm -r {STATE_DIR}"))),
            EmptyCollector => drop(self.hosts[0].sh(&format!("rm -r {DATA_DIR}"))),
            MoveCollector => {
                self.network.stop();
                self.hosts.swap(0, 1);
                self.network = Relay::new(&self.node, ADDRESS, &self.hosts[0], ADDRESS);
            }
            _ => {}
        }
        match fault {
            KillAgent | WipeAgent => self.agent = watching_agent(&self.node),
            KillCollector | EmptyCollector | MoveCollector => {
                self.fail_a_pod();
                self.collector = self.hosts[0].start_collector(&[]);
                self.collector.wait_for_stderr("listening on");
            }
            Partition | BlackHole => {
                self.keep_failing();
                self.network.start();
            }
        }
        owed
    }

    fn assert_delivered_once(&self, owed: &BTreeSet<String>) {
        let complete = |found: &BTreeMap<_, _>| owed.iter().all(|pod| found.contains_key(pod));
        let found = wait_for_value(&format!("{owed:?}"), || failures(&self.hosts[0]), complete);
        assert!(found.values().all(|count| *count == 1), "{found:?}");
    }
}

/// `PODSONDE_LAB_SEED` tries another order and timing.
#[test]
fn nothing_committed_is_lost_or_counted_twice() {
    let seed = std::env::var("PODSONDE_LAB_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut run = Run::new(seed);
    let mut faults = FAULTS;
    run.random.shuffle(&mut faults);
    for fault in faults {
        println!("seed {seed}: {fault:?}");
        run.keep_failing();
        let owed = run.suffer(fault);
        run.assert_delivered_once(&owed);
    }
    run.keep_failing();
    run.assert_delivered_once(&run.on_node());
}

#[test]
fn the_time_when_the_agent_was_down_reaches_the_collector_as_a_gap() {
    let node = failing_node();
    let _collector = node.start_collector(&[]);
    let agent = watching_agent(&node);
    node.add_pod("web");
    wait_for_failures(&node, &["web"]);
    agent.kill();
    let down = jiff::Timestamp::now();

    let _agent = watching_agent(&node);
    let gap = || timeline(&node, "worker-2").into_iter().find(|entry| entry["kind"] == "gap");
    let gap = wait_for("a gap", || gap().ok_or("none"));
    let time = |field: &str| gap[field].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert!(time("time") <= down && down <= time("until"), "{gap} does not cover {down}");
}
