//! Reads Ovs.

use super::Context;
use crate::model::observation::Unseen;
use crate::model::ovs::Ovs;

pub fn read(_context: &Context) -> Result<Ovs, Unseen> {
    Err(Unseen::absent("not written yet"))
}
