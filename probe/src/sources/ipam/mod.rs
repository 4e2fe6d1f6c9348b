//! Reads Ipam.

use super::Context;
use crate::model::ipam::Ipam;
use crate::model::observation::Unseen;

pub fn read(_context: &Context) -> Result<Ipam, Unseen> {
    Err(Unseen::absent("not written yet"))
}
