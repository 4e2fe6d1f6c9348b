//! Reads Api.

use super::Context;
use crate::model::api::Api;
use crate::model::observation::Unseen;

pub fn read(_context: &Context) -> Result<Api, Unseen> {
    Err(Unseen::absent("not written yet"))
}
