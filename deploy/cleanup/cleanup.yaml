# Removes /var/lib/podsonde from every node. Apply it after the agents have gone, and before the
# namespace does. A pod is ready once its node is clean.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: podsonde-cleanup
  namespace: podsonde
spec:
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: podsonde
      app.kubernetes.io/component: cleanup
  template:
    metadata:
      labels: *labels
    spec:
      serviceAccountName: podsonde-agent
      automountServiceAccountToken: false
      enableServiceLinks: false
      hostNetwork: true
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
        - operator: Exists
      initContainers:
        - name: remove
          image: podsonde
          imagePullPolicy: IfNotPresent
          command: [podsonde, agent, --remove-state, --state-dir, /host/var/lib/podsonde]
          # SELinux keeps any other container out of /var/lib.
          securityContext: {privileged: true, runAsUser: 0, readOnlyRootFilesystem: true}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: parent, mountPath: /host/var/lib, mountPropagation: HostToContainer}
      containers:
        # A DaemonSet's pod may not end, and the image has no `sleep`.
        - name: done
          image: podsonde
          imagePullPolicy: IfNotPresent
          command: [podsonde, agent, --remove-state=wait]
          securityContext:
            runAsUser: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      volumes:
        - name: parent
          hostPath: {path: /var/lib, type: Directory}
