//! Reads Dns.

use super::Context;
use crate::model::dns::Dns;
use crate::model::observation::Unseen;

pub fn read(_context: &Context) -> Result<Dns, Unseen> {
    Err(Unseen::absent("not written yet"))
}
