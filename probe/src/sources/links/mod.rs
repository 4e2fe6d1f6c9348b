//! Reads the node's links, addresses, routes and gateways by rtnetlink.

mod devices;
mod events;
pub(super) mod lasting;
pub(super) mod netlink;
mod routes;

use std::collections::BTreeSet;
use std::io;
use std::time::Duration;

use netlink_sys::protocols::NETLINK_ROUTE;

use self::lasting::Lasting;
use self::netlink::Netlink;
use self::routes::Gateway;
use super::Context;
use crate::host::describe;
use crate::model::links::{Links, is_overlay};
use crate::model::observation::Unseen;

const RETRY_AFTER: Duration = Duration::from_secs(5);

/// Every lookup is unresolved for a moment, and for a second if one packet is lost.
static UNRESOLVED: Lasting<Gateway> = Lasting::new();

pub fn read(_context: &Context) -> Result<Links, Unseen> {
    ask_kernel().map_err(|error| {
        Unseen::failed(format!("cannot list links and routes by netlink: {}", describe(&error)))
    })
}

/// Calls `changed` on each netlink event that matters (never for a pod's veth), and after an overrun.
pub async fn watch(mut changed: impl Fn() + Send + 'static) {
    loop {
        let error = events::listen(&mut changed).await;
        tracing::warn!("cannot follow netlink events, so links are only polled for now: {error}");
        tokio::time::sleep(RETRY_AFTER).await;
        changed();
    }
}

fn ask_kernel() -> io::Result<Links> {
    let mut netlink = Netlink::open(NETLINK_ROUTE)?;
    let links = devices::read(&mut netlink)?;
    let exits =
        links.iter().filter(|link| !is_overlay(&link.name)).map(|link| link.index).collect();
    let mut routes = routes::read(&mut netlink, &exits)?;

    let hops = routes.iter().flat_map(|route| &route.hops);
    let gateways: BTreeSet<_> = hops.filter_map(|hop| Some((hop.link, hop.gateway?))).collect();
    let (unresolved, silent) = UNRESOLVED.observe(|| {
        routes::unresolved(&mut netlink, &gateways).map(|found| (found.clone(), found))
    })?;
    for hop in routes.iter_mut().flat_map(|route| &mut route.hops) {
        hop.silent = hop.gateway.is_some_and(|gateway| silent.contains(&(hop.link, gateway)));
    }

    events::follow(events::Followed {
        links: links.iter().map(|link| link.index).collect(),
        exits,
        gateways: gateways.into_iter().map(|it| (it, unresolved.contains(&it))).collect(),
    });
    Ok(Links { links, routes })
}
