# Cases for `promtool test rules`. A step is a minute. `count_over_time(ALERTS[...])` at the end of a
# case lists every alert that fired at any time in it.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: a network rollout alerts no one, even where a node overruns its grace
    interval: 1m
    input_series:
      - series: podsonde_finding{instance="a",cause="cni-config-missing",severity="info"}
        values: 1x60
      - series: podsonde_finding{instance="b",cause="cni-daemon-down",severity="critical"}
        values: 1x5 stale
      - series: podsonde_finding{instance="c",cause="cni-daemon-down",severity="critical"}
        values: _x5 1x5 stale
      - series: podsonde_finding{instance="d",cause="cni-daemon-down",severity="critical"}
        values: _x10 1x5 stale
      - series: podsonde_cluster_finding{cause="cni-config-missing",severity="info"}
        values: 3x60
    promql_expr_test: &quiet
      - expr: &fired count by (alertname, severity) (count_over_time(ALERTS{alertstate="firing"}[2h]))
        eval_time: 90m
        exp_samples: []

  - name: a 20-minute reboot of the collector's own node alerts no one
    interval: 1m
    input_series:
      - series: up{job="podsonde-agent",instance="a",node="a"}
        values: 1x10 0x20 1x60
      - series: up{job="podsonde-agent",instance="b",node="b"}
        values: 1x92
      - series: podsonde_finding{instance="a",node="a",cause="ovs-down",severity="critical"}
        values: _x9 1 1 stale
      - series: podsonde_finding{instance="a",node="a",cause="cni-daemon-down",severity="info"}
        values: _x32 1x4 stale
      - series: podsonde_cluster_node_silent{node="a",expected="false"}
        values: _x16 1x15 stale
      - series: podsonde_collector_store_up
        values: 1x10 stale _x4 1x76
    promql_expr_test: *quiet

  - name: a scale-down alerts no one
    interval: 1m
    input_series:
      - series: up{job="podsonde-agent",instance="a",node="a"}
        values: 1x10 0x8 stale
      - series: up{job="podsonde-agent",instance="b",node="b"}
        values: 1x90
      - series: podsonde_cluster_node_silent{node="a",expected="true"}
        values: _x11 1x60 stale
      - series: podsonde_collector_store_up
        values: 1x90
    promql_expr_test: *quiet

  - name: a collector restart alerts no one
    interval: 1m
    input_series:
      - series: up{job="podsonde-agent",instance="a",node="a"}
        values: 1x90
      - series: podsonde_collector_store_up{pod="old"}
        values: 1x10 stale
      - series: podsonde_collector_store_up{pod="new"}
        values: _x14 1x76
      - series: podsonde_cluster_node_silent{node="a",expected="false"}
        values: _x14 1 1 stale
    promql_expr_test: *quiet

  - name: a workload's own mistake alerts no one
    interval: 1m
    input_series:
      - series: podsonde_unexpected_sandbox_failures_total{instance="a",scope="workload"}
        values: 0+5x90
      - series: podsonde_last_diagnosis_timestamp_seconds{instance="a",node="a"}
        values: 0+60x90
    promql_expr_test: *quiet

  - name: a fault pages for its cause, and not for what follows from it
    interval: 1m
    input_series:
      - series: podsonde_finding{instance="a",cause="bond-down",severity="critical"}
        values: 1x90
      - series: podsonde_finding{instance="a",cause="api-unreachable",severity="critical"}
        values: 1x90
      - series: podsonde_consequence{instance="a",cause="api-unreachable"}
        values: 1x90
    promql_expr_test:
      - expr: count by (cause) (count_over_time(ALERTS{alertstate="firing"}[2h]))
        eval_time: 90m
        exp_samples:
          - {labels: '{cause="bond-down"}', value: 1}

  - name: a silent agent warns once, and does not page
    interval: 1m
    input_series:
      - series: up{job="podsonde-agent",instance="a",node="a"}
        values: 1x10 0x80
      - series: podsonde_cluster_node_silent{node="a",expected="false"}
        values: _x12 1x78
      - series: podsonde_collector_store_up
        values: 1x90
    promql_expr_test:
      - expr: *fired
        eval_time: 90m
        exp_samples:
          - {labels: '{alertname="PodsondeAgentSilent",severity="warning"}', value: 1}

  - name: one cause on many nodes pages once, through a missed scrape and a new agent, and clears
    interval: 1m
    input_series:
      - series: podsonde_finding{instance="a",pod="old",cause="api-dns-failure",severity="critical"}
        values: 1x5 stale
      - series: podsonde_finding{instance="a",pod="new",cause="api-dns-failure",severity="critical"}
        values: _x6 1x9 stale 1x13 stale
      - series: podsonde_finding{instance="b",cause="api-dns-failure",severity="critical"}
        values: _x10 1x20 stale
      - series: podsonde_cluster_finding{cause="api-dns-failure",severity="critical"}
        values: _x10 2x20 stale
    alert_rule_test:
      - {alertname: PodsondePodNetworkFailing, eval_time: 8m, exp_alerts: []}
      - &paging
        alertname: PodsondePodNetworkFailing
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, cause: api-dns-failure}
            exp_annotations:
              summary: "Pod networking has been failing for 10 minutes: api-dns-failure."
              description: "`podsonde status` names the nodes, with the evidence and the fix."
              runbook_url: docs/causes.md#api-dns-failure
      - {<<: *paging, eval_time: 16m}
      - {<<: *paging, eval_time: 29m}
      - {alertname: PodsondePodNetworkFailing, eval_time: 35m, exp_alerts: []}

  - name: a degraded bond, a blind agent, a stuck agent and a lost collector only warn
    interval: 1m
    input_series:
      - series: up{job="podsonde-agent",instance="a",node="a"}
        values: 1x90
      - series: podsonde_finding{instance="a",node="a",cause="bond-degraded",severity="warning"}
        values: 1x90
      - series: podsonde_verdict{instance="b",node="b",verdict="unknown"}
        values: 1x90
      - series: podsonde_last_diagnosis_timestamp_seconds{instance="c",node="c"}
        values: 60x90
    promql_expr_test:
      - expr: *fired
        eval_time: 90m
        exp_samples:
          - {labels: '{alertname="PodsondeNodeDegraded",severity="warning"}', value: 1}
          - {labels: '{alertname="PodsondeDiagnosisIncomplete",severity="warning"}', value: 2}
          - {labels: '{alertname="PodsondeCollectorDown",severity="warning"}', value: 1}
