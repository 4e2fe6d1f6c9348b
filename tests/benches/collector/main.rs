//! The collector under a storm of failures, and the time from a failure to `status`.
//!
//! `cargo xtask bench collector [latency | AGENTS]`; with no argument, latency, 500 and 5000.

mod agents;
mod latency;
mod scale;
#[allow(dead_code, reason = "the footprint benchmark uses the rest")]
#[path = "../footprint/usage.rs"]
mod usage;

fn target(what: &str, figure: f64, limit: f64) {
    let verdict = if figure <= limit { "holds" } else { "MISSED" };
    println!("{verdict:6}  {what}: {figure:.2} (at most {limit})");
}

/// The median and the largest.
fn spread(mut samples: Vec<f64>) -> (f64, f64) {
    samples.sort_by(f64::total_cmp);
    (samples[samples.len() / 2], samples[samples.len() - 1])
}

fn main() {
    match std::env::args().skip(1).find(|word| word != "--bench").as_deref() {
        None => {
            latency::run();
            scale::compare(&[500, 5000]);
        }
        Some("latency") => latency::run(),
        Some(agents) => scale::compare(&[agents.parse().expect("latency, or a number of agents")]),
    }
    print!("load average: {}", std::fs::read_to_string("/proc/loadavg").expect("the load average"));
}
