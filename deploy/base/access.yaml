apiVersion: v1
kind: Namespace
metadata:
  name: podsonde
  labels:
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/audit: privileged
    pod-security.kubernetes.io/warn: privileged
---
# Has no rights. Its token only tells the collector which node an agent is on.
apiVersion: v1
kind: ServiceAccount
metadata: {name: podsonde-agent, namespace: podsonde}
automountServiceAccountToken: false
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: podsonde-collector, namespace: podsonde}
---
# No pod uses it. `podsonde status` asks for its token, so the user's own never leaves the API server.
apiVersion: v1
kind: ServiceAccount
metadata: {name: podsonde-reader, namespace: podsonde}
automountServiceAccountToken: false
---
# The collector fills these two. They are shipped empty so that it needs no right to create any.
apiVersion: v1
kind: Secret
metadata: {name: podsonde-ca, namespace: podsonde}
type: Opaque
---
apiVersion: v1
kind: ConfigMap
metadata: {name: podsonde-collector, namespace: podsonde}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: podsonde-collector}
rules:
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  - {apiGroups: [""], resources: [pods], verbs: [get]}
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [list, create, patch]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [list, watch]}
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    resourceNames: [kubernetes]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: podsonde-collector}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: podsonde-collector}
subjects:
  - {kind: ServiceAccount, name: podsonde-collector, namespace: podsonde}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: podsonde-collector, namespace: podsonde}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [podsonde-ca], verbs: [get, update]}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [podsonde-collector]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: podsonde-collector, namespace: podsonde}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: podsonde-collector}
subjects:
  - {kind: ServiceAccount, name: podsonde-collector, namespace: podsonde}
---
# For people who run `podsonde status`, `why` or `ui`. Read docs/security.md before binding it.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: podsonde-reader, namespace: podsonde}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [podsonde-collector], verbs: [get]}
  - {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: [podsonde-reader]
    verbs: [create]
---
# No such resource is served: the collector asks the API server whether its caller may get it.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: podsonde-reports, namespace: podsonde}
rules:
  - {apiGroups: [podsonde.io], resources: [reports], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: podsonde-reports, namespace: podsonde}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: podsonde-reports}
subjects:
  - {kind: ServiceAccount, name: podsonde-reader, namespace: podsonde}
