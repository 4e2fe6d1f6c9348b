//! The options of `podsonde trace`, and how it ends.

use podsonde_lab::{Node, Pod, Process, Signal, podsonde_binary};
use serde_json::{Value, json};

use super::rig::{
    PLUGIN, Rig, Step, WHOLE, assert_has, begin, print_error, records, scripted_node,
};

fn call(node: &Node, pod: &Pod, verb: &str, script: &[Step]) -> Process {
    begin(node, &mut node.cni_command(PLUGIN, verb, pod), script)
}

fn pods_shown(trace: &Process) -> Vec<Value> {
    trace.stop().assert_success();
    records(trace).iter().map(|call| call["pod"].clone()).collect()
}

#[test]
fn filters_select_by_result_namespace_pod_and_duration() {
    let node = scripted_node();
    let filters: [(&[&str], &[&str]); 7] = [
        (&[], &["web-1", "db-1", "web-2"]),
        (&["--all"], &["web-1", "db-1", "web-2", "version"]),
        (&["--failed"], &["db-1"]),
        (&["-n", "shop"], &["web-1", "db-1"]),
        (&["--pod", "web"], &["web-1", "web-2"]),
        (&["--pod", "blog/web"], &["web-2"]),
        (&["--min-duration", "1h"], &[]),
    ];
    let traces = filters.map(|(filter, _)| node.start_trace(&[&["-o", "json"], filter].concat()));
    call(&node, &Pod::new("shop/web-1"), "ADD", &[]).wait();
    call(&node, &Pod::new("shop/db-1"), "ADD", &[Step::Exit(1)]).wait();
    call(&node, &Pod::new("blog/web-2"), "DEL", &[]).wait();
    call(&node, &Pod::new("version").env("CNI_PATH", "dummy"), "VERSION", &[]).wait();
    for (trace, (filter, pods)) in traces.iter().zip(filters) {
        let mut shown = pods_shown(trace);
        // On a loaded machine, any call can be slow enough to be shown twice.
        shown.dedup();
        assert_eq!(shown, pods, "{filter:?}");
    }
}

#[test]
fn a_hung_call_is_shown_once_it_has_run_for_the_least_duration() {
    let node = scripted_node();
    let trace = node.start_trace(&["-o", "json", "--min-duration", "6s"]);
    let _plugin = call(&node, &Pod::new("slow"), "ADD", &[Step::WaitFor("/never".to_owned())]);
    trace.wait_for_stdout("}\n");
    let shown = &records(&trace)[0];
    assert!(shown["result"] == "running" && shown["duration_ms"].as_u64() >= Some(6000), "{shown}");
}

#[test]
fn a_call_that_is_running_at_the_end_is_shown() {
    let node = scripted_node();
    let trace = node.start_trace(&["-o", "json", "--min-duration", "20ms"]);
    let script = [Step::Stderr("begun\n".to_owned()), Step::WaitFor("/never".to_owned())];
    let plugin = call(&node, &Pod::new("slow"), "ADD", &script);
    plugin.wait_for_stderr("begun");
    node.sh("sleep 0.02");
    trace.signal(Signal::SIGINT);
    trace.wait().assert_success();
    assert_has(&records(&trace)[0], json!({"pod": "slow", "result": "running"}));
}

#[test]
fn it_ends_after_its_duration_or_when_its_reader_goes() {
    let node = scripted_node();
    assert_eq!(node.run(&["trace", "--duration", "10ms"]).assert_success().stdout, "");

    let script = format!("'{}' trace | true", podsonde_binary().display());
    let pipeline = node.spawn(node.command("sh").args(["-c", &script]));
    pipeline.wait_for_stderr("tracing");
    podsonde_lab::wait_until("the pipeline to end", || {
        call(&node, &Pod::new("web"), "ADD", &[]).wait();
        !pipeline.is_running()
    });
    assert!(!pipeline.wait().stderr.contains("cannot"));
}

#[test]
fn outside_text_cannot_move_the_cursor_or_forge_a_line() {
    let node = scripted_node();
    let trace = node.start_trace(&[]);
    let script = [print_error("a\u{1b}[2J\nforged", WHOLE), Step::Exit(1)];
    call(&node, &Pod::new("x\u{1b}[H\nforged"), "ADD", &script).wait();
    let page = trace.stop().stdout;
    assert!(
        page.contains("FAILED") && !page.contains('\u{1b}') && !page.contains("\nforged"),
        "{page}"
    );
}

#[test]
fn what_overflows_the_ring_is_counted_and_no_call_stays_running() {
    let rig = Rig::on(scripted_node(), &["auto"]);
    let (trace, early) = (&rig.traces[0], Pod::new("early"));
    let script = [Step::Stderr("begun\n".to_owned()), Step::WaitFor("/run/release".to_owned())];
    let plugin = call(&rig.node, &early, "ADD", &script);
    plugin.wait_for_stderr("begun");
    trace.signal(Signal::SIGSTOP);
    // A byte to an event, so that the ring is left with no room for even an exit.
    let noisy = [print_error(&"x".repeat(8000), 1), Step::Exit(1)];
    for _ in 0..3 {
        call(&rig.node, &Pod::new("noisy"), "ADD", &noisy).wait();
    }
    for _ in 0..2 {
        call(&rig.node, &Pod::new("noisy"), "ADD", &[]).wait();
    }
    rig.node.write("/run/release", "");
    plugin.wait();
    trace.signal(Signal::SIGCONT);

    trace.wait_for_stderr("events lost");
    assert_has(&rig.record(&early, "ADD"), json!({"result": "unknown", "truncated": true}));
    assert_has(&rig.call("ADD", &[]), json!({"result": "ok", "truncated": false}));
}
