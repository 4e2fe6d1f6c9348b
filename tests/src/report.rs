//! The JSON report of `podsonde check`, and what scenarios ask of it.

use serde_json::Value;

use crate::Output;

#[derive(Debug, Clone)]
pub struct Report {
    pub code: i32,
    pub json: Value,
    pub stderr: String,
}

impl From<Output> for Report {
    #[track_caller]
    fn from(output: Output) -> Self {
        Self { json: output.json(), code: output.code, stderr: output.stderr }
    }
}

impl std::fmt::Display for Report {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "exit code {}\n{:#}\n{}", self.code, self.json, self.stderr)
    }
}

impl Report {
    fn list(&self, name: &str) -> &[Value] {
        self.json[name].as_array().map_or(&[], Vec::as_slice)
    }

    pub fn verdict(&self) -> &str {
        self.json["verdict"].as_str().unwrap_or_default()
    }

    /// The findings that still hold.
    pub fn findings(&self) -> impl Iterator<Item = &Value> {
        self.list("findings").iter().filter(|finding| finding["until"].is_null())
    }

    pub fn failures(&self) -> &[Value] {
        self.list("failures")
    }

    /// The causes of the findings that still hold, sorted.
    pub fn causes(&self) -> Vec<&str> {
        let mut causes: Vec<_> =
            self.findings().filter_map(|finding| finding["cause"].as_str()).collect();
        causes.sort_unstable();
        causes
    }

    pub fn has(&self, cause: &str) -> bool {
        self.causes().contains(&cause)
    }

    #[track_caller]
    pub fn finding(&self, cause: &str) -> &Value {
        let Some(found) = self.findings().find(|finding| finding["cause"] == cause) else {
            panic!("no {cause}: {self}")
        };
        found
    }

    /// The failure of the pod with this name.
    #[track_caller]
    pub fn failure(&self, pod: &str) -> &Value {
        let Some(found) = self.failures().iter().find(|failure| failure["pod"] == pod) else {
            panic!("{pod} did not fail: {self}")
        };
        found
    }

    #[track_caller]
    pub fn source(&self, name: &str) -> &Value {
        let Some(found) = self.list("sources").iter().find(|source| source["name"] == name) else {
            panic!("no source {name}: {self}")
        };
        found
    }

    /// Exit code 0, the verdict `healthy`, and no finding above `info`.
    pub fn is_healthy(&self) -> bool {
        self.code == 0
            && self.verdict() == "healthy"
            && self.findings().all(|finding| finding["severity"] == "info")
    }

    #[track_caller]
    pub fn assert_healthy(&self) {
        assert!(self.is_healthy(), "not healthy: {self}");
    }
}
