#!/busybox sh
# The guest's first process: runs /command as root on a throw-away copy of the host's files.
# shellcheck shell=dash
set -eu
/busybox mkdir /bin /host /changes /guest
/busybox --install -s /bin
export PATH=/bin
for module in /boot-modules/*.ko; do insmod "$module"; done

mount -t 9p -o ro,trans=virtio,version=9p2000.L,msize=512000,cache=loose host /host
mount -t tmpfs -o mode=755 tmpfs /changes
mkdir /changes/upper /changes/work
mount -t overlay -o lowerdir=/host,upperdir=/changes/upper,workdir=/changes/work overlay /guest
mount -t proc proc /guest/proc
mount -t sysfs sysfs /guest/sys
mount -t cgroup2 cgroup2 /guest/sys/fs/cgroup
mount -t devtmpfs devtmpfs /guest/dev
mkdir -p /guest/dev/pts /guest/dev/shm /guest/lib/modules /guest/scratch /guest/vm
ln -s /proc/self/fd /guest/dev/fd
mount -t devpts devpts /guest/dev/pts
for directory in dev/shm run scratch; do mount -t tmpfs tmpfs "/guest/$directory"; done
mount --bind "/host$(cat /kernel-directory)/lib/modules" /guest/lib/modules
ip link set lo up
echo 1 >/guest/sys/devices/system/cpu/cpu1/online

cp /busybox /command /guest/vm/
# Port 1 carries the output and port 2 the exit status. They appear a moment after their driver.
until [ -e "$(echo /guest/dev/vport*p2)" ]; do sleep 0.1; done
# shellcheck disable=SC2016 # The inner shell expands these, under the new root.
exec switch_root /guest /vm/busybox sh -c '
    /bin/sh /vm/command </dev/null >"$(echo /dev/vport*p1)" 2>&1
    echo $? >"$(echo /dev/vport*p2)"
    /vm/busybox reboot -f'
