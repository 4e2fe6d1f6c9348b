//! Replays what the real Multus shim did, byte for byte.

use std::fs;

use podsonde_lab::data;
use serde_json::{Value, json};

use super::rig::{Rig, Step, WHOLE, assert_has, connect, listen};

/// Go's buffers.
const PIECE: usize = 4096;

fn script(case: &str) -> Vec<Step> {
    let file =
        |name: &str| fs::read_to_string(data(&format!("captures/multus/{case}/{name}"))).ok();
    let mut script = vec![listen()];
    for on in [1, 2] {
        let Some(text) = file(&format!("conn{on}.request.bin")) else { break };
        script.extend([connect(on), Step::ReadNothing(on), Step::Send { on, text, piece: PIECE }]);
        let reply = file(&format!("conn{on}.response.bin"));
        script.push(reply.map_or(Step::HangUp(on), |text| Step::Receive {
            on,
            text,
            piece: PIECE,
        }));
        script.push(Step::Close(on));
    }
    script.push(Step::Unlisten);
    script.extend((0..refusals(case)).map(|_| connect(0)));
    script.extend(file("stderr").map(Step::Stderr));
    script.extend(file("stdout").map(|text| Step::Stdout { text, piece: WHOLE }));
    script.push(Step::Exit(i32::from(file("result").unwrap().starts_with("rc=1"))));
    script
}

/// The recording of the 60 s wait lists only its first connects.
fn refusals(case: &str) -> usize {
    match case {
        "daemon-down-del" => 1,
        "daemon-down-stale-socket" => 600,
        _ => 0,
    }
}

fn expected(case: &str) -> Value {
    let served = |status: Value| {
        json!([{"request": "POST /healthz", "status": 200},
            {"request": "POST /cni", "no_reply": status.is_null(), "status": status}])
    };
    let refused = json!([{"request": null, "errno": "ECONNREFUSED", "count": refusals(case)}]);
    let (cause, exit_code, sockets) = match case {
        "success" | "success-big-env" | "del" => {
            return json!({"result": "ok", "cause": null, "message": null, "sockets": served(json!(200))});
        }
        "pod-not-found" => ("pod-not-found", 0, served(json!(200))),
        "closed-with-no-reply" => ("cni-daemon-down", 1, served(Value::Null)),
        "daemon-down-del" => ("cni-daemon-down", 0, refused),
        "daemon-down-stale-socket" => ("cni-daemon-down", 1, refused),
        "uid-mismatch" => ("pod-uid-mismatch", 1, served(json!(400))),
        "nad-missing" => ("network-attachment-missing", 1, served(json!(400))),
        "range-exhausted" => ("ipam-exhausted", 1, served(json!(400))),
        "nxdomain-pod-cached" | "nxdomain-pod-not-cached" => {
            ("api-dns-failure", 1, served(json!(400)))
        }
        _ => panic!("nothing is expected of the recording {case}"),
    };
    json!({"result": "failed", "cause": cause, "exit_code": exit_code, "truncated": false, "sockets": sockets})
}

pub fn every_recording_of_multus_gives_its_cause(rig: &Rig) {
    let entries = fs::read_dir(data("captures/multus")).unwrap().flatten();
    let cases: Vec<_> =
        entries.filter(|entry| entry.path().is_dir()).map(|entry| entry.file_name()).collect();
    assert_eq!(cases.len(), 12);
    for case in cases.iter().map(|case| case.to_str().unwrap()) {
        let call = rig.call(if case.ends_with("del") { "DEL" } else { "ADD" }, &script(case));
        assert_has(&call, expected(case));
        assert!(!call.to_string().contains("clusterNetwork"), "StdinData is in {call}");
    }
}
