//! Boots, restarts of the network daemons, and machine-config updates.
//!
//! Each event is timed by the node itself, so restarting the agent does not restart a window.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use jiff::SignedDuration;

use super::daemons::{self, DAEMONS};
use crate::clock;
use crate::host::Host;
use crate::model::lifecycle::{Disruption, DisruptionKind};
use crate::model::stamp::Stamp;

/// It embeds the contents of files, so only its time is read.
pub const MACHINE_CONFIG: &str = "/etc/machine-config-daemon/currentconfig";

#[derive(Default)]
pub struct Lifecycle {
    /// The id of the start of each daemon that was listening at the last look.
    running: BTreeMap<&'static str, String>,
}

impl Lifecycle {
    pub fn read(&mut self, host: &Host) -> Vec<Disruption> {
        let now = clock::now();
        let boot = now.boot().map(|boot| boot.to_string()).unwrap_or_default();
        let event = |id: String, kind, daemon: Option<&str>, at| Disruption {
            id,
            kind,
            daemon: daemon.map(str::to_owned),
            at,
        };
        let mut events = vec![event(
            format!("boot-{boot}"),
            DisruptionKind::Boot,
            None,
            clock::at_uptime(Duration::ZERO),
        )];
        if let Some(written) = host.modified(MACHINE_CONFIG) {
            let id = format!("machine-config-{}", written.as_second());
            events.push(event(
                id,
                DisruptionKind::MachineConfigUpdate,
                None,
                Stamp::from_wall(written),
            ));
        }
        let before = std::mem::take(&mut self.running);
        let listening = daemons::find(host);
        for daemon in &listening {
            let Some((ticks, age)) = daemon.pid.clone().ok().and_then(daemons::start_of) else {
                continue;
            };
            let id = format!("{}-{boot}-{ticks}", daemon.name);
            let at = now.shifted(-SignedDuration::try_from(age).unwrap_or_default());
            events.push(event(
                format!("start-{id}"),
                DisruptionKind::DaemonStart,
                Some(daemon.name),
                at,
            ));
            self.running.insert(daemon.name, id);
        }
        for (name, sockets) in
            DAEMONS.iter().filter(|(name, _)| !listening.iter().any(|daemon| daemon.name == *name))
        {
            let stop = match before.get(name) {
                Some(id) => Some((id.clone(), now)),
                None => sockets
                    .iter()
                    .find_map(|socket| withdrawn(host, socket))
                    .map(|at| (format!("{name}-{}", at.wall.as_millisecond()), at)),
            };
            events.extend(stop.map(|(id, at)| {
                event(format!("stop-{id}"), DisruptionKind::DaemonStop, Some(name), at)
            }));
        }
        events
    }
}

/// When a daemon that closed its listener removed the socket from its directory.
fn withdrawn(host: &Host, socket: &str) -> Option<Stamp> {
    let directory = Path::new(socket).parent()?;
    let empty = host.list(directory).ok()?.is_empty();
    host.modified(directory).filter(|_| empty).map(Stamp::from_wall)
}
