//! System calls in awkward orders, and failures that the exit code hides.

use podsonde_lab::{Pod, wait_for};
use serde_json::json;

use super::rig::Step::{self, Close, Exit, HangUp, ReadNothing};
use super::rig::{PLUGIN, Rig, SOCKET, WHOLE, assert_has, begin, records};
use super::rig::{connect, listen, post, print_error, reply};

pub fn any_split_of_the_bytes_gives_the_same_record(rig: &Rig) {
    for piece in [1, 2, 5, 11, 4096] {
        let script = [
            listen(),
            connect(0),
            ReadNothing(0),
            post(0, "/cni?token=x", "{}", piece),
            ReadNothing(0),
            reply(0, 400, "no such network", piece),
            print_error("it \"broke\"", piece),
            Exit(1),
        ];
        let socket = json!({"path": SOCKET, "request": "POST /cni", "status": 400, "errno": null,
            "count": 1, "no_reply": false, "reply": "no such network"});
        let expected = json!({"schema": 1, "command": "ADD", "plugin": PLUGIN, "namespace": "shop",
            "pod": "web", "result": "failed", "exit_code": 1, "message": "it \"broke\"",
            "truncated": false, "delegates": [], "sockets": [socket]});
        assert_has(&rig.call("ADD", &script), expected);
    }
}

pub fn a_request_in_partial_writes_is_one_request(rig: &Rig) {
    let body = "POST /inner HTTP/1.1\r\n".repeat(50_000);
    let script = [listen(), connect(0), post(0, "/cni", &body, WHOLE), reply(0, 200, "", WHOLE)];
    let sockets = json!([{"request": "POST /cni", "status": 200, "count": 1}]);
    assert_has(&rig.call("ADD", &script), json!({"result": "ok", "sockets": sockets}));
}

pub fn a_chunked_error_reply_is_joined(rig: &Rig) {
    let text = "HTTP/1.1 400 Bad Request\r\nTransfer-Encoding: chunked\r\n\r\n\
        4\r\nno I\r\nb\r\nP addresses\r\n0\r\n\r\n";
    let chunks = Step::Receive { on: 0, text: text.to_owned(), piece: 7 };
    let call =
        rig.call("ADD", &[listen(), connect(0), post(0, "/cni", "", WHOLE), chunks, Exit(1)]);
    assert_eq!(call["message"], "CNI request failed with status 400: 'no IP addresses'");
}

pub fn a_reused_descriptor_is_not_taken_for_its_old_socket(rig: &Rig) {
    let script = [
        listen(),
        connect(0),
        post(0, "/healthz", "", WHOLE),
        reply(0, 200, "", WHOLE),
        Close(0),
        Step::UseFile("POST /file HTTP/1.1\r\n".to_owned()),
        Step::UseFile("HTTP/1.1 500 File\r\n\r\n".to_owned()),
        connect(1),
        post(1, "/cni", "", WHOLE),
        reply(1, 200, "", WHOLE),
    ];
    let sockets = json!([
        {"request": "POST /healthz", "status": 200, "count": 1},
        {"request": "POST /cni", "status": 200, "count": 1},
    ]);
    assert_has(
        &rig.call("ADD", &script),
        json!({"result": "ok", "truncated": false, "sockets": sockets}),
    );
}

pub fn two_connections_at_once_keep_their_own_replies(rig: &Rig) {
    let send = |on, text: &str| Step::Send { on, text: text.to_owned(), piece: WHOLE };
    let script = [
        listen(),
        connect(0),
        connect(1),
        send(0, "POST /fi"),
        send(1, "GET /sec"),
        send(0, "rst HTTP/1.1\r\n\r\n"),
        send(1, "ond HTTP/1.1\r\n\r\n"),
        reply(1, 404, "missing", WHOLE),
        reply(0, 200, "", WHOLE),
    ];
    let sockets = json!([
        {"request": "POST /first", "status": 200, "reply": null},
        {"request": "GET /second", "status": 404, "reply": "missing"},
    ]);
    assert_has(&rig.call("ADD", &script), json!({"sockets": sockets}));
}

pub fn each_request_on_a_kept_connection_has_its_status(rig: &Rig) {
    let round = |path, status, body| [post(0, path, "{}", WHOLE), reply(0, status, body, 3)];
    let rounds =
        [round("/config", 200, "a"), round("/ipam", 502, "full"), round("/config", 200, "b")];
    let script = [&[listen(), connect(0)], rounds.as_flattened(), &[HangUp(0)]].concat();
    let sockets = json!([
        {"request": "POST /ipam", "status": 502, "reply": "full", "count": 1},
        {"request": "POST /config", "status": 200, "reply": null, "count": 2, "no_reply": false},
    ]);
    assert_has(&rig.call("ADD", &script), json!({"sockets": sockets}));
}

pub fn more_open_connections_than_are_followed_are_marked(rig: &Rig) {
    let script: Vec<_> = [listen()].into_iter().chain((0..9).map(connect)).collect();
    assert_has(&rig.call("ADD", &script), json!({"result": "unknown", "truncated": true}));
}

pub fn the_pod_is_found_behind_100_kib_of_environment(rig: &Rig) {
    // Variables are passed in the order of their names, so these come before `CNI_`.
    let one_long = Pod::new("big/one").env("A", &"CNI_ARGS=K8S_POD_NAME=x;".repeat(4500));
    let many_short = (0..5200)
        .fold(Pod::new("big/many"), |pod, n| pod.env(&format!("A{n:04}"), "0123456789abcd"));
    for pod in [one_long, many_short] {
        let expected =
            json!({"pod": pod.name, "pod_uid": pod.uid, "result": "ok", "truncated": false});
        assert_has(&rig.call_for(&pod, "ADD", &[]), expected);
    }
}

pub fn an_error_beyond_the_limit_is_cut_and_says_so(rig: &Rig) {
    let call = rig.call("ADD", &[print_error(&"long words ".repeat(2000), 3000), Exit(1)]);
    assert_has(&call, json!({"result": "failed", "truncated": true}));
    assert!(call["message"].as_str().unwrap().starts_with("long words long"), "{call}");
}

pub fn a_pod_name_that_is_cut_is_left_out(rig: &Rig) {
    let args = format!("K8S_POD_NAMESPACE=shop;PAD={};K8S_POD_NAME=web-frontend", "x".repeat(2003));
    let call = rig.call_for(&Pod::new("web").env("CNI_ARGS", &args), "ADD", &[]);
    assert_has(&call, json!({"namespace": "shop", "pod": null, "truncated": true}));
}

pub fn a_multus_del_that_was_refused_is_a_failure_despite_exit_0(rig: &Rig) {
    let script = [listen(), connect(0), post(0, "/cni", "", WHOLE), reply(0, 400, "busy", WHOLE)];
    let message = "CNI request failed with status 400: 'busy'";
    assert_has(
        &rig.call("DEL", &script),
        json!({"result": "failed", "exit_code": 0, "message": message}),
    );
}

pub fn another_daemon_may_refuse_a_del_harmlessly(rig: &Rig) {
    let socket = || "/run/other/agent.sock".to_owned();
    let (listen, connect) = (Step::Listen(socket()), Step::Connect(0, socket()));
    let script = [listen, connect, post(0, "/endpoint", "", WHOLE), reply(0, 404, "gone", WHOLE)];
    assert_has(&rig.call("DEL", &script), json!({"result": "ok", "message": null}));
}

pub fn a_daemon_that_closes_before_the_request_is_seen(rig: &Rig) {
    let call = rig.call("DEL", &[listen(), connect(0), HangUp(0)]);
    let sockets = json!([{"request": null, "status": null, "no_reply": true}]);
    assert_has(&call, json!({"result": "failed", "cause": "cni-daemon-down", "sockets": sockets}));
}

pub fn a_missing_socket_has_its_errno(rig: &Rig) {
    let missing = || Step::Connect(0, "/run/none/multus.sock".to_owned());
    let call = rig.call("ADD", &[missing(), missing(), print_error("timed out", WHOLE), Exit(1)]);
    assert_has(
        &call,
        json!({"cause": "cni-daemon-down", "sockets": [{"errno": "ENOENT", "count": 2}]}),
    );
}

pub fn a_killed_plugin_has_its_signal(rig: &Rig) {
    let expected = json!({"result": "failed", "exit_code": null, "signal": 9,
        "message": "killed by SIGKILL", "cause": "cni-plugin-crashed"});
    assert_has(&rig.call("ADD", &[Step::Raise(libc::SIGKILL)]), expected);
}

pub fn a_plugin_that_prints_no_cni_error_has_its_stderr(rig: &Rig) {
    let call = rig.call("ADD", &[Step::Stderr("panic: nil map\n".to_owned()), Exit(2)]);
    let message = "netplugin failed: panic: nil map";
    assert_has(&call, json!({"exit_code": 2, "message": message, "cause": "cni-plugin-crashed"}));
}

pub fn every_verb_is_named(rig: &Rig) {
    for verb in ["ADD", "DEL", "CHECK", "STATUS", "GC"] {
        assert_has(&rig.call(verb, &[]), json!({"result": "ok", "exit_code": 0, "cause": null}));
    }
}

pub fn a_hung_call_shows_as_running_and_then_ends_under_the_same_id(rig: &Rig) {
    let (pod, release) = (Pod::new("shop/hung"), "/run/release");
    let script =
        [listen(), connect(0), post(0, "/cni", "", WHOLE), Step::WaitFor(release.to_owned())];
    let _plugin = begin(&rig.node, &mut rig.node.cni_command(PLUGIN, "ADD", &pod), &script);
    let running = wait_for("a running call", || {
        records(&rig.traces[0]).into_iter().find(|call| call["pod"] == "hung").ok_or("none")
    });
    let sockets = json!([{"request": "POST /cni", "status": null, "no_reply": false}]);
    assert_has(&running, json!({"result": "running", "exit_code": null}));
    rig.node.write(release, "");
    assert_has(
        &rig.record(&pod, "ADD"),
        json!({"result": "ok", "id": running["id"], "sockets": sockets}),
    );
}
