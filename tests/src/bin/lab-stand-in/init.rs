//! The first process of a sandbox: gives it files of its own, and ends it when the test goes away.

use std::fs;
use std::io;
use std::process::Command;

use anyhow::{Context, ensure};
use nix::mount::{MsFlags, mount};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};

/// What the machine itself may have installed, and would make every sandbox look like a node.
const HIDDEN: &[&str] = &[
    "/etc/cni",
    "/etc/containerd",
    "/etc/crio",
    "/etc/kubernetes",
    "/etc/resolv.conf",
    "/etc/hosts",
    "/etc/hostname",
    "/etc/nsswitch.conf",
    "/opt/cni",
    "/var/lib/cni",
    "/var/lib/containerd",
    "/var/lib/kubelet",
    "/var/lib/podsonde",
    "/var/lib/rancher",
    "/var/log/containers",
    "/var/log/journal",
    "/var/log/pods",
];

fn mount_new(kind: &str, target: &str, options: &str) -> anyhow::Result<()> {
    fs::create_dir_all(target)?;
    mount(Some(kind), target, Some(kind), MsFlags::empty(), Some(options))
        .with_context(|| format!("mount {target}"))
}

pub fn set_propagation(target: &str, flags: MsFlags) -> nix::Result<()> {
    mount(None::<&str>, target, None::<&str>, flags, None::<&str>)
}

pub fn run(hostname: &str) -> anyhow::Result<()> {
    ensure!(std::process::id() == 1, "only the lab starts this, in new namespaces");
    set_propagation("/", MsFlags::MS_REC | MsFlags::MS_PRIVATE)?;
    mount_new("proc", "/proc", "")?;
    mount_new("sysfs", "/sys", "")?;
    mount_new("tmpfs", "/run", "mode=755")?;
    // Apart from /run, so that a scenario can fill that.
    mount_new("tmpfs", "/run/lab", "mode=755")?;
    for directory in ["/etc", "/opt", "/var/lib", "/var/log"] {
        let [upper, work] = ["upper", "work"].map(|layer| format!("/run/lab/{layer}{directory}"));
        fs::create_dir_all(&upper)?;
        fs::create_dir_all(&work)?;
        mount_new(
            "overlay",
            directory,
            &format!("lowerdir={directory},upperdir={upper},workdir={work}"),
        )?;
    }
    // Pods' network namespaces are mounts under /run, which the daemons' mount namespaces must see.
    set_propagation("/run", MsFlags::MS_SHARED)?;
    for path in HIDDEN {
        let _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
    }
    fs::write("/etc/resolv.conf", "nameserver 127.0.0.1\n")?;
    fs::write("/etc/hosts", "127.0.0.1 localhost\n::1 localhost\n")?;
    fs::write("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n")?;
    fs::write("/etc/hostname", format!("{hostname}\n"))?;
    nix::unistd::sethostname(hostname)?;
    ensure!(
        Command::new("ip").args(["link", "set", "lo", "up"]).status().context("run ip")?.success(),
        "lo is down"
    );

    let orphan_ended = SigSet::from(Signal::SIGCHLD);
    orphan_ended.thread_block()?;
    std::thread::spawn(move || {
        while orphan_ended.wait().is_ok() {
            while waitpid(None, Some(WaitPidFlag::WNOHANG))
                .is_ok_and(|status| status != WaitStatus::StillAlive)
            {}
        }
    });
    println!("ready");
    io::copy(&mut io::stdin(), &mut io::sink())?;
    Ok(())
}
