//! Finds the workspace that a project belongs to, and with it the lockfile that pins the project.

use std::path::{Path, PathBuf};

use globset::GlobBuilder;
use mcpdepot_manifests::Limits;
use mcpdepot_manifests::text::TextFile;
use serde_json::Value;

use super::error::Result;
use super::npm::PACKAGE;
use super::python::PYPROJECT;

/// Returns the folders above `folder`, up to the top of its git repository.
pub(super) fn above(folder: &Path) -> impl Iterator<Item = &Path> {
    let below = folder.ancestors().take_while(|folder| !folder.join(".git").exists());
    below.filter_map(Path::parent)
}

/// Whether the `workspaces` in the `package.json` of `root` include `folder`.
pub(super) fn is_npm_member(root: &Path, folder: &Path, limits: &Limits) -> Result<bool> {
    let Some(file) = TextFile::read(&root.join(PACKAGE), limits.document_size())? else {
        return Ok(false);
    };
    let workspaces = file.json::<Value>()?["workspaces"].take();
    let patterns = workspaces.as_array().or(workspaces["packages"].as_array());
    let patterns = patterns.into_iter().flatten().filter_map(Value::as_str);
    let excluded = patterns.clone().filter_map(|pattern| pattern.strip_prefix('!'));
    Ok(matches(patterns, root, folder) && !matches(excluded, root, folder))
}

/// A workspace of uv.
pub(crate) struct UvWorkspace {
    pub root: PathBuf,
    settings: toml::Value,
}

impl UvWorkspace {
    /// Returns the workspace whose root or member is the canonical path `folder`.
    pub(crate) fn of(folder: &Path, limits: &Limits) -> Result<Option<Self>> {
        for root in std::iter::once(folder).chain(above(folder)) {
            let file = TextFile::read(&root.join(PYPROJECT), limits.document_size())?;
            let project = file.map(|file| file.toml::<toml::Value>()).transpose()?;
            let settings =
                project.and_then(|all| all.get("tool")?.get("uv")?.get("workspace").cloned());
            if let Some(settings) = settings {
                let workspace = Self { root: root.to_owned(), settings };
                return Ok(Some(workspace).filter(|workspace| workspace.has(folder)));
            }
        }
        Ok(None)
    }

    pub(super) fn has(&self, folder: &Path) -> bool {
        let is_in = |key| {
            let patterns = self.settings.get(key).and_then(toml::Value::as_array);
            matches(
                patterns.into_iter().flatten().filter_map(toml::Value::as_str),
                &self.root,
                folder,
            )
        };
        folder == self.root || (is_in("members") && !is_in("exclude"))
    }
}

/// Whether one of the `patterns`, which are relative to `root`, matches `folder`.
fn matches<'a>(mut patterns: impl Iterator<Item = &'a str>, root: &Path, folder: &Path) -> bool {
    let Ok(path) = folder.strip_prefix(root) else { return false };
    patterns.any(|pattern| {
        let pattern = pattern.trim_start_matches("./").trim_end_matches('/');
        let glob = GlobBuilder::new(pattern).literal_separator(true).build();
        glob.is_ok_and(|glob| glob.compile_matcher().is_match(path))
    })
}
