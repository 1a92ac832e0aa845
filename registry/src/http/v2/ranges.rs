//! The headers that name a part of a blob.

use std::ops::Range;

use actix_web::http::header;

use crate::error::{Error, Result};

/// Parses a `Range` header. `None` means that the whole blob should be sent: HTTP lets a server
/// ignore units other than bytes, and requests for several ranges.
pub(super) fn asked(text: &str, size: u64) -> Result<Option<Range<u64>>> {
    if !text.starts_with("bytes=") || text.contains(',') {
        return Ok(None);
    }
    let Ok(header::Range::Bytes(ranges)) = text.parse() else { return Err(Error::Range { size }) };
    let (first, last) = ranges
        .first()
        .and_then(|range| range.to_satisfiable_range(size))
        .ok_or(Error::Range { size })?;
    Ok(Some(first..last + 1))
}

/// Parses a chunk's `Content-Range`. The OCI specification writes it as `0-99`, but some clients
/// use HTTP's form, `bytes 0-99/*`.
pub(super) fn sent(text: &str) -> Option<Range<u64>> {
    let text = text.trim_start_matches("bytes").trim_start_matches([' ', '=']);
    let (first, last) = text.split('/').next()?.split_once('-')?;
    let (first, last): (u64, u64) = (first.parse().ok()?, last.parse().ok()?);
    (first <= last).then_some(first..last.checked_add(1)?)
}
