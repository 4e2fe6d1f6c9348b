//! The agent's options for serving metrics.

#[derive(Debug, clap::Args)]
pub struct ListenOptions {
    /// Where to serve /metrics and /healthz
    #[arg(long, env = "PODSONDE_LISTEN", value_name = "ADDR", default_value = "0.0.0.0:9747")]
    listen: std::net::SocketAddr,
}

impl ListenOptions {
    pub fn options(&self) -> anyhow::Result<crate::agent::serve::Options> {
        Ok(crate::agent::serve::Options { listen: self.listen })
    }
}
