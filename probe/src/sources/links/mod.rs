//! Reads Links.

use super::Context;
use crate::model::links::Links;
use crate::model::observation::Unseen;

pub fn read(_context: &Context) -> Result<Links, Unseen> {
    Err(Unseen::absent("not written yet"))
}

/// Calls `changed` on each netlink event that matters (never for a pod's veth), and after an overrun.
pub async fn watch(_changed: impl Fn() + Send + 'static) {}
