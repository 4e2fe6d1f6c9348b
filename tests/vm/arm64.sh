#!/bin/busybox sh
# The first process of an arm64 guest: traces the stand-ins for Multus and OVN in both attach modes.
# shellcheck shell=dash
/bin/busybox --install -s /bin
export PATH=/bin
mkdir -p /proc /sys /dev /run /etc /var/lib/cni/bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mount -t tmpfs tmpfs /run
ln -s /run /var/run

wait_for() {
    for _ in $(seq 600); do
        grep -qsE -- "$1" "$2" && return
        sleep 0.2
    done
    echo "no $1 in:"
    cat "$2" /run/*.log
    poweroff -f
}

start_daemon() {
    mkdir -p "/run/lab/$1/etc"
    ln -sf /bin/lab-stand-in "/run/lab/$1/$1"
    "/run/lab/$1/$1" 2>"/run/$1.log" &
    wait_for started "/run/$1.log"
}

call() {
    CNI_COMMAND=$1 CNI_CONTAINERID=$2 CNI_NETNS=/run/netns/pod CNI_IFNAME=eth0 \
        CNI_PATH=/var/lib/cni/bin CNI_ARGS="K8S_POD_NAMESPACE=shop;K8S_POD_NAME=$2" \
        /var/lib/cni/bin/multus-shim </etc/kubernetes/cni/net.d/00-multus.conf >/dev/null 2>&1
}

for plugin in multus-shim ovn-k8s-cni-overlay; do cp /bin/lab-stand-in "/var/lib/cni/bin/$plugin"; done
start_daemon ovnkube
for mode in fentry tracepoint; do
    start_daemon multus-daemon
    multus=$!
    podsonde trace --attach $mode -o json >/run/calls 2>"/run/$mode.log" &
    trace=$!
    wait_for "in $mode mode" "/run/$mode.log"

    call ADD served
    wait_for '"pod":"served".*"result":"ok".*"plugin":"ovn-k8s-cni-overlay".*"request":"POST /cni","status":200' /run/calls
    echo '"PodNotFound"' >/run/lab/multus-daemon/standing-reply
    call ADD refused
    wait_for '"pod":"refused".*"exit_code":1,.*"cause":"pod-not-found".*"status":400' /run/calls
    rm /run/lab/multus-daemon/standing-reply
    kill -KILL $multus
    wait $multus 2>/dev/null
    call DEL unserved
    wait_for '"pod":"unserved".*"cause":"cni-daemon-down".*"errno":"ECONNREFUSED"' /run/calls

    kill $trace
    wait $trace
    rm /run/multus-daemon.log
    echo "test arm64::$mode ... ok"
done
echo "passed on $(uname -srm)"
poweroff -f
