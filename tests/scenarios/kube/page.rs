//! `podsonde ui`, as a browser and as a stranger see it.

use std::io::{Read, Write};
use std::net::TcpStream;

use podsonde_lab::{
    AGENT_TOKEN_FILE, COLLECTOR_URL, ControlPlane, Datapath, Node, Pod, Process, READER_TOKEN_FILE,
    Relay, Reply, Service, wait_for, wait_until,
};
use serde_json::{Value, json};

use super::browser::Browser;
use super::reports::{batch, failure, finding, report};

const PAGE: &str = "127.0.0.1:8080";

/// Also gives the link that it prints.
fn start_ui(node: &Node) -> (Process, String) {
    let flags =
        ["ui", "--listen", PAGE, "--collector", COLLECTOR_URL, "--token-file", READER_TOKEN_FILE];
    let ui = node.spawn(&mut node.podsonde(&flags));
    wait_until("the link", || ui.stdout().ends_with('\n'));
    let link = ui.stdout().trim().to_owned();
    (ui, link)
}

fn send(node: &Node, token: &str, report: &Value) {
    let (url, bearer) = (
        format!("{COLLECTOR_URL}/agent/v1/batch"),
        format!("Authorization: Bearer {}", token.trim()),
    );
    let reply =
        node.request("POST", &url, &[&bearer], batch(report).to_string().as_bytes()).unwrap();
    assert_eq!(reply.status, 200, "{}", reply.body);
}

#[test]
fn the_page_opens_only_by_a_loopback_name_to_the_one_who_brought_the_key() {
    let node = Node::bare();
    let collector = node.start_collector(&[]);
    let wide = node.ask_collector(&["ui", "--listen", "0.0.0.0:8080"]);
    assert!(wide.code == 2 && wide.stderr.contains("loopback only"), "{wide}");
    let (ui, link) = start_ui(&node);
    let get = |path: &str, host: &str, cookie: &str| {
        let mut stream = node.enter(|| TcpStream::connect(PAGE)).unwrap();
        write!(stream, "GET {path} HTTP/1.0\r\nHost: {host}\r\nCookie: {cookie}\r\n\r\n").unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        assert!(reply.contains("content-security-policy: default-src 'none'"), "{reply}");
        (reply[9..12].parse::<u16>().unwrap(), reply)
    };
    let key = link.split_once(PAGE).unwrap().1;
    assert_eq!(get("/?key=guess", PAGE, "").0, 403);
    assert_eq!(get(key, "localhost.example.com:8080", "").0, 421);
    let (status, reply) = get(key, PAGE, "");
    let header = |name| reply.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    let (path, cookie) = (header("location: "), header("set-cookie: "));
    assert!(status == 303 && cookie.ends_with(&format!("Path={path}; HttpOnly; SameSite=Strict")));
    assert_eq!(get(key, PAGE, "").0, 403, "the key worked twice");

    assert_eq!(get(path, "localhost:2222", cookie).0, 200);
    assert_eq!(get(path, PAGE, "podsonde=guess").0, 403);
    assert_eq!(get(path, "example.com", cookie).0, 421);
    assert_eq!(get(&format!("{path}?node=nobody"), PAGE, cookie).0, 404);

    collector.kill();
    let (status, reply) = get(path, PAGE, cookie);
    assert!(status == 502 && reply.contains("cannot reach the collector"), "{reply}");
    let _collector = node.start_collector(&[]);
    assert_eq!(get(path, PAGE, cookie).0, 200);
    assert_eq!(ui.stop().code, 0);
}

#[test]
fn the_page_leads_from_the_cluster_to_a_stale_resolver_and_its_pods() {
    let desk = Node::named("desk");
    let _collector = desk.start_collector(&[]);
    let nodes = ["worker-0", "worker-1", "worker-2"]
        .map(|name| Node::named(name).into_openshift(ControlPlane::shared(), Datapath::Userspace));
    let _reporting = nodes.each_ref().map(|node| {
        (
            Relay::new(node, "127.0.0.1:9748", &desk, "127.0.0.1:9748"),
            node.start_reporting_agent(&[]),
        )
    });
    let [_, degraded, broken] = &nodes;
    degraded.carrier("eth1", false);
    broken.wait_for_metric(&["podsonde_source_up", "trace", " 1"]);
    broken.write(&Service::Multus.own_file("/etc/resolv.conf"), "nameserver 192.0.2.53\n");
    broken.reply_always(Service::Multus, Reply::PodNotFound);
    let pods =
        ["openshift-kube-apiserver/installer-20", "shop/checkout-7d9f8b6c5-x2x4q"].map(Pod::new);
    let (_ui, link) = start_ui(&desk);
    let mut browser = Browser::start(&desk);
    browser.open(&link);
    wait_for("both faults", || {
        for pod in &pods {
            broken.add_pod(pod.retry());
        }
        browser.click(".brand");
        let (first, second) = (browser.text("#causes tbody tr"), browser.text("#causes"));
        let ranked = first.starts_with("stale-resolver") && browser.text(".share") == "2";
        let all = second.contains("bond-degraded") && browser.count(".grid .healthy") == 1;
        if ranked && all { Ok(()) } else { Err(browser.text("main")) }
    });
    browser.assert_shows(".grid", &["worker-2 failing worker-1 degraded worker-0 healthy"]);
    browser.look("cluster");

    // A node's history arrives up to a second after its state.
    wait_for("the failures on the timeline", || {
        browser.click(".brand");
        browser.click(".grid .failing");
        let timeline = browser.text("#timeline");
        if timeline.contains("pods: stale-resolver") { Ok(()) } else { Err(timeline) }
    });
    browser.assert_shows("#findings", &["critical stale-resolver multus-daemon", "confirm", "fix"]);
    browser.assert_shows("#uplink", &["br-ex up", "balance-slb, 2/2 members", "eth1 up"]);
    browser.assert_shows("#dns", &["host resolves", "multus-daemon fails 192.0.2.53"]);
    browser.assert_shows(
        "#timeline",
        &["multus-daemon started", "stale-resolver (multus-daemon)", "pods: stale-resolver"],
    );
    browser.look("node");
    browser.resize(420, 800);
    browser.look("narrow");
    browser.resize(1280, 800);

    browser.search("Installer");
    assert_eq!(browser.count("#pods tbody tr"), 1);
    browser.click("#pods a");
    browser.assert_shows(
        "main",
        &["installer-20", "pod-not-found ← api-dns-failure ← stale-resolver"],
    );
    browser.look("pod");
    assert_eq!(browser.complaints, [""; 0]);
}

#[test]
fn a_nodes_text_stays_text_and_five_thousand_nodes_fit_on_a_screen() {
    const HOSTILE: &str = "\"'></svg></title><script>document.title='run'</script><img src=x id=planted>\u{202e}\u{1b}[2J";
    let node = Node::bare();
    let _collector = node.start_collector(&[]);
    let token = node.read(AGENT_TOKEN_FILE);
    let (mut finding, mut failure) =
        (finding("ovs-down"), failure("ovs-down", "ns", HOSTILE, HOSTILE));
    for field in ["subject", "summary", "confirm", "fix", "expected_reason"] {
        finding[field] = json!(HOSTILE);
    }
    finding["evidence"] =
        json!([{ "source": HOSTILE, "label": HOSTILE, "value": "x".repeat(900) }]);
    failure["message"] = json!(HOSTILE);
    let mut hostile = report("hostile", vec![finding], vec![failure]);
    hostile["uplinks"] = json!([{ "name": HOSTILE, "kind": HOSTILE, "up": false, "detail": HOSTILE, "children": [] }]);
    let answers = json!([{ "server": HOSTILE, "answer": HOSTILE }]);
    hostile["dns"] =
        json!([{ "view": HOSTILE, "name": HOSTILE, "resolves": false, "answers": answers }]);
    hostile["sources"] = json!([{ "name": HOSTILE, "state": "failed", "reason": HOSTILE }]);
    hostile["traits"] = json!({ "mtu": HOSTILE });

    let send_worker = |number: usize| {
        let findings = vec![super::reports::finding("api-dns-failure"); usize::from(number < 5)];
        let mut report = report(&format!("worker-{number}"), findings, vec![]);
        report["traits"] = json!({ "mtu": "1500" });
        send(&node, &token, &report);
    };
    let (_ui, link) = start_ui(&node);
    let mut browser = Browser::start(&node);
    (1..5).for_each(send_worker);
    send(&node, &token, &hostile);
    browser.open(&link);
    browser.assert_shows("#shared", &["api-dns-failure", "4 of 5 nodes"]);
    browser.assert_shows("#outliers", &["hostile mtu", "1500 on 4 nodes"]);

    let shown = HOSTILE.split('\u{202e}').next().unwrap();
    let check = |browser: &mut Browser, name| {
        browser.assert_shows("main", &[shown]);
        assert_eq!(browser.count("script, img, #planted"), 0);
        assert!(!browser.text("main").contains(['\u{202e}', '\u{1b}']));
        browser.look(name);
    };
    check(&mut browser, "hostile-cluster");
    browser.click(".grid a[title^=hostile]");
    check(&mut browser, "hostile-node");
    browser.click("#failures a");
    check(&mut browser, "hostile-pod");
    browser.search(shown);
    check(&mut browser, "hostile-search");

    std::thread::scope(|scope| {
        for first in 5..105 {
            scope.spawn(move || (first..5000).step_by(100).for_each(send_worker));
        }
    });
    browser.click(".brand");
    assert_eq!(browser.count(".grid a"), 5000);
    assert_eq!(
        browser.evaluate("document.querySelector('.grid').offsetHeight < innerHeight"),
        true
    );
    browser.look("large");
    assert!(
        browser.requests.iter().all(|url| url.starts_with(&format!("http://{PAGE}/"))),
        "{:?}",
        browser.requests
    );
    assert_eq!(browser.complaints, [""; 0]);
}
