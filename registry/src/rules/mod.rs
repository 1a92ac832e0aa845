//! What the registry does, as methods of [`Depot`](crate::Depot). Nothing here knows of HTTP.

mod accounts;
mod backup;
mod deleting;
mod feed;
mod gc;
mod keys;
mod lease;
mod linking;
mod namespaces;
mod publishing;
pub(crate) mod reading;
mod scrub;
mod status;
pub(crate) mod uploads;
mod versions;

use crate::error::{Error, Result};

/// Refuses text that could not be shown on one short line.
fn check_label(what: &str, text: &str) -> Result<()> {
    const MAX_LENGTH: usize = 500;
    if text.len() > MAX_LENGTH || text.contains(char::is_control) {
        return Err(Error::BadRequest(format!(
            "{what} must be one line of at most {MAX_LENGTH} bytes"
        )));
    }
    Ok(())
}
