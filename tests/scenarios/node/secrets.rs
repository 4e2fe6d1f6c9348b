//! No secret that crosses the node reaches an output, a log, a store or a metric.

use podsonde_lab::{MULTUS_CONFIG, Node, OVN_TOKEN, Pod, Reply, Service, wait_until};

#[test]
fn planted_secrets_appear_nowhere() {
    assert!(OVN_TOKEN.contains("planted"));
    let node = Node::openshift();
    let verbose = ["--log-level", "trace"];
    let (collector, agent) = (node.start_collector(&verbose), node.start_reporting_agent(&verbose));
    node.wait_for_metric(&["podsonde_source_up", "trace", " 1"]);
    let traces =
        ["text", "json"].map(|format| node.start_trace(&["-o", format, "--log-level=trace"]));
    let check = node.spawn(&mut node.podsonde(&[
        "check",
        "--trace=10m",
        "--save=/run/saved.json",
        "--log-level=trace",
    ]));
    check.wait_for_stderr("tracing");

    let config = node.read(MULTUS_CONFIG).replacen('{', r#"{"note": "planted-in-stdin", "#, 1);
    let pod = |name| {
        Pod::new(name)
            .env("HTTPS_PROXY", "http://u:planted-in-env@proxy")
            .env("KEY", "planted-too")
            .config(&config)
    };
    node.add_pod(pod("served")).assert_success();
    node.reply_next(Service::Multus, Reply::error("Get \"https://api\": proxyconnect tcp: http://admin:planted-in-url@proxy:3128: i/o timeout"));
    let failed = node.add_pod(pod("proxied"));
    assert!(
        failed.stdout.contains("planted-in-url") && failed.stdout.contains("planted-in-stdin"),
        "{failed}"
    );
    let body = format!(r#"{{"KubeAuth":{{"kube-api-token":"{OVN_TOKEN}"}},"Result":"#);
    node.reply_next(
        Service::Ovn,
        Reply::Raw(
            format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len()).into(),
        ),
    );
    assert_eq!(node.add_pod(pod("garbled")).code, 1);
    wait_until("both failures in the collector", || {
        let status = node.ask_collector(&["status", "-ojson"]).stdout;
        status.contains("proxied") && status.contains("garbled")
    });

    let mut seen = vec![node.metrics()];
    for format in ["text", "json", "junit"] {
        seen.push(node.ask_collector(&["status", "-o", format]).to_string());
        seen.push(node.run(&["check", "-o", format]).to_string());
    }
    seen.push(node.ask_collector(&["why", "default/proxied"]).to_string());
    for process in traces.iter().chain([&check]) {
        let output = process.stop().to_string();
        assert!(output.contains("proxied"), "{output}");
        seen.push(output);
    }
    seen.extend([agent.stop().to_string(), collector.stop().to_string()]);
    for text in seen {
        assert!(!text.contains("planted"), "{text}");
    }
    let search = |word| {
        node.try_sh(&format!("grep -rla --exclude=podsonde {word} /var/lib/podsonde /var/lib/podsonde-collector /run/saved.json")).stdout
    };
    assert!(search("proxied").lines().count() >= 3);
    assert_eq!(search("planted"), "");
}
