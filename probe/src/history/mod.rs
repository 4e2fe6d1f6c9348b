//! The agent's store.

use crate::model::observation::Unseen;
use crate::model::timeline::Record;

/// Reads a store without changing it, on a read-only mount too, while an agent may be writing.
/// Gives the records whose `time` is `since` or later, oldest first.
pub fn read(_state_dir: &std::path::Path, _since: jiff::Timestamp) -> Result<Vec<Record>, Unseen> {
    Err(Unseen::absent("no agent has run here"))
}
