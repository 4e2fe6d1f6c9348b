//! Each step of the path to the API, and the nodes that have no api-int.

use podsonde_lab::{
    API_ADDRESS, API_NAME, Authority, ControlPlane, GATEWAY, Node, Process, wait_until,
};
use std::time::{Duration, SystemTime};

use super::assert_says;

const KUBECONFIG: &str = "/etc/kubernetes/kubelet.conf";

#[test]
fn a_refused_hung_or_filtered_api_says_which_step_broke() {
    let node = Node::plain();
    node.load_balancer().stop();
    assert_says(&node.wait_for_finding("api-unreachable")["summary"], &["TCP", "refused"]);
    node.load_balancer().hang();
    assert_says(
        &node.wait_for_finding("api-unreachable")["summary"],
        &["accepts TCP, and then TLS stalls"],
    );
    node.load_balancer().start();
    node.outside().sh("nft 'add table ip lab; add chain ip lab in { type filter hook input priority 0; }; add rule ip lab in tcp dport 6443 drop'");
    assert_says(&node.wait_for_finding("api-unreachable")["summary"], &["TCP", "times out"]);
    node.outside().sh("nft delete table ip lab");
    node.wait_until_healthy();
}

#[test]
fn a_certificate_from_another_ca_or_for_another_name_is_a_tls_failure() {
    let (node, plane) = (Node::plain(), ControlPlane::shared());
    let good = node.read(KUBECONFIG);
    node.write("/etc/kubernetes/other-ca.crt", Authority::generate().0.certificate);
    node.write(KUBECONFIG, format!("clusters: [{{name: c, cluster: {{server: 'https://{API_ADDRESS}:6443', certificate-authority: other-ca.crt}}}}]"));
    assert_says(&node.wait_for_finding("api-tls-failure"), &["not signed by the kubeconfig's CA"]);

    node.write("/etc/hosts", format!("{API_ADDRESS} other.example.com\n"));
    node.write(KUBECONFIG, plane.kubeconfig("https://other.example.com:6443", "{}"));
    assert_says(
        &node.wait_for_finding("api-tls-failure"),
        &["not valid for name", "other.example.com"],
    );
    node.write(KUBECONFIG, good);
    node.wait_until_healthy();
}

#[test]
fn an_expired_server_certificate_is_the_clusters_fault() {
    let node = Node::plain();
    let hour = Duration::from_secs(3600);
    let expired = ControlPlane::shared()
        .authority()
        .server(&[API_ADDRESS], SystemTime::now() - hour..SystemTime::now() - hour / 2);
    node.load_balancer().stop();
    node.outside().write("/run/lab/expired.pem", expired.bundle());
    let server = node.outside().spawn(node.outside().command("openssl").args([
        "s_server",
        "-www",
        "-accept",
        "6443",
        "-cert",
        "/run/lab/expired.pem",
    ]));
    server.wait_for_stdout("ACCEPT");
    let finding = node.wait_for_finding("api-tls-failure");
    assert_says(&finding["summary"], &["expired at"]);
    assert_eq!(finding["scope"], "cluster");
}

fn start_proxy(node: &Node) -> Process {
    let outside = node.outside();
    outside.write("/etc/hosts", format!("{API_ADDRESS} {API_NAME}\n"));
    outside.write(
        "/run/lab/proxy.conf",
        format!("Listen {GATEWAY}\nPort 3128\nBasicAuth kubelet planted-proxy-password\n"),
    );
    let proxy =
        outside.spawn(outside.command("tinyproxy").args(["-d", "-c", "/run/lab/proxy.conf"]));
    wait_until("the proxy", || {
        outside.enter(|| std::net::TcpStream::connect((GATEWAY, 3128))).is_ok()
    });
    proxy
}

#[test]
fn the_kubelets_proxy_settings_are_honoured() {
    let node = Node::plain();
    let _proxy = start_proxy(&node);
    // Only the proxy can resolve the name.
    node.write(
        KUBECONFIG,
        ControlPlane::shared().kubeconfig(&format!("https://{API_NAME}:6443"), "{}"),
    );
    let settings = |password: &str, exempt: &str| {
        node.write(
            "/etc/mco/proxy.env",
            format!("HTTPS_PROXY=http://kubelet:{password}@{GATEWAY}:3128\nNO_PROXY={exempt}\n"),
        );
        node.check(&[])
    };
    settings("planted-proxy-password", ".cluster.local").assert_healthy();
    let refused = settings("planted-wrong-password", ".cluster.local");
    assert_says(
        refused.finding("api-unreachable"),
        &["the proxy http://192.0.2.1:3128", "HTTP 40"],
    );
    assert!(!refused.to_string().contains("planted"), "{refused}");
    assert_eq!(
        settings("planted-proxy-password", ".lab.example.com").causes(),
        ["api-dns-failure"]
    );
}

#[test]
fn hypershifts_local_proxy_is_probed_beside_the_kubelets_endpoint() {
    let node = Node::plain();
    node.ip("address add 172.20.0.1/32 dev lo");
    node.write(
        "/etc/kubernetes/apiserver-proxy-config/haproxy.cfg",
        "frontend local_apiserver\n  bind 172.20.0.1:6443\n",
    );
    assert_eq!(node.wait_for_finding("api-unreachable")["subject"], "kube-apiserver-proxy");
    let _haproxy = ControlPlane::shared().expose(&node, "172.20.0.1:6443");
    node.wait_until_healthy();
}

#[test]
fn microshifts_api_on_localhost_is_found() {
    let (node, plane) = (Node::plain(), ControlPlane::shared());
    let _api = plane.expose(&node, "127.0.0.1:6443");
    node.load_balancer().stop();
    node.remove(KUBECONFIG);
    node.write(
        "/var/lib/microshift/resources/kubelet/kubeconfig",
        plane.kubeconfig("https://localhost:6443", "{}"),
    );
    node.check(&[]).assert_healthy();
}

#[test]
fn api_url_overrides_the_kubeconfig() {
    let node = Node::plain();
    let report = node.check(&["--api-url", &format!("https://{GATEWAY}:6443")]);
    assert_says(report.finding("api-unreachable"), &["https://192.0.2.1:6443, from --api-url"]);
    let wrong = node.run(&["check", "--api-url", "ftp://x"]);
    assert!(wrong.code == 2 && wrong.stderr.contains("expected a URL"), "{wrong}");
}
