apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {name: podsonde-agent, namespace: podsonde}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: podsonde, app.kubernetes.io/component: agent}
  podMetricsEndpoints:
    - port: metrics
      interval: 30s
      relabelings:
        - {action: replace, targetLabel: job, replacement: podsonde-agent}
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {name: podsonde-collector, namespace: podsonde}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: podsonde, app.kubernetes.io/component: collector}
  podMetricsEndpoints:
    - port: https
      interval: 30s
      scheme: https
      authorization:
        credentials: {name: podsonde-metrics, key: token}
      tlsConfig:
        serverName: podsonde-collector
        ca:
          configMap: {name: podsonde-collector, key: ca.crt}
      relabelings:
        - {action: replace, targetLabel: job, replacement: podsonde-collector}
---
# A PodMonitor can take a token only from a Secret. This one may do nothing but get /metrics.
apiVersion: v1
kind: ServiceAccount
metadata: {name: podsonde-metrics, namespace: podsonde}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Secret
metadata:
  name: podsonde-metrics
  namespace: podsonde
  annotations: {kubernetes.io/service-account.name: podsonde-metrics}
type: kubernetes.io/service-account-token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: podsonde-metrics}
rules:
  - {nonResourceURLs: [/metrics], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: podsonde-metrics}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: podsonde-metrics}
subjects:
  - {kind: ServiceAccount, name: podsonde-metrics, namespace: podsonde}
