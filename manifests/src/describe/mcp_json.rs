//! Ollama's `mcp.json`, which names a connector but does not say how to start it.

use serde::Deserialize;

use super::{Description, Folder, fill, fill_version};
use crate::text::{Diagnostic, TextFile};

#[derive(Deserialize)]
struct McpJson {
    name: Option<String>,
    version: Option<String>,
    description: Option<String>,
}

pub(super) fn read(
    _: &Folder<'_>,
    file: &TextFile,
    into: &mut Description,
) -> Result<(), Diagnostic> {
    let McpJson { name, version, description } = file.json()?;
    fill(&mut into.connector.name, name);
    fill(&mut into.connector.description, description);
    fill_version(&mut into.connector, file, version)
}
