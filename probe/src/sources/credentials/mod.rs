//! Reads Credentials.

use super::Context;
use crate::model::credentials::Credentials;
use crate::model::observation::Unseen;

pub fn read(_context: &Context) -> Result<Credentials, Unseen> {
    Err(Unseen::absent("not written yet"))
}
