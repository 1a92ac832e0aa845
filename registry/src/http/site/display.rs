//! Numbers, times and names as the pages show them.

use mcpdepot_manifests::api::Time;
pub(super) use mcpdepot_manifests::escape::revealed;
use mcpdepot_manifests::{Digest, Repository};

pub(super) use super::{bundle_path, page_path};
pub(super) use crate::search::shortened;

/// The most rows in a list that has no pages.
pub(super) const MAX_ROWS: usize = 500;

/// A number with its noun, such as "1 tool" or "1,200 pulls".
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

/// A time to the minute, such as "2026-01-01 09:30 UTC".
pub(super) fn minute(time: &Time) -> String {
    let text: String = time.to_string().chars().take("2026-01-01T09:30".len()).collect();
    format!("{} UTC", text.replace('T', " "))
}

/// The start of a digest, which is enough to tell it from others.
pub(super) fn short(digest: &Digest) -> &str {
    &digest.hex()[..12]
}

/// Picks one of six colours for a placeholder icon. The same name always gets the same colour.
pub(super) fn tint(repository: &Repository) -> usize {
    repository.as_str().bytes().map(usize::from).sum::<usize>() % 6
}

/// Turns an error message into a sentence, with a capital and a full stop.
pub(super) fn sentence(message: &str) -> String {
    let starts_with_url = message.starts_with("http");
    let (first, rest) =
        message.split_at_checked(usize::from(!starts_with_url)).unwrap_or(("", message));
    format!("{}{rest}.", first.to_uppercase())
}
