//! The limits of /run, which belong to a mount and not to the whole kernel.

use podsonde_lab::Node;

use super::expect::expect;

#[test]
fn run_is_short_of_space_then_full_and_then_out_of_inodes() {
    let node = Node::plain();
    let fill_to = |percent: u64| {
        node.sh(&format!(
            "rm -f /run/filler; used=$(df --output=used -k /run | tail -1)
             fallocate -l $((65536 * {percent} / 100 - used))K /run/filler"
        ))
    };
    node.sh("mount -o remount,size=64M,nr_inodes=1000 /run");
    fill_to(80);
    node.wait_until_healthy();
    fill_to(95);
    expect(&node, "warning node-resource-exhausted run-space", "short of space on /run");
    fill_to(100);
    expect(&node, "critical node-resource-exhausted run-space", "run out of space on /run");

    node.sh("rm /run/filler; mkdir /run/many; seq -f /run/many/%g 1000 | xargs touch 2>/dev/null || true");
    expect(&node, "critical node-resource-exhausted run-inodes", "run out of inodes on /run");
    node.remove("/run/many");
    node.wait_until_healthy();
}
