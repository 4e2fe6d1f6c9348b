//! Reads CniSetup.

use super::Context;
use crate::model::cni::CniSetup;
use crate::model::observation::Unseen;

pub fn read(_context: &Context) -> Result<CniSetup, Unseen> {
    Err(Unseen::absent("not written yet"))
}

/// Host paths of the directories whose changes can change this source's reading.
pub fn watched_directories(_context: &Context) -> Vec<std::path::PathBuf> {
    Vec::new()
}
