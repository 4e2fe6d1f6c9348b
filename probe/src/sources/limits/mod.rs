//! Reads Limits.

use super::Context;
use crate::model::limits::Limits;
use crate::model::observation::Unseen;

pub fn read(_context: &Context) -> Result<Limits, Unseen> {
    Err(Unseen::absent("not written yet"))
}
