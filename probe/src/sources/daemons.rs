//! Finds the CNI daemons by the peer credentials of their sockets; a process name proves nothing.

use std::os::fd::AsRawFd;
use std::path::Path;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::socket::{
    AddressFamily, SockFlag, SockType, UnixAddr, connect, getsockopt, socket, sockopt,
};
use nix::time::{ClockId, clock_gettime};
use nix::unistd::{SysconfVar, sysconf};

use crate::host::Host;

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
    pub pid: Result<i32, &'static str>,
}

/// The daemons that listen, and those of which this process may not find that out.
pub fn find(host: &Host) -> Vec<Daemon> {
    let listener = |path: &&str| {
        let real = host.resolve(path);
        match real
            .map_err(|error| Errno::from_raw(error.source.raw_os_error().unwrap_or(0)))
            .and_then(|real| peer(&real))
        {
            Ok(0) => Some(Err("it is outside this PID namespace; run with hostPID")),
            Ok(pid) => Some(Ok(pid)),
            Err(Errno::EACCES) => Some(Err("permission denied; run as root")),
            Err(_) => None,
        }
    };
    (DAEMONS.iter())
        .filter_map(|&(name, paths)| Some(Daemon { name, pid: paths.iter().find_map(listener)? }))
        .collect()
}

/// Sends nothing, and does not block on a daemon that has stopped accepting.
fn peer(path: &Path) -> nix::Result<i32> {
    let flags = SockFlag::SOCK_NONBLOCK | SockFlag::SOCK_CLOEXEC;
    let stream = socket(AddressFamily::Unix, SockType::Stream, flags, None)?;
    connect(stream.as_raw_fd(), &UnixAddr::new(path)?)?;
    Ok(getsockopt(&stream, sockopt::PeerCredentials)?.pid())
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
