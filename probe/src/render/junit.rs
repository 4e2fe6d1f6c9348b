//! JUnit XML.

use crate::model::report::{Failure, Finding};

pub fn render(_suite: &str, _findings: &[Finding], _failures: &[Failure]) -> String {
    String::new()
}
