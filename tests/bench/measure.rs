//! Takes measurements, and compares their medians with a target.

use std::process::Command;
use std::time::Instant;

use crate::support::Outcome;

pub const MIB: f64 = 1_048_576.0;

/// Returns the median of each contender's results. The contenders alternate, so that a temporary
/// slowdown affects them all equally, and each round starts with a different one.
pub fn medians<const N: usize>(rounds: usize, contenders: [&dyn Fn(usize) -> f64; N]) -> [f64; N] {
    let mut results = [const { Vec::new() }; N];
    for round in 0..rounds {
        for contender in (round..round + N).map(|turn| turn % N) {
            results[contender].push(contenders[contender](round));
        }
    }
    results.map(|mut own: Vec<f64>| {
        own.sort_by(f64::total_cmp);
        own[rounds / 2]
    })
}

pub fn millis(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64() * 1000.0
}

/// Returns the fraction of CPU time during `work` that this virtual machine spent waiting for its
/// hypervisor (steal time). Steal time has the most effect on work that passes between threads.
pub fn stolen(work: fn()) -> f64 {
    let ticks = || {
        let stat = std::fs::read_to_string("/proc/stat").unwrap();
        let kinds: Vec<f64> =
            stat.split_whitespace().skip(1).take(8).map(|n| n.parse().unwrap()).collect();
        (kinds[7], kinds.iter().sum::<f64>())
    };
    let before = ticks();
    work();
    let after = ticks();
    (after.0 - before.0) / (after.1 - before.1)
}

/// Flushes pending writes to disk, so that they do not slow down the next contender.
pub fn settle() {
    Outcome::of(&mut Command::new("sync"), "").ok();
}

pub enum Target {
    AtLeast(f64),
    AtMost(f64),
}

impl Target {
    /// Returns the target for a result that may exceed `other` by `more`.
    pub fn at_most_above(other: f64, more: f64) -> Self {
        Self::AtMost(((other + more) / other * 1000.0).floor() / 1000.0)
    }
}

pub fn heading(ours: &str, other: &str) {
    println!("| Work | {ours} | {other} | Ratio | Target |\n|---|---|---|---|---|");
}

pub fn row(work: &str, unit: &str, ours: f64, (name, other): (&str, f64), target: Target) {
    let ratio = ours / other;
    let (sign, bound, is_met) = match target {
        Target::AtLeast(bound) => ('≥', bound, ratio >= bound),
        Target::AtMost(bound) => ('≤', bound, ratio <= bound),
    };
    let shown = |value: f64| format!("{value:.*}{unit}", if value < 10.0 { 2 } else { 0 });
    let (theirs, missed) =
        (format!("{name} {}", shown(other)), if is_met { "" } else { ", missed" });
    println!(
        "| {work} | {} | {} | {ratio:.2} | {sign} {bound}{missed} |",
        shown(ours),
        theirs.trim()
    );
}
