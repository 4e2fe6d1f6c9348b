//! What must not leave the kernel, and who is not a CNI plugin.

use std::os::unix::process::CommandExt;
use std::process::Command;

use podsonde_lab::Pod;
use serde_json::json;

use super::rig::Step::{self, Exit};
use super::rig::{
    PLUGIN, Rig, WHOLE, assert_has, begin, connect, listen, post, print_error, reply,
};
use super::ring;

/// The same call, through another program.
fn through(rig: &Rig, call: &Command, wrapper: &[&str]) -> Command {
    let mut command = rig.node.command(wrapper[0]);
    command.args(&wrapper[1..]).arg(call.get_program());
    command.envs(call.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command
}

fn install_script(rig: &Rig, name: &str, script: &str) {
    rig.node.write("/run/script", script);
    rig.node.sh(&format!("install /run/script {}/{name}", rig.node.plugin_directory()));
}

pub fn nothing_of_impostors_or_other_processes_reaches_the_ring(rig: &Rig) {
    let sizes = || rig.traces.iter().map(|trace| ring::contents(trace).len()).collect::<Vec<_>>();
    let before = sizes();
    let call = || rig.node.cni_command(PLUGIN, "ADD", &Pod::new("impostor"));
    let script =
        [listen(), connect(0), post(0, "/cni", "", WHOLE), reply(0, 400, "no", WHOLE), Exit(7)];
    let run = |command: &mut Command, script: &[Step]| {
        let output = begin(&rig.node, command, script).wait();
        assert_eq!(output.code, 7, "{output}");
    };

    run(call().uid(65534), &[print_error("not root", WHOLE), Exit(7)]);
    run(&mut through(rig, &call(), &["unshare", "--net"]), &script);
    run(call().env_remove("CNI_COMMAND").env("CNI_COMMANDS", "ADD"), &script);
    run(call().env_remove("CNI_COMMAND").env("A", "CNI_COMMAND=ADD"), &script);
    run(call().env_remove("CNI_PATH"), &script);
    for path in
        ["", "/", "/opt/cni", "/opt/cni/bi", "/opt/cni/bin2:/opt", "/opt/cni/bin/multus-shim"]
    {
        run(call().env("CNI_PATH", path), &script);
    }
    assert_eq!(sizes(), before);

    rig.call("ADD", &script);
    assert!(sizes().iter().zip(before).all(|(&now, before)| now > before));
}

pub fn a_plugin_is_found_in_any_spelling_of_its_search_path(rig: &Rig) {
    for path in ["/opt/cni/bin/", "/usr/libexec/cni::/opt//cni/bin//", "/opt/cni/bin:/other"] {
        let pod = Pod::new("web").env("CNI_PATH", path);
        assert_eq!(rig.call_for(&pod, "ADD", &[])["result"], "ok");
    }
}

pub fn a_wrapper_script_is_one_call_without_its_helpers(rig: &Rig) {
    let directory = rig.node.plugin_directory();
    let wrapper = format!("#!/bin/sh\n/bin/echo helper >&2\nexec {directory}/{PLUGIN}\n");
    install_script(rig, "wrapper", &wrapper);
    let pod = Pod::new("web");
    begin(&rig.node, &mut rig.node.cni_command("wrapper", "ADD", &pod), &[Exit(3)]).wait();
    let message = "netplugin failed with no error message";
    let expected =
        json!({"plugin": "wrapper", "exit_code": 3, "message": message, "delegates": []});
    assert_has(&rig.record(&pod, "ADD"), expected);
}

pub fn a_shell_plugin_keeps_its_redirected_output_apart(rig: &Rig) {
    let script = "#!/bin/sh\necho discarded >/dev/null\necho logged >&2\nexit 1\n";
    install_script(rig, "shell", script);
    let pod = Pod::new("web");
    begin(&rig.node, &mut rig.node.cni_command("shell", "ADD", &pod), &[]).wait();
    assert_eq!(rig.record(&pod, "ADD")["message"], "netplugin failed: logged");
}

pub fn no_environment_request_body_or_good_reply_reaches_the_ring(rig: &Rig) {
    // In pieces of one byte a secret would be unreadable, so the test looks for each of its bytes.
    const SECRET: &str = "☃☃☃☃";
    let pod = Pod::new("web").env("HTTPS_PROXY", SECRET).env("CNI_NETWORK_CONFIG", SECRET);
    let long = SECRET.repeat(100);
    let script = [
        listen(),
        connect(0),
        post(0, &format!("/cni?token={SECRET}"), &long, WHOLE),
        reply(0, 400, "a plain error", WHOLE),
        post(0, "/cni", &format!("GET /{SECRET} HTTP/1.1"), 1),
        reply(0, 200, &format!("HTTP/1.1 400 {long}"), 1),
        connect(1),
        Step::Send { on: 1, text: format!("{{\"token\":\"{SECRET}\"}}\n"), piece: WHOLE },
        Step::Receive { on: 1, text: long.clone(), piece: WHOLE },
        Step::UseFile(long),
    ];
    rig.call_for(&pod, "ADD", &script);
    for trace in &rig.traces {
        let payloads = ring::payloads(&ring::contents(trace));
        assert!(String::from_utf8_lossy(&payloads).contains("a plain error"));
        assert!(!payloads.iter().any(|byte| SECRET.as_bytes().contains(byte)));
    }
}
