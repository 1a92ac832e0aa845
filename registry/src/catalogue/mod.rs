//! The catalogue: what the registry knows of connectors as such, for search, the web pages and the
//! MCP registry API. It follows the log of changes, so it does not matter how one arrived.

mod artifact;
mod browse;
mod index;
mod search;

pub(crate) use self::artifact::Bundle;
pub(crate) use self::browse::{Details, Version};
pub(crate) use self::index::Indexer;

/// `text` up to `max` characters, with no NUL, which a database may refuse.
pub(crate) fn shortened(text: &str, max: usize) -> String {
    let mut chars = text.trim().chars().filter(|c| *c != '\0');
    let mut short: String = chars.by_ref().take(max).collect();
    if chars.next().is_some() {
        short.pop();
        short.push('…');
    }
    short
}
