//! Certificates and tokens that have expired or are overdue.

use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use podsonde_lab::{BRIDGE_CONFIG, ControlPlane, Node};

use super::assert_says;

const HOUR: Duration = Duration::from_secs(3600);

#[test]
fn each_daily_certificate_is_overdue_at_22_hours_and_expired_at_25() {
    let node = Node::plain();
    for (owner, path) in [
        ("multus-daemon", "/etc/cni/multus/certs/multus-client-current.pem"),
        ("ovnkube", "/var/lib/ovn-ic/etc/ovnkube-node-certs/ovnkube-client-current.pem"),
        ("kubelet", "/var/lib/kubelet/pki/kubelet-client-current.pem"),
    ] {
        let aged = |hours| {
            let issued = SystemTime::now() - HOUR * hours;
            let identity =
                ControlPlane::shared().authority().client(owner, "lab", issued..issued + HOUR * 24);
            node.write(path, identity.bundle());
            node.check(&[])
        };
        let overdue = aged(22);
        assert_eq!(
            (overdue.verdict(), &overdue.finding("credential-not-renewing")["subject"]),
            ("degraded", &owner.into())
        );
        let expired = aged(25);
        let finding = expired.finding("credential-expired");
        assert_says(finding, &[owner, "critical", path]);
        assert!(node.sh(finding["confirm"].as_str().unwrap()).contains("notAfter="));
        aged(21).assert_healthy();
    }
}

#[test]
fn ovnkubes_certificate_is_found_behind_its_containers_link_until_another_provider_takes_over() {
    let node = Node::plain();
    let directory = "/var/lib/ovn-ic/etc/ovnkube-node-certs";
    let issued = SystemTime::now() - HOUR * 25;
    let identity = ControlPlane::shared().authority().client("ovn", "lab", issued..issued + HOUR);
    node.write(&format!("{directory}/ovnkube-client-1.pem"), identity.bundle());
    node.sh(&format!(
        "ln -s /etc/ovn/ovnkube-node-certs/ovnkube-client-1.pem {directory}/ovnkube-client-current.pem"
    ));
    let report = node.check(&[]);
    let confirm = report.finding("credential-expired")["confirm"].as_str().unwrap();
    assert!(node.sh(confirm).contains("notAfter="));

    node.write_executable("/opt/cni/bin/antrea", "");
    node.write(
        BRIDGE_CONFIG,
        r#"{"cniVersion": "0.3.1", "name": "antrea", "plugins": [{"type": "antrea"}]}"#,
    );
    node.check(&[]).assert_healthy();
}

#[test]
fn an_expired_token_counts_only_while_a_cni_config_names_its_kubeconfig() {
    let node = Node::plain();
    let claims = URL_SAFE_NO_PAD.encode(r#"{"iat":1600000000,"exp":1600086400}"#);
    let kubeconfig = ControlPlane::shared()
        .kubeconfig("https://10.96.0.1", &format!("{{token: e30.{claims}.planted}}"));
    node.write("/etc/cni/net.d/calico-kubeconfig", kubeconfig);
    node.check(&[]).assert_healthy();

    let naming = r#""kubernetes": {"kubeconfig": "/etc/cni/net.d/calico-kubeconfig"}, "isGateway""#;
    node.write(BRIDGE_CONFIG, node.read(BRIDGE_CONFIG).replace("\"isGateway\"", naming));
    let report = node.check(&[]);
    assert_says(
        report.finding("credential-expired"),
        &["token expired", "calico-kubeconfig", "2020-09-14"],
    );
    assert!(!report.to_string().contains(&claims), "{report}");
}
