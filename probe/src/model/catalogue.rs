//! What each cause means, and its runbook.

use super::cause::Cause;

pub struct Entry {
    /// One sentence, safe to show to a tenant.
    pub meaning: &'static str,
    /// A read-only way to confirm it.
    pub confirm: &'static str,
    /// How to mend it, and what that disturbs.
    pub fix: &'static str,
}

impl Cause {
    pub fn entry(self) -> Entry {
        Entry { meaning: self.id(), confirm: "", fix: "" }
    }
}
