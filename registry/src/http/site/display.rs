//! Numbers, times and names as the pages show them.

use mcpdepot_manifests::Repository;
use mcpdepot_manifests::api::Time;

pub(super) use super::{bundle_path, page_path};
pub(super) use crate::catalogue::shortened;

/// "1 tool", "1,200 pulls".
pub(super) fn count(number: &impl ToString, noun: &str) -> String {
    let mut digits = number.to_string();
    let plural = if digits == "1" { "" } else { "s" };
    (1..digits.len()).rev().skip(2).step_by(3).for_each(|at| digits.insert(at, ','));
    format!("{digits} {noun}{plural}")
}

pub(super) fn size(bytes: &u64) -> String {
    bytesize::ByteSize(*bytes).to_string()
}

pub(super) fn day(time: &Time) -> String {
    time.to_string().chars().take("2026-01-01".len()).collect()
}

/// One of a few colours, always the same for a name.
pub(super) fn tint(repository: &Repository) -> usize {
    repository.as_str().bytes().map(usize::from).sum::<usize>() % 6
}

/// One of our messages, with a capital and a full stop.
pub(super) fn sentence(message: &str) -> String {
    let mut chars = message.chars();
    format!("{}{}.", chars.next().unwrap_or_default().to_uppercase(), chars.as_str())
}

/// How a line of a diff is marked.
pub(super) fn diff_class(line: &str) -> &'static str {
    match line.trim_start().chars().next() {
        Some('+') => "added",
        Some('-') => "removed",
        _ => "changed",
    }
}
