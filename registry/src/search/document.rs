//! What search knows about a connector.

use mcpdepot_manifests::connector::Connector;
use serde::{Deserialize, Serialize};

use super::shortened;

const MAX_TOOLS: usize = 500;
const MAX_NAME_LENGTH: usize = 128;
/// The most characters that are kept of one description.
pub(crate) const MAX_TEXT_LENGTH: usize = 2000;
/// The most characters in all of a connector's tool descriptions. This limits its share of the
/// index's memory.
const MAX_TOOLS_LENGTH: usize = 64_000;

/// A connector's searchable text.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Document {
    /// Its description, title and keywords.
    pub about: String,
    pub tools: Vec<Tool>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Tool {
    pub name: String,
    pub description: String,
    pub is_deprecated: bool,
}

/// What search can filter and order by, apart from the text.
#[derive(Clone, Copy, Default)]
pub(crate) struct Traits {
    /// Whether the listed version is yanked or revoked.
    pub is_withdrawn: bool,
    pub is_remote: bool,
    /// Whether all its variants run confined.
    pub is_confined: bool,
}

impl Document {
    pub(crate) fn of(connector: &Connector) -> Self {
        let about = connector.description.iter().chain(&connector.name).chain(&connector.tags);
        let about = about.map(String::as_str).collect::<Vec<_>>().join(" ");
        let tools: Vec<_> = connector.tools.iter().flatten().take(MAX_TOOLS).collect();
        let length = MAX_TEXT_LENGTH.min(MAX_TOOLS_LENGTH / tools.len().max(1));
        let tools = tools.into_iter().map(|tool| Tool {
            name: shortened(&tool.name, MAX_NAME_LENGTH),
            description: shortened(tool.description(), length),
            is_deprecated: says_deprecated(tool.description()),
        });
        Self { about: shortened(&about, 2 * MAX_TEXT_LENGTH), tools: tools.collect() }
    }

    /// The connector's own passage and then each tool's, as a name and a text.
    pub(super) fn passages<'a>(&'a self, name: &'a str) -> impl Iterator<Item = [&'a str; 2]> {
        let tools = self.tools.iter().map(|tool| [&*tool.name, &*tool.description]);
        std::iter::once([name, &self.about]).chain(tools)
    }
}

/// MCP has no field that marks a tool as deprecated, so authors say it in the description. This
/// must not match a tool that merely deals with deprecated things.
fn says_deprecated(description: &str) -> bool {
    let text = description.trim_start().to_lowercase();
    let phrases = [
        "[deprecated",
        "(deprecated)",
        "**deprecated",
        "@deprecated",
        "deprecated: ",
        "deprecated. use",
        "tool is deprecated",
        "tool has been deprecated",
    ];
    text.starts_with("deprecated") || phrases.iter().any(|phrase| text.contains(phrase))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tool_is_deprecated_only_if_it_says_so_of_itself() {
        for (description, expected) in [
            ("Reads a file. DEPRECATED: Use read_text_file instead.", true),
            ("[Deprecated] Reads a file", true),
            ("Deprecated, see read", true),
            ("This tool is deprecated and will be removed", true),
            ("Lists deprecated packages", false),
            ("Checks whether an API is deprecated.", false),
        ] {
            assert_eq!(says_deprecated(description), expected, "{description}");
        }
    }
}
