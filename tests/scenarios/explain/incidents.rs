//! Three incidents, from their logs: api-int lost (A), a rollout's gap (B), a hosted cluster (C).

use super::*;

#[test]
fn incident_a_beside_its_multus_log_is_a_dns_failure() {
    for events in ["ticket.txt", "events.json", "journal.txt"] {
        let failure =
            only(failures(piped(&["explain", "-o", "json", events, "multus-watch.log"], "")));
        assert_eq!(
            failure["chain"],
            serde_json::json!(["pod-not-found", "api-dns-failure"]),
            "{events}"
        );
        assert_eq!(failure["root_cause"], "api-dns-failure");
    }
    let pasted = piped(&["explain"], sample("ticket.txt") + &sample("multus-watch.log")).stdout;
    assert!(pasted.contains("lookup api-int.lab.example.com: no such host"), "{pasted}");
}

#[test]
fn incident_a_alone_gets_what_is_known_what_is_likely_and_a_command() {
    let text = piped(&["explain", "ticket.txt"], "").assert_success().stdout;
    assert!(
        ["  known ", "  likely ", "  confirm ", "-n openshift-kube-apiserver get pod installer-20"]
            .iter()
            .all(|part| text.contains(part)),
        "{text}"
    );
}

#[test]
fn a_lookup_that_failed_on_another_day_explains_nothing() {
    let earlier = sample("multus-watch.log").replace("03-12", "03-10");
    let failure = only(failures(piped(&["explain", "-o", "json", "events.json", "-"], earlier)));
    assert_eq!(failure["root_cause"], "pod-not-found");
}

#[test]
fn incident_b_marked_as_a_rollout_is_expected_and_skipped() {
    let marked = rollout_line("web", 10);
    let failure = only(explain(&marked));
    assert_eq!(
        (&failure["cause"], &failure["expected"]),
        (&"cni-config-missing".into(), &true.into())
    );
    assert!(
        piped(&["explain", "-o", "junit"], &marked)
            .stdout
            .contains("failures=\"0\" errors=\"0\" skipped=\"1\"")
    );
    let unmarked = marked.replace("network rollout - ", "");
    assert!(
        piped(&["explain", "-o", "junit"], unmarked)
            .stdout
            .contains("failures=\"1\" errors=\"0\" skipped=\"0\"")
    );
}

#[test]
fn incident_c_is_not_from_a_node() {
    let resource = "apiVersion: hypershift.openshift.io/v1beta1\nkind: HostedCluster\nmetadata:\n  name: a\n\
        status:\n  conditions:\n  - message: service type OVNSbDb not found\n    type: ValidConfiguration\n";
    for input in ["service type OVNSbDb not found", resource] {
        let failure = only(explain(input));
        assert_eq!(
            (&failure["cause"], &failure["scope"]),
            (&"not-a-sandbox-failure".into(), &"cluster".into())
        );
    }
}
