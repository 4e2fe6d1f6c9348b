apiVersion: apps/v1
kind: Deployment
metadata:
  name: podsonde-collector
  namespace: podsonde
spec:
  replicas: 1
  # On a single node, a rolling update would wait for ever for the old pod's port. Agents keep
  # their history, and send it to the new pod.
  strategy: {type: Recreate}
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: podsonde
      app.kubernetes.io/component: collector
  template:
    metadata:
      labels: *labels
    spec:
      serviceAccountName: podsonde-collector
      enableServiceLinks: false
      hostNetwork: true
      dnsPolicy: Default
      nodeSelector: {kubernetes.io/os: linux}
      # There it finds the API server at the node's own address, with no Service and no DNS.
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference:
                matchExpressions:
                  - {key: node-role.kubernetes.io/control-plane, operator: Exists}
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, operator: Exists}
        - {key: node-role.kubernetes.io/master, operator: Exists}
        # A node with no CNI has these two.
        - {key: node.kubernetes.io/not-ready, operator: Exists}
        - {key: node.kubernetes.io/network-unavailable, operator: Exists}
        - key: node.kubernetes.io/unreachable
          operator: Exists
          effect: NoExecute
          tolerationSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: collector
          image: podsonde
          imagePullPolicy: IfNotPresent
          command: [podsonde, collector, --kubernetes]
          env:
            - name: PODSONDE_ADVERTISE_ADDRESS
              valueFrom: {fieldRef: {fieldPath: status.hostIP}}
            - name: PODSONDE_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: PODSONDE_POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - {name: SQLITE_TMPDIR, value: /var/lib/podsonde-collector}
          # Further PODSONDE_* options, such as PODSONDE_API_URL.
          envFrom:
            - configMapRef: {name: podsonde-collector-options, optional: true}
          ports:
            - {name: https, containerPort: 9748}
          readinessProbe:
            httpGet: &health {scheme: HTTPS, host: 127.0.0.1, port: https, path: /healthz}
            timeoutSeconds: 10
          livenessProbe:
            httpGet: *health
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: data, mountPath: /var/lib/podsonde-collector}
      volumes:
        - name: data
          emptyDir: {sizeLimit: 1Gi}
