//! Metrics, alerts and the dashboard, against real Prometheus and promtool.

use std::fs;
use std::process::Command;

use podsonde_lab::{
    Authority, Node, READER_TOKEN_FILE, Reply, Service, data, program, wait_for, wait_until,
};
use serde_json::{Value, json};

use super::{read, run};

const PROMETHEUS: &str = "127.0.0.1:9090";

fn rules() -> Value {
    let object: Value =
        serde_saphyr::from_str(&read("deploy/monitoring/alerts/rules.yaml")).unwrap();
    object["spec"].clone()
}

fn start_prometheus(node: &Node, jobs: Value) -> podsonde_lab::Process {
    node.write("/run/lab/rules.yaml", rules().to_string());
    let every = json!({ "scrape_interval": "1s", "evaluation_interval": "1s" });
    let config = json!({ "global": every, "rule_files": ["rules.yaml"], "scrape_configs": jobs });
    node.write("/run/lab/prometheus.yaml", config.to_string());
    node.spawn(node.command(program("prometheus")).args([
        "--config.file=/run/lab/prometheus.yaml",
        "--storage.tsdb.path=/run/lab/prometheus",
        &format!("--web.listen-address={PROMETHEUS}"),
    ]))
}

/// Waits until the query has a result.
#[track_caller]
fn query(node: &Node, expression: &str) -> Value {
    let form: String = expression.bytes().map(|byte| format!("%{byte:02x}")).collect();
    wait_for(expression, || {
        let url = format!("http://{PROMETHEUS}/api/v1/query?query={form}");
        let reply = node.get(&url).map_err(|error| error.to_string())?;
        assert_ne!(reply.status, 400, "{expression}: {}", reply.body);
        let parsed: Value = serde_json::from_str(&reply.body).unwrap_or_default();
        parsed["data"]["result"].get(0).cloned().ok_or(reply.body)
    })
}

fn assert_promtool_accepts(node: &Node, page: &str) {
    let mut promtool = node.command(program("promtool"));
    node.spawn_with_input(promtool.args(["check", "metrics"]), page.as_bytes())
        .wait()
        .assert_success();
}

fn series(page: &str) -> impl Iterator<Item = &str> {
    page.lines().filter(|line| !line.starts_with('#'))
}

#[test]
fn only_a_sustained_unexpected_fault_pages() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("rules.yaml"), rules().to_string()).unwrap();
    fs::copy(data("ship/alerts.yaml"), directory.path().join("cases.yaml")).unwrap();
    for arguments in [["check", "rules", "rules.yaml"], ["test", "rules", "cases.yaml"]] {
        run(Command::new(program("promtool")).current_dir(&directory).args(arguments))
            .assert_success();
    }
}

#[test]
fn every_alert_links_to_a_heading_of_the_manual() {
    let rules = rules();
    let alerts = rules["groups"][0]["rules"].as_array().unwrap().iter();
    for alert in alerts.filter(|rule| rule["alert"].is_string()) {
        let link = alert["annotations"]["runbook_url"].as_str().unwrap();
        let link = link.replace("{{ $labels.cause }}", "bond-down");
        let (page, anchor) = link.split_once('#').unwrap();
        assert!(read(page).to_lowercase().contains(&format!("# {anchor}\n")), "{link}");
    }
}

#[test]
fn every_dashboard_query_has_a_result_in_an_outage() {
    let node = Node::openshift();
    let _collector = node.start_collector(&[]);
    let _agent = node.start_reporting_agent(&[]);
    let agent = json!({ "targets": ["127.0.0.1:9747"], "labels": { "node": node.name() } });
    let _prometheus = start_prometheus(
        &node,
        json!([
            { "job_name": "podsonde-agent", "static_configs": [agent] },
            { "job_name": "podsonde-collector", "static_configs": [{ "targets": ["127.0.0.1:9748"] }],
              "authorization": { "credentials_file": READER_TOKEN_FILE } },
        ]),
    );
    node.wait_for_metric(&["podsonde_source_up", "\"trace\"} 1"]);
    node.add_pod("shop/first").assert_success();
    node.publish_api_name(false);
    node.reply_always(Service::Multus, Reply::PodNotFound);
    node.add_pod("shop/second");
    query(&node, r#"podsonde_sandbox_failures_total{root_cause="api-dns-failure"} == 1"#);
    query(&node, r#"instance_cause_severity:podsonde_finding:max{cause="api-dns-failure"}"#);

    let dashboard: Value = serde_json::from_str(&read("deploy/monitoring/dashboard.json")).unwrap();
    let panels = dashboard["panels"].as_array().unwrap();
    for target in panels.iter().flat_map(|panel| panel["targets"].as_array().unwrap()) {
        let expression = target["expr"].as_str().unwrap();
        query(&node, &expression.replace("$node", node.name()).replace("$__rate_interval", "5m"));
    }
    let variable = dashboard["templating"]["list"][1]["query"].as_str().unwrap();
    let (metric, label) =
        variable["label_values(".len()..variable.len() - 1].split_once(", ").unwrap();
    assert_eq!(query(&node, metric)["metric"][label], node.name());

    let reader = format!("Authorization: Bearer {}", node.read(READER_TOKEN_FILE).trim());
    let collector = node.request("GET", "http://127.0.0.1:9748/metrics", &[&reader], b"").unwrap();
    let manual = read("docs/metrics.md");
    for page in [node.metrics(), collector.body] {
        assert_promtool_accepts(&node, &page);
        for name in page.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next())
        {
            assert!(manual.contains(&format!("`{name}`")), "docs/metrics.md lacks {name}");
        }
    }
}

#[test]
fn prometheus_scrapes_with_a_client_certificate_and_not_without() {
    const CLIENT: &str = "system:serviceaccount:openshift-monitoring:prometheus-k8s";
    const SERVER: &str = "podsonde-agent.podsonde.svc";
    let node = Node::bare();
    let (service_ca, kubelet_ca) = (Authority::generate(), Authority::generate());
    node.write("/run/lab/service-ca", &service_ca.0.certificate);
    node.write("/run/lab/kubelet-ca", &kubelet_ca.0.certificate);
    node.write("/run/lab/client", kubelet_ca.client(CLIENT, "any", Authority::fresh()).bundle());
    let _agent = node.start_agent(&[
        "--attach=off",
        "--tls-cert-file=/run/lab/server",
        "--tls-key-file=/run/lab/server",
        "--tls-client-ca-file=/run/lab/kubelet-ca",
        &format!("--tls-client-name={CLIENT}"),
    ]);
    assert_eq!(node.get("http://127.0.0.1:9747/healthz").unwrap().status, 200);
    node.write("/run/lab/server", service_ca.server(&[SERVER], Authority::fresh()).bundle());

    let job = |name, client| {
        let tls = json!({
            "server_name": SERVER, "ca_file": "service-ca", "cert_file": client, "key_file": client,
        });
        let targets = json!([{ "targets": ["127.0.0.1:9747"] }]);
        json!({ "job_name": name, "scheme": "https", "tls_config": tls, "static_configs": targets })
    };
    let _prometheus = start_prometheus(&node, json!([job("with", "client"), job("without", "")]));
    query(&node, r#"podsonde_build_info{job="with"}"#);
    assert_eq!(query(&node, r#"max_over_time(up{job="without"}[1h])"#)["value"][1], "0");
}

/// The plugins are `true` and `false` under 200 names: real executions, at the lowest cost.
#[test]
fn ten_thousand_pods_leave_fewer_than_500_series() {
    const BATCH: u64 = 500;
    let node = Node::plain();
    node.sh("cd /opt/cni/bin; for n in $(seq 199); do cp /bin/true p$n; done; cp /bin/false p0");
    let _agent = node.start_agent(&[]);
    node.wait_for_metric(&["podsonde_source_up", "\"trace\"} 1"]);
    let calls = || -> u64 {
        let page = node.metrics();
        let counters = series(&page).filter(|line| line.starts_with("podsonde_cni_calls_total"));
        counters.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
    };
    for last in (BATCH..=10_000).step_by(BATCH as usize) {
        node.sh(&format!(
            r#"export CNI_COMMAND=ADD CNI_PATH=/opt/cni/bin CNI_IFNAME=eth0
            for n in $(seq {} {last}); do
              CNI_CONTAINERID=c$n CNI_ARGS="K8S_POD_NAMESPACE=churn;K8S_POD_NAME=churn-$n" \
                /opt/cni/bin/p$((n % 200)) || :
            done"#,
            last - BATCH + 1
        ));
        wait_until("the calls to be counted", || calls() == last);
    }
    node.wait_for_metric(&["podsonde_sandbox_failures_total"]);
    let page = node.metrics();
    assert!(series(&page).count() < 500 && !page.contains("churn"), "{page}");
    assert_promtool_accepts(&node, &page);
}
