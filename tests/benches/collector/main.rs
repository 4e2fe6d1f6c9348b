//! The collector under a storm of failures.
//!
//! `cargo xtask bench collector [AGENTS]`; with no argument, 500 and 5000.

mod agents;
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
        None => scale::compare(&[500, 5000]),
        Some(agents) => scale::compare(&[agents.parse().expect("a number of agents")]),
    }
    print!("load average: {}", std::fs::read_to_string("/proc/loadavg").expect("the load average"));
}
