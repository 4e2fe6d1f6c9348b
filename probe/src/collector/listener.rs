//! Accepts connections within their limits, and speaks TLS and HTTP on them.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io::ErrorKind;
use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use axum::response::{IntoResponse, Response};
use http::HeaderValue;
use http::header::CONNECTION;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::socket::{setsockopt, sockopt};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::refusal::Refusal;
use super::turn::Turn;
use super::{Collector, locked};

/// How long the collector that this one replaces may take to go.
const HANDOVER: Duration = Duration::from_secs(30);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// More than two heartbeats.
const IDLE_TIMEOUT: Duration = Duration::from_secs(40);
const MAX_HEAD_BYTES: usize = 16 << 10;
const MAX_PER_ADDRESS: usize = 256;
/// Connections over a limit that are told so. Further ones are just closed.
const MAX_REFUSING: usize = 64;
const OTHER_FILES: u64 = 128;

pub type Tls = Box<dyn Fn() -> Option<TlsAcceptor> + Send + Sync>;

#[derive(Clone, Copy)]
pub struct Peer(pub IpAddr);

pub async fn bind(address: SocketAddr) -> anyhow::Result<TcpListener> {
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(4096)
    };
    let deadline = Instant::now() + HANDOVER;
    let mut warned = false;
    loop {
        match listen() {
            Err(error) if error.kind() == ErrorKind::AddrInUse && Instant::now() < deadline => {
                if !std::mem::replace(&mut warned, true) {
                    tracing::warn!("{address} is in use; waiting up to {} s", HANDOVER.as_secs());
                }
                sleep(Duration::from_millis(100)).await;
            }
            bound => return bound.with_context(|| format!("cannot listen on {address}")),
        }
    }
}

pub struct Connections {
    max: usize,
    open: Mutex<Open>,
}

#[derive(Default)]
struct Open {
    total: usize,
    by_address: HashMap<IpAddr, usize>,
}

impl Connections {
    /// Raises the limit on open files to fit `wanted`, or settles for what it allows.
    pub fn new(wanted: usize) -> Self {
        let files = getrlimit(Resource::RLIMIT_NOFILE).map_or(u64::MAX, |(soft, hard)| {
            setrlimit(Resource::RLIMIT_NOFILE, hard, hard).map_or(soft, |()| hard)
        });
        let max = wanted.min(usize::try_from(files.saturating_sub(OTHER_FILES)).unwrap_or(wanted));
        if max < wanted {
            tracing::warn!("the limit on open files allows only {max} connections");
        }
        Self { max, open: Mutex::default() }
    }

    pub fn count(&self) -> usize {
        locked(&self.open).total
    }
}

/// One open connection, admitted or being refused.
struct Slot {
    collector: Arc<Collector>,
    peer: IpAddr,
    refusal: Option<String>,
}

impl Slot {
    fn take(collector: &Arc<Collector>, peer: IpAddr) -> Option<Self> {
        let Connections { max, open } = &collector.connections;
        let mut open = locked(open);
        // Every port-forward comes from loopback.
        let from_peer =
            open.by_address.get(&peer).filter(|_| !peer.is_loopback()).map_or(0, |n| *n);
        if open.total >= max + MAX_REFUSING || from_peer >= MAX_PER_ADDRESS + MAX_REFUSING {
            return None;
        }
        let refusal = if open.total >= *max {
            Some(format!("too many connections: the limit is {max}; see --max-connections"))
        } else {
            (from_peer >= MAX_PER_ADDRESS)
                .then(|| format!("too many connections: the limit is {MAX_PER_ADDRESS} an address"))
        };
        open.total += 1;
        *open.by_address.entry(peer).or_default() += 1;
        Some(Self { collector: collector.clone(), peer, refusal })
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut open = locked(&self.collector.connections.open);
        open.total -= 1;
        if let Some(count) = open.by_address.remove(&self.peer).filter(|count| *count > 1) {
            open.by_address.insert(self.peer, count - 1);
        }
    }
}

/// Runs until it is dropped, which closes every connection.
pub async fn serve(listener: TcpListener, tls: Tls, routes: Router, collector: Arc<Collector>) {
    let mut tasks = JoinSet::new();
    loop {
        tokio::select! {
            Some(_) = tasks.join_next() => {}
            accepted = listener.accept() => match accepted {
                Ok((stream, peer)) => {
                    if let Some(slot) = Slot::take(&collector, peer.ip().to_canonical()) {
                        tasks.spawn(connection(stream, tls(), routes.clone(), slot));
                    }
                }
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    sleep(Duration::from_secs(1)).await;
                }
            },
        }
    }
}

async fn connection(stream: TcpStream, tls: Option<TlsAcceptor>, routes: Router, slot: Slot) {
    // Both only tune the connection. The second ends one whose peer stops reading.
    let _ = stream.set_nodelay(true);
    let _ = setsockopt(&stream, sockopt::TcpUserTimeout, &60_000);
    let Some(tls) = tls else { return Box::pin(speak_http(stream, routes, &slot)).await };
    match timeout(HANDSHAKE_TIMEOUT, Box::pin(tls.accept(stream)))
        .await
        .map(|done| done.map(Box::new))
    {
        Ok(Ok(stream)) => Box::pin(speak_http(stream, routes, &slot)).await,
        Ok(Err(error)) => tracing::debug!("TLS with {} failed: {error}", slot.peer),
        Err(_) => tracing::debug!("TLS with {} timed out", slot.peer),
    }
}

async fn speak_http(mut stream: impl AsyncRead + AsyncWrite + Unpin, routes: Router, slot: &Slot) {
    let routes = TowerToHyperService::new(routes);
    let idle = if slot.refusal.is_some() { HANDSHAKE_TIMEOUT } else { IDLE_TIMEOUT };
    let mut http = http1::Builder::new();
    // Without `half_close`, hyper would wait on a read that the end of a turn does not wake.
    http.timer(TokioTimer::new())
        .header_read_timeout(idle)
        .max_buf_size(MAX_HEAD_BYTES)
        .half_close(true);
    while let Ok(Ok(first)) = timeout(idle, stream.read_u8()).await {
        let over = AtomicBool::new(false);
        let service = service_fn(|request| Box::pin(answer(request, &routes, slot, &over)));
        let mut turn = Turn::new(&mut stream, first, &over);
        let served = Box::pin(http.serve_connection(TokioIo::new(&mut turn), service)).await;
        if let Err(error) = &served {
            tracing::debug!("the connection from {} ended: {error}", slot.peer);
        }
        if served.is_err() || !turn.kept_alive {
            return;
        }
    }
}

async fn answer(
    mut request: http::Request<hyper::body::Incoming>,
    routes: &TowerToHyperService<Router>,
    slot: &Slot,
    turn_is_over: &AtomicBool,
) -> Result<Response, Infallible> {
    turn_is_over.store(false, Relaxed);
    request.extensions_mut().insert(Peer(slot.peer));
    let is_batch = request.uri().path() == crate::wire::BATCH;
    let response = match &slot.refusal {
        None => routes.call(request).await?,
        Some(reason) => {
            let close = [(CONNECTION, HeaderValue::from_static("close"))];
            (close, Refusal::unavailable(reason)).into_response()
        }
    };
    slot.collector.counters.count_reply(response.status());
    // Only of an accepted batch is it certain that the whole body has been read.
    turn_is_over.store(is_batch && response.status().is_success(), Relaxed);
    Ok(response)
}
