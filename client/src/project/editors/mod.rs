//! The editors (MCP hosts) whose settings `sync` writes. Each is one row of [`EDITORS`].

mod entry;
mod file;
mod json;
mod toml;

use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use mcpdepot_manifests::archive::System;

pub(crate) use self::entry::ServerEntry;
pub(crate) use self::file::{Edit, EditKind, EditorFile};
use super::error::Result;
use crate::config::ConfigFileError;
use crate::sys::variable;

pub(crate) struct Editor {
    pub name: &'static str,
    base: Base,
    /// The path of the user's own settings file, relative to `base`.
    user_file: &'static str,
    /// An environment variable that overrides the folder of the user's own settings file.
    folder_variable: Option<&'static str>,
    project_file: Option<&'static str>,
    /// A folder under `%LOCALAPPDATA%`. If the editor was installed as a Windows app package, it sees
    /// this folder in place of `%APPDATA%`.
    windows_package: Option<&'static str>,
    /// The top-level key that the servers are listed under.
    key: &'static str,
    /// Whether an entry has to say `"type": "stdio"`.
    needs_type: bool,
}

#[derive(Clone, Copy)]
enum Base {
    Home,
    /// `~/.config`, or `%APPDATA%` on Windows.
    Config,
    /// Where desktop applications keep their settings.
    Desktop,
}

pub(crate) static EDITORS: [Editor; 8] = [
    Editor {
        windows_package: Some(r"Packages\Claude_pzs8sxrjxfjjc\LocalCache\Roaming"),
        ..Editor::new("claude-desktop", Base::Desktop, "Claude/claude_desktop_config.json", None)
    },
    Editor {
        folder_variable: Some("CLAUDE_CONFIG_DIR"),
        ..Editor::new("claude-code", Base::Home, ".claude.json", Some(".mcp.json"))
    },
    Editor::new("cursor", Base::Home, ".cursor/mcp.json", Some(".cursor/mcp.json")),
    Editor {
        key: "servers",
        needs_type: true,
        ..Editor::new("vscode", Base::Desktop, "Code/User/mcp.json", Some(".vscode/mcp.json"))
    },
    Editor {
        key: "mcp_servers",
        folder_variable: Some("CODEX_HOME"),
        ..Editor::new("codex", Base::Home, ".codex/config.toml", Some(".codex/config.toml"))
    },
    Editor::new("gemini", Base::Home, ".gemini/settings.json", Some(".gemini/settings.json")),
    Editor {
        key: "context_servers",
        ..Editor::new("zed", Base::Config, "zed/settings.json", None)
    },
    Editor::new("windsurf", Base::Home, ".codeium/windsurf/mcp_config.json", None),
];

impl Editor {
    const fn new(
        name: &'static str,
        base: Base,
        user_file: &'static str,
        project_file: Option<&'static str>,
    ) -> Self {
        Self {
            name,
            base,
            user_file,
            folder_variable: None,
            windows_package: None,
            project_file,
            key: "mcpServers",
            needs_type: false,
        }
    }

    pub(crate) fn user_file(&self) -> Result<PathBuf> {
        let file = Path::new(self.user_file);
        if let Some((folder, name)) = self.folder_variable.and_then(variable).zip(file.file_name())
        {
            return Ok(std::path::absolute(folder)?.join(name));
        }
        let usual = etcetera::choose_base_strategy().map_err(|_| ConfigFileError::NoHome)?;
        let file: PathBuf = file.components().collect();
        if let Some(folder) = self.windows_package.filter(|_| System::current() == System::Windows)
        {
            let copy = usual.cache_dir().join(folder).join(&file);
            if copy.parent().is_some_and(Path::exists) {
                return Ok(copy);
            }
        }
        Ok(match self.base {
            Base::Home => usual.home_dir().join(file),
            Base::Desktop if System::current() == System::MacOs => {
                usual.home_dir().join("Library/Application Support").join(file)
            }
            Base::Config | Base::Desktop => usual.config_dir().join(file),
        })
    }

    pub(crate) fn project_file(&self, project: &Path) -> Option<PathBuf> {
        self.project_file.map(|file| project.join(file))
    }

    /// Whether the editor's settings file or folder exists for the user, or its settings file
    /// exists in the project.
    pub(crate) fn is_detected(&self, project: Option<&Path>) -> Result<bool> {
        let file = self.user_file()?;
        // Claude Code's folder `~/.claude` is next to its file `~/.claude.json`. Every other editor
        // keeps its file inside its folder.
        let folder = if self.user_file.contains('/') {
            file.with_file_name("")
        } else {
            file.with_extension("")
        };
        let in_project = project.and_then(|project| self.project_file(project));
        Ok([file, folder].into_iter().chain(in_project).any(|path| path.exists()))
    }
}
