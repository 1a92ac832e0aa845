//! Taking medians, and setting them against a target.

use std::process::Command;
use std::time::Instant;

use crate::support::{Outcome, Server};

pub const MIB: f64 = 1_048_576.0;

/// The median of each contender's results. They take turns, so that a slow moment hits all alike,
/// and each round starts with another.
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

/// The share of time during `work` that a virtual machine waited for its host. It slows most what
/// passes between threads.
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

/// Has the disk finish what was written, so that the next contender does not pay for it.
pub fn settle() {
    Outcome::of(&mut Command::new("sync"), "").ok();
}

/// A server's memory in MiB: `VmRSS` now, or `VmHWM` at its peak.
pub fn memory(server: &Server, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.pid())).unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
}

pub enum Target {
    AtLeast(f64),
    AtMost(f64),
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
