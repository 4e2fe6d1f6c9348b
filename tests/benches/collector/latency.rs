//! From a failed ADD on a lab node to its root cause in `status`, with the real agent.

use std::time::{Duration, Instant};

use podsonde_lab::{Node, Reply, Service, wait_until};

const FAILURES: u32 = 20;

pub fn run() {
    let node = Node::openshift();
    let _collector = node.start_collector(&[]);
    let agent = node.start_reporting_agent(&[]);
    agent.wait_for_stderr("watching");
    node.publish_api_name(false);
    node.reply_always(Service::Multus, Reply::PodNotFound);
    let one = |index| {
        std::thread::sleep(Duration::from_millis(fastrand::u64(..1000)));
        let pod = format!("pod-{index}");
        node.add_pod(pod.as_str());
        let failed = Instant::now();
        wait_until("the failure in status", || {
            let status = node.ask_collector(&["status", "-o", "json"]).json();
            let mut failures = status["nodes"][0]["failures"].as_array().into_iter().flatten();
            failures.any(|it| it["pod"] == *pod && it["root_cause"] == "api-dns-failure")
        });
        failed.elapsed().as_secs_f64()
    };
    let (median, worst) = crate::spread((0..FAILURES).map(one).collect());
    println!("from a failure to its root cause in status, median of {FAILURES}: {median:.2} s");
    crate::target("the slowest, s", worst, 3.0);
}
