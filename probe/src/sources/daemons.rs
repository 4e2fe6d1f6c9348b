//! Finds the CNI daemons by the peer credentials of their sockets; a process name proves nothing.

use std::path::Path;
use std::time::Duration;

use nix::sys::socket::{getsockopt, sockopt};
use nix::time::{ClockId, clock_gettime};
use nix::unistd::{SysconfVar, sysconf};

use super::cni_config::sockets;
use crate::host::Host;
use crate::model::observation::Unseen;

/// Each daemon's name, and where its socket may be.
pub const DAEMONS: [(&str, &[&str]); 4] = [
    ("multus-daemon", &["/run/multus/socket/multus.sock", "/run/multus/multus.sock"]),
    ("ovnkube", &["/run/ovn-kubernetes/cni/ovn-cni-server.sock"]),
    ("openshift-sdn", &["/run/openshift-sdn/cniserver/socket"]),
    ("cilium-agent", &["/run/cilium/cilium.sock"]),
];

pub struct Daemon {
    pub name: &'static str,
    /// Or why this process cannot tell.
    pub pid: Result<i32, String>,
}

/// The daemons that listen, and those of which this process may not find that out.
pub fn find(host: &Host) -> Vec<Daemon> {
    // Connecting sends nothing, and does not block on a daemon that has stopped accepting.
    let listener = |path: &&str| match sockets::connect(host, Path::new(path)) {
        Ok(stream) => Some(match getsockopt(&stream.ok()?, sockopt::PeerCredentials).ok()?.pid() {
            0 => Err("it is outside this PID namespace; run with hostPID".to_owned()),
            pid => Ok(pid),
        }),
        Err(Unseen::Absent(reason) | Unseen::Failed(reason)) => Some(Err(reason.to_string())),
    };
    (DAEMONS.iter())
        .filter_map(|&(name, paths)| Some(Daemon { name, pid: paths.iter().find_map(listener)? }))
        .collect()
}

/// When a process started, in ticks since boot, and how long ago that is.
pub fn start_of(pid: i32) -> Option<(u64, Duration)> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    // The name, in brackets, may itself hold spaces and brackets.
    let ticks: u64 = stat.rsplit_once(')')?.1.split_whitespace().nth(19)?.parse().ok()?;
    let per_second = u64::try_from(sysconf(SysconfVar::CLK_TCK).ok()??).ok()?;
    let started = Duration::from_millis(ticks.checked_mul(1000)?.checked_div(per_second)?);
    let uptime: Duration = clock_gettime(ClockId::CLOCK_BOOTTIME).ok()?.into();
    Some((ticks, uptime.saturating_sub(started)))
}
