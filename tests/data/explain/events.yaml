---
apiVersion: v1
items:
- apiVersion: v1
  count: 1
  firstTimestamp: "2026-03-12T15:02:11Z"
  involvedObject:
    kind: Pod
    name: installer-20-worker-2.lab.example.com
    namespace: openshift-kube-apiserver
    uid: 5b1c9f0e-7a42-4d6b-9c1e-0f3a8d2e6b71
  kind: Event
  lastTimestamp: "2026-03-12T15:02:11Z"
  message: |-
    Failed to create pod sandbox: rpc error: code = Unknown desc = failed to create pod network sandbox k8s_installer-20-worker-2.lab.example.com_openshift-kube-apiserver_5b1c9f0e-7a42-4d6b-9c1e-0f3a8d2e6b71_0(a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1): error adding pod openshift-kube-apiserver_installer-20-worker-2.lab.example.com to CNI network "multus-cni-network": plugin type="multus-shim" name="multus-cni-network" failed (add): CmdAdd (shim): CNI request failed with status 400: 'ContainerID:"a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1" Netns:"/var/run/netns/0c1d" IfName:"eth0" Args:"IgnoreUnknown=1;K8S_POD_NAMESPACE=openshift-kube-apiserver;K8S_POD_NAME=installer-20-worker-2.lab.example.com;K8S_POD_INFRA_CONTAINER_ID=a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1;K8S_POD_UID=5b1c9f0e-7a42-4d6b-9c1e-0f3a8d2e6b71" Path:"" ERRORED: error configuring pod [openshift-kube-apiserver/installer-20-worker-2.lab.example.com] networking: Multus: [openshift-kube-apiserver/installer-20-worker-2.lab.example.com/5b1c9f0e-7a42-4d6b-9c1e-0f3a8d2e6b71]: error waiting for pod: pod "installer-20-worker-2.lab.example.com" not found
    ': StdinData: {"cniVersion":"0.3.1","name":"multus-cni-network","type":"multus-shim","vendor":"PLANTED-SECRET"}
  reason: FailedCreatePodSandBox
  source:
    component: kubelet
    host: worker-2.lab.example.com
  type: Warning
- apiVersion: v1
  count: 1
  firstTimestamp: "2026-03-12T15:02:26Z"
  involvedObject:
    kind: Pod
    name: installer-20-worker-2.lab.example.com
    namespace: openshift-kube-apiserver
    uid: 5b1c9f0e-7a42-4d6b-9c1e-0f3a8d2e6b71
  kind: Event
  lastTimestamp: "2026-03-12T15:02:26Z"
  message: |-
    Failed to create pod sandbox: rpc error: code = Unknown desc = failed to create pod network sandbox k8s_installer-20-worker-2.lab.example.com_openshift-kube-apiserver_5b1c9f0e-7a42-4d6b-9c1e-0f3a8d2e6b71_0(b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2): error adding pod openshift-kube-apiserver_installer-20-worker-2.lab.example.com to CNI network "multus-cni-network": plugin type="multus-shim" name="multus-cni-network" failed (add): CmdAdd (shim): CNI request failed with status 400: 'ContainerID:"b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2" Netns:"/var/run/netns/0c1d" IfName:"eth0" Args:"IgnoreUnknown=1;K8S_POD_NAMESPACE=openshift-kube-apiserver;K8S_POD_NAME=installer-20-worker-2.lab.example.com;K8S_POD_INFRA_CONTAINER_ID=b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2;K8S_POD_UID=5b1c9f0e-7a42-4d6b-9c1e-0f3a8d2e6b71" Path:"" ERRORED: error configuring pod [openshift-kube-apiserver/installer-20-worker-2.lab.example.com] networking: Multus: [openshift-kube-apiserver/installer-20-worker-2.lab.example.com/5b1c9f0e-7a42-4d6b-9c1e-0f3a8d2e6b71]: error waiting for pod: pod "installer-20-worker-2.lab.example.com" not found
    ': StdinData: {"cniVersion":"0.3.1","name":"multus-cni-network","type":"multus-shim","vendor":"PLANTED-SECRET"}
  reason: FailedCreatePodSandBox
  source:
    component: kubelet
    host: worker-2.lab.example.com
  type: Warning
kind: EventList
metadata:
  resourceVersion: "7"
