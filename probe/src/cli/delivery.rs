//! The agent's options for reaching the collector.

#[derive(Debug, clap::Args)]
pub struct DeliveryOptions {}

impl DeliveryOptions {
    pub fn options(&self) -> anyhow::Result<crate::agent::recorder::Options> {
        Ok(crate::agent::recorder::Options {})
    }
}
