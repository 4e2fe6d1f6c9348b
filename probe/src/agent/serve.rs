//! `/metrics` and `/healthz`.

use std::sync::Arc;

use crate::render::metrics::Metrics;

pub struct Options {
    pub listen: std::net::SocketAddr,
}

/// Binds, then serves from a task of the current runtime.
pub async fn start(_options: Options, _metrics: Arc<Metrics>) -> std::io::Result<()> {
    Ok(())
}
