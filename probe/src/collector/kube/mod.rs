//! Everything that talks to the API server.

use std::sync::Arc;

use super::cluster::Cluster;

/// Needs a tokio runtime, and must succeed while the API server is down.
pub async fn connect(_options: Options) -> anyhow::Result<Arc<dyn Cluster>> {
    anyhow::bail!("not written yet")
}

pub struct Options {
    /// Without it, the pod's own service account.
    pub kubeconfig: Option<std::path::PathBuf>,
    /// Replaces the address of the API server.
    pub api_url: Option<String>,
    pub namespace: String,
    pub agent_service_account: String,
    /// Whether to put Events on failing pods.
    pub events: bool,
}
