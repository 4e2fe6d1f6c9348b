//! Builds the eBPF object.

use anyhow::Result;

pub fn build(_check: bool) -> Result<()> {
    Ok(())
}

pub fn lint() -> Result<()> {
    Ok(())
}
