//! The editors (MCP hosts) whose settings `sync` writes. Each is one row of [`EDITORS`].

mod entry;
mod file;
mod json;
mod toml;
pub(super) mod variables;

use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use mcpdepot_manifests::archive::System;

pub(crate) use self::entry::ServerEntry;
pub(crate) use self::file::{Edit, EditKind, EditorFile, Scope};
use super::error::Result;
use crate::config::ConfigFileError;
use crate::sys::{variable, with_slashes};

pub(crate) struct Editor {
    pub name: &'static str,
    base: Base,
    /// The path of the user's own settings file, relative to `base`.
    user_file: &'static str,
    /// An environment variable that overrides the folder of the user's own settings file.
    folder_variable: Option<&'static str>,
    /// An environment variable that overrides the home folder.
    home_variable: Option<&'static str>,
    project_file: Option<&'static str>,
    /// A folder under `%LOCALAPPDATA%`. If the editor was installed as a Windows app package, it sees
    /// this folder in place of `%APPDATA%`.
    windows_package: Option<&'static str>,
    /// The top-level key that the servers are listed under.
    key: &'static str,
    /// Whether an entry has to say `"type": "stdio"`.
    needs_type: bool,
    /// Whether the editor passes a server only the variables that its entry lists in `env_vars`.
    pub clears_environment: bool,
    pub expansion: Expansion,
    /// Whether the user's own file also has a list of servers for each project.
    has_project_sections: bool,
    /// What the user has to do before the editor starts a project's servers.
    trust_step: Option<&'static str>,
}

/// The placeholders that an editor fills in within an entry.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Expansion {
    None,
    /// Variables, in braces.
    Braces,
    /// Those, and `${workspaceFolder}`.
    Workspace,
    /// Variables, with or without braces.
    Shell,
}

#[derive(Clone, Copy)]
enum Base {
    Home,
    /// `~/.config`, or `%APPDATA%` on Windows.
    Config,
    /// Where desktop applications keep their settings.
    Desktop,
}

pub(crate) static EDITORS: [Editor; 12] = [
    Editor {
        windows_package: Some(r"Packages\Claude_pzs8sxrjxfjjc\LocalCache\Roaming"),
        ..Editor::new("claude-desktop", Base::Desktop, "Claude/claude_desktop_config.json", None)
    },
    Editor {
        folder_variable: Some("CLAUDE_CONFIG_DIR"),
        expansion: Expansion::Braces,
        has_project_sections: true,
        trust_step: Some("start `claude` in this folder, and approve the project's servers"),
        ..Editor::new("claude-code", Base::Home, ".claude.json", Some(".mcp.json"))
    },
    Editor {
        expansion: Expansion::Workspace,
        ..Editor::new("cursor", Base::Home, ".cursor/mcp.json", Some(".cursor/mcp.json"))
    },
    Editor::vscode("vscode", Base::Desktop, "Code/User/mcp.json"),
    Editor::vscode("vscode-insiders", Base::Desktop, "Code - Insiders/User/mcp.json"),
    Editor::vscode("vscode-server", Base::Home, ".vscode-server/data/User/mcp.json"),
    Editor::vscode(
        "vscode-server-insiders",
        Base::Home,
        ".vscode-server-insiders/data/User/mcp.json",
    ),
    Editor {
        key: "mcp_servers",
        folder_variable: Some("CODEX_HOME"),
        clears_environment: true,
        trust_step: Some("start `codex` in this folder, and trust the project"),
        ..Editor::new("codex", Base::Home, ".codex/config.toml", Some(".codex/config.toml"))
    },
    Editor {
        home_variable: Some("GEMINI_CLI_HOME"),
        expansion: Expansion::Shell,
        trust_step: Some("start `gemini` in this folder, and trust the folder"),
        ..Editor::new("gemini", Base::Home, ".gemini/settings.json", Some(".gemini/settings.json"))
    },
    Editor {
        key: "context_servers",
        ..Editor::new("zed", Base::Config, "zed/settings.json", None)
    },
    // Windsurf is now called Devin Desktop. Its Cascade agent still reads the first of these files.
    Editor {
        expansion: Expansion::Braces,
        ..Editor::new("windsurf", Base::Home, ".codeium/windsurf/mcp_config.json", None)
    },
    Editor {
        expansion: Expansion::Braces,
        ..Editor::new(
            "devin",
            Base::Config,
            "devin/mcp_config.json",
            Some(".devin/mcp_config.json"),
        )
    },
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
            home_variable: None,
            clears_environment: false,
            expansion: Expansion::None,
            has_project_sections: false,
            trust_step: None,
        }
    }

    const fn vscode(name: &'static str, base: Base, user_file: &'static str) -> Self {
        Self {
            key: "servers",
            needs_type: true,
            expansion: Expansion::Workspace,
            ..Self::new(name, base, user_file, Some(".vscode/mcp.json"))
        }
    }

    pub(crate) fn named(name: &str) -> Option<&'static Self> {
        EDITORS.iter().find(|editor| editor.name == name)
    }

    /// Returns the editors that are `named`, or if none is, those that are detected.
    pub(crate) fn chosen(
        named: &[&'static Self],
        project: Option<&Path>,
    ) -> Result<Vec<&'static Self>> {
        let mut chosen = Vec::new();
        for editor in &EDITORS {
            let is_named = named.iter().any(|named| named.name == editor.name);
            chosen.extend(
                (is_named || (named.is_empty() && editor.is_detected(project)?)).then_some(editor),
            );
        }
        Ok(chosen)
    }

    /// Returns every list of servers that the editor reads in `project`, with the project's own
    /// file first.
    pub(crate) fn files(&'static self, project: Option<&Path>) -> Result<Vec<EditorFile>> {
        let own = EditorFile { editor: self, path: self.user_file()?, scope: Scope::User };
        // If the project is the home folder, its settings file can be the user's own file.
        let committed =
            project.and_then(|folder| self.project_file(folder)).filter(|file| *file != own.path);
        let committed =
            committed.map(|path| EditorFile { path, scope: Scope::Committed, ..own.clone() });
        let section = project.filter(|_| self.has_project_sections).map(with_slashes);
        let section =
            section.map(|folder| EditorFile { scope: Scope::Section(folder), ..own.clone() });
        Ok(committed.into_iter().chain([own]).chain(section).collect())
    }

    /// Says what is wrong with `name` as the name of a server in this editor, if anything is.
    pub(crate) fn objection_to(&self, name: &str) -> Option<&'static str> {
        match (self.name, name) {
            ("gemini", _) if name.contains('_') => {
                Some("Gemini CLI misreads a name with `_` in its policy rules")
            }
            ("claude-code", "workspace" | "computer-use" | "claude-in-chrome") => {
                Some("Claude Code reserves that name, and skips the server")
            }
            _ => None,
        }
    }

    fn user_file(&self) -> Result<PathBuf> {
        let file = Path::new(self.user_file);
        if let Some((folder, name)) = self.folder_variable.and_then(variable).zip(file.file_name())
        {
            return Ok(std::path::absolute(folder)?.join(name));
        }
        let file: PathBuf = file.components().collect();
        if let Some(home) = self.home_variable.and_then(variable) {
            return Ok(std::path::absolute(home)?.join(file));
        }
        let usual = etcetera::choose_base_strategy().map_err(|_| ConfigFileError::NoHome)?;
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

    fn project_file(&self, project: &Path) -> Option<PathBuf> {
        self.project_file.map(|file| project.join(file))
    }

    /// Whether the editor's settings file or folder exists for the user, or its settings file
    /// exists in the project.
    fn is_detected(&self, project: Option<&Path>) -> Result<bool> {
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
