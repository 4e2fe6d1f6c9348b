//! Who may do what, and how much of it.

use std::io::{Read, Write};
use std::net::TcpStream;

use podsonde_lab::{Authority, wait_until};

use super::*;

const STATUS: &str = "/api/v1/status";

/// Sends raw text, and gives the reply's status with the connection still open.
fn send(host: &Node, text: &str) -> (String, TcpStream) {
    let mut stream = host.enter(|| TcpStream::connect("127.0.0.1:9748")).unwrap();
    stream.write_all(text.as_bytes()).unwrap();
    let mut start = [0; "HTTP/1.1 200".len()];
    stream.read_exact(&mut start).unwrap();
    (String::from_utf8_lossy(&start[9..]).into_owned(), stream)
}

#[test]
fn an_agent_cannot_read_and_a_reader_cannot_report() {
    let host = Node::bare();
    let _collector = host.start_collector(&[]);
    let body = batch("worker-2").to_string();
    for path in [
        STATUS,
        "/api/v1/nodes",
        "/api/v1/nodes/n",
        "/api/v1/nodes/n/timeline",
        "/api/v1/pods",
        "/api/v1/pods/a/b",
        "/metrics",
    ] {
        assert_refused(request(&host, AGENT_TOKEN_FILE, path, None), 403, "may not read");
        assert_refused(host.get(&format!("{COLLECTOR_URL}{path}")).unwrap(), 401, "--token-file");
    }
    let reported = request(&host, READER_TOKEN_FILE, "/agent/v1/batch", Some(body.as_bytes()));
    assert_refused(reported, 401, "not an agent's token");
    assert_eq!(get(&host, STATUS)["counts"]["total"], 0);
    assert_eq!(host.get(&format!("{COLLECTOR_URL}/healthz")).unwrap().status, 200);
}

#[test]
fn without_credentials_only_programs_on_loopback_are_served() {
    let host = Node::bare();
    let open = host.run(&["collector", "--listen", "0.0.0.0:9748"]);
    assert!(open.code == 2 && open.stderr.contains("loopback only"), "{open}");

    let collector = host.spawn(&mut host.podsonde(&["collector"]));
    collector.wait_for_stderr("listening on http://127.0.0.1:9748");
    let status = host.run(&["status", "--collector", COLLECTOR_URL]);
    assert!(status.code == 2 && status.stdout.contains("no node has reported"), "{status}");
    for header in ["Origin: http://example.com", "Host: example.com"] {
        let reply = host.sh(&format!("curl -s -H '{header}' {COLLECTOR_URL}{STATUS}"));
        assert!(reply.contains("only programs on loopback"), "{reply}");
    }
}

#[test]
fn rotated_tokens_and_certificates_are_taken_up_without_a_restart() {
    let (host, url) = (failing_node(), "https://127.0.0.1:9748");
    let install = |generation: &str| {
        let authority = Authority::generate();
        let server = authority.server(&["127.0.0.1"], Authority::fresh());
        host.write("/run/lab/tls.crt", server.certificate);
        host.write("/run/lab/tls.key", server.key);
        host.write("/run/lab/ca.crt", &authority.0.certificate);
        host.write(&format!("/run/lab/{generation}.crt"), &authority.0.certificate);
        host.write("/run/lab/agents", format!("agent-{generation}\n"));
        // As Windows saves it.
        host.write("/run/lab/readers", format!("\u{feff}reader-{generation}\r\n"));
        host.write(&format!("/run/lab/{generation}"), format!("reader-{generation}"));
    };
    let why = |pod: &str, ca: &str, token: &str| {
        let (ca, token) = (format!("/run/lab/{ca}.crt"), format!("/run/lab/{token}"));
        host.run(&["why", pod, "--collector", url, "--ca-file", &ca, "--token-file", &token])
    };
    install("old");
    let flags = "--token-file /run/lab/agents --reader-token-file /run/lab/readers \
                 --tls-cert-file /run/lab/tls.crt --tls-key-file /run/lab/tls.key";
    let collector = host.start_collector(&flags.split(' ').collect::<Vec<_>>());
    let agent = host.start_agent(&[
        "--collector",
        url,
        "--ca-file",
        "/run/lab/ca.crt",
        "--token-file",
        "/run/lab/agents",
    ]);
    agent.wait_for_stderr("watching");
    host.add_pod("a/first");
    wait_for_value("a report", || why("a/first", "old", "old"), |it| it.code == 1);

    install("new");
    host.add_pod("a/second");
    wait_for_value(
        "a report with the new ones",
        || why("a/second", "new", "new"),
        |it| it.code == 1,
    );
    assert!(why("a/second", "old", "new").stderr.contains("TLS failed"));
    assert!(why("a/second", "new", "old").stderr.contains("not a reader's token"));

    host.write("/run/lab/tls.key", "half written");
    wait_until("the broken key to be noticed", || {
        assert_eq!(why("a/second", "new", "new").code, 1);
        collector.stderr().contains("keeping the last")
    });
}

#[test]
fn bodies_and_rates_beyond_their_limits_are_refused_with_the_limit() {
    let host = Node::bare();
    let _collector = host.start_collector(&[]);
    host.write("/run/lab/large", vec![b' '; (1 << 20) + 1]);
    let large = host.sh(&format!(
        "curl -s -H 'Expect: 100-continue' -H \"Authorization: Bearer $(cat {AGENT_TOKEN_FILE})\" \
         --data-binary @/run/lab/large {COLLECTOR_URL}/agent/v1/batch"
    ));
    assert!(large.contains("at most 1048576 bytes"), "{large}");
    assert_refused(request(&host, READER_TOKEN_FILE, STATUS, Some(b"")), 405, "{\"error\"");
    assert_refused(request(&host, READER_TOKEN_FILE, "/api/v1/nodes/%ff", None), 400, "{\"error\"");
    assert_refused(post(&host, &json!({"version": 2})), 400, "wire version 2");
    assert_refused(post(&host, &history_batch("n", "a", 0, 501)), 400, "at most 500 entries");
    let nested = request(&host, AGENT_TOKEN_FILE, "/agent/v1/batch", Some(&[b'['; 100_000]));
    assert_refused(nested, 400, "not a batch");

    let eager = healthy_batch("eager");
    let burst = || {
        std::thread::scope(|scope| {
            let posts: Vec<_> = (0..40).map(|_| scope.spawn(|| post(&host, &eager))).collect();
            posts.into_iter().map(|post| post.join().unwrap()).find(|reply| reply.status != 200)
        })
    };
    assert_refused(wait_for("a refusal", || burst().ok_or("none")), 429, "10 a second");
    assert_eq!(deliver(&host, &batch("patient")), 9);
}

#[test]
fn one_connection_carries_batches_and_other_requests_in_any_order() {
    let host = Node::bare();
    let _collector = host.start_collector(&[]);
    host.write("/run/lab/batch", batch("worker-2").to_string());
    let report = format!(
        "-H \"Authorization: Bearer $(cat {AGENT_TOKEN_FILE})\" --data-binary @/run/lab/batch {COLLECTOR_URL}/agent/v1/batch"
    );
    let health = format!("{COLLECTOR_URL}/healthz");
    let requests = [&report, &report, &health, &report, &report]
        .map(|request| format!("-s -o /dev/null -w '%{{http_code}}:%{{num_connects}} ' {request}"));
    assert_eq!(
        host.sh(&format!("curl {}", requests.join(" --next "))).trim(),
        "200:1 200:0 200:0 200:0 200:0"
    );
}

#[test]
fn idle_strangers_give_way_and_a_connection_beyond_the_limit_is_told_so() {
    let host = Node::bare();
    let _collector = host.start_collector(&["--max-connections", "3"]);
    let ask = || request(&host, READER_TOKEN_FILE, STATUS, None);
    let _strangers = [(); 3].map(|()| send(&host, "GET /healthz HTTP/1.1\r\n\r\n"));
    assert_eq!(ask().status, 200);

    let token = host.read(READER_TOKEN_FILE);
    let read = format!("GET {STATUS} HTTP/1.1\r\nAuthorization: Bearer {}\r\n\r\n", token.trim());
    let held = [(); 3]
        .map(|()| wait_for_value("room", || send(&host, &read), |(status, _)| status == "200"));
    assert_refused(ask(), 503, "the limit is 3");
    drop(held);
    wait_until("room", || ask().status == 200);
}

#[test]
fn long_headers_a_stalled_body_and_a_flood_of_reads_are_refused() {
    let host = Node::bare();
    let _collector = host.start_collector(&[]);
    let long = format!("GET /healthz HTTP/1.1\r\nPadding: {}\r\n\r\n", "x".repeat(17 << 10));
    assert_eq!(send(&host, &long).0, "431");

    let bearer = |file| format!("Authorization: Bearer {}", host.read(file).trim());
    let stalled = format!(
        "POST /agent/v1/batch HTTP/1.1\r\n{}\r\nContent-Length: 9\r\n\r\n{{",
        bearer(AGENT_TOKEN_FILE)
    );
    assert_eq!(send(&host, &stalled).0, "408");

    let flood = format!(
        "curl -s -H '{}' '{COLLECTOR_URL}/api/v1/nodes?after=[1-1500]'",
        bearer(READER_TOKEN_FILE)
    );
    wait_until("a refusal of the rate", || host.sh(&flood).contains("100 a second"));
}
