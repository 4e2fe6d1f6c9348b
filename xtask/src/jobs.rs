//! Runs commands at once, and keeps their lines apart.

use std::io::{BufRead, BufReader};
use std::panic::resume_unwind;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::process::Run;

pub struct Job {
    name: String,
    /// Starts each line of output.
    label: String,
    command: Command,
}

impl Job {
    pub fn new(name: &str, command: Command) -> Self {
        Self { name: name.to_owned(), label: String::new(), command }
    }

    pub fn labelled(self, label: &str) -> Self {
        Self { label: format!("{label:>4} | "), ..self }
    }

    fn run_by_lines(&mut self) -> Result<()> {
        let mut child = self.command.stdout(Stdio::piped()).spawn().context("cannot start it")?;
        for line in BufReader::new(child.stdout.take().context("it has no output")?).split(b'\n') {
            println!("{}{}", self.label, String::from_utf8_lossy(&line?));
        }
        let status = child.wait()?;
        ensure!(status.success(), "it failed ({status})");
        Ok(())
    }
}

/// Waits for every job, and gives the names of those that failed.
pub fn run_at_once(jobs: Vec<Job>) -> Vec<String> {
    // A job that is alone keeps the terminal, and with it colour and unfinished lines.
    let alone = jobs.len() == 1;
    let failure = |mut job: Job| {
        let error = if alone { job.command.run() } else { job.run_by_lines() }.err()?;
        eprintln!("xtask: {}: {error:#}", job.name);
        Some(job.name)
    };
    std::thread::scope(|scope| {
        let running: Vec<_> =
            jobs.into_iter().map(|job| scope.spawn(move || failure(job))).collect();
        running
            .into_iter()
            .filter_map(|job| job.join().unwrap_or_else(|panic| resume_unwind(panic)))
            .collect()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_job_that_fails_or_cannot_start_is_named_whether_alone_or_not() {
        let failed = |programs: &[&str]| {
            run_at_once(programs.iter().map(|name| Job::new(name, Command::new(name))).collect())
        };
        assert_eq!(failed(&["false", "true", "/nowhere"]), ["false", "/nowhere"]);
        assert_eq!(failed(&["false"]), ["false"]);
        assert!(failed(&["true"]).is_empty());
    }
}
