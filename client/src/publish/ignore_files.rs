//! The author's ignore files: `.mcpignore` if the folder has one, and otherwise `.gitignore`. The
//! ignore file of the folder's own packaging tool, such as `.npmignore`, is followed as well.
//! Ignore files above the folder are not used, so that the same files give the same digest wherever
//! the folder is.

use std::collections::HashMap;
use std::path::Path;

use globset::Glob;
use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use mcpdepot_manifests::Limit;
use mcpdepot_manifests::artifact::DEPENDENCY_FOLDERS;
use mcpdepot_manifests::describe::Description;
use mcpdepot_manifests::text::{Diagnostic, TextFile};

use super::bundle;
use super::install_files::is_install_input;

const MCPIGNORE: &str = ".mcpignore";
const GITIGNORE: &str = ".gitignore";
const NPMIGNORE: &str = ".npmignore";
const BUNDLE_IGNORE_FILES: [&str; 2] = [".mcpbignore", ".dxtignore"];

/// If `path` is inside a folder of installed dependencies, such as `node_modules`, returns that
/// folder's name.
pub(super) fn dependency_folder(path: &str) -> Option<&str> {
    path.rsplit('/').skip(1).find(|part| DEPENDENCY_FOLDERS.contains(part))
}

/// Whether the `mcpb` tool could pack this folder. This stays true after `init` has added a
/// `connector.toml`.
pub(super) fn is_bundle_folder(root: &Path, description: &Description) -> bool {
    description.is_mcpb() || root.join(bundle::MANIFEST).exists()
}

pub(super) struct IgnoreFiles<'a> {
    root: &'a Path,
    pub name: &'static str,
    limit: Limit,
    /// The ignore files that have been read, keyed by their folder's path with a trailing slash.
    read: HashMap<String, Option<Patterns>>,
}

/// The pattern that ignores a path.
struct MatchedPattern {
    pattern: String,
    /// Whether the pattern comes from the ignore file in the top folder.
    is_in_root: bool,
}

struct Patterns {
    all: Gitignore,
    /// The patterns that apply inside a dependency folder, which are only those that mention such a
    /// folder by name. A pattern such as `dist` or `*.md` is not meant for other people's packages,
    /// and would break them.
    for_dependencies: Gitignore,
}

impl<'a> IgnoreFiles<'a> {
    pub(super) fn new(root: &'a Path, limit: Limit) -> Self {
        let name = if root.join(MCPIGNORE).exists() { MCPIGNORE } else { GITIGNORE };
        Self { root, name, limit, read: HashMap::new() }
    }

    /// Uses the `.gitignore` files under `root`, even if there is an `.mcpignore`.
    pub(super) fn of_git(root: &'a Path, limit: Limit) -> Self {
        Self { name: GITIGNORE, ..Self::new(root, limit) }
    }

    /// Uses the ignore files of the tool that usually packs this folder, which is mcpb or npm.
    pub(super) fn of_packager(
        root: &'a Path,
        description: &Description,
        limit: Limit,
    ) -> Option<Self> {
        let name = match Self::bundle_file_in(root).filter(|_| is_bundle_folder(root, description))
        {
            Some(name) => name,
            // With `.mcpignore`, the author has said how the connector differs from the npm
            // package, so `.npmignore` does not apply.
            None if root.join("package.json").exists() && !root.join(MCPIGNORE).exists() => {
                NPMIGNORE
            }
            None => return None,
        };
        Some(Self { name, ..Self::new(root, limit) })
    }

    /// The name of mcpb's ignore file, if `root` has one.
    pub(super) fn bundle_file_in(root: &Path) -> Option<&'static str> {
        BUNDLE_IGNORE_FILES.into_iter().find(|name| root.join(name).exists())
    }

    /// Whether the packaging tool would leave `path` out. `is_listed` means that `files` in
    /// `package.json` covers the path. In npm, that overrides the top-level `.npmignore`, but not
    /// one in a subfolder.
    pub(super) fn packager_excludes(
        &mut self,
        path: &str,
        is_folder: bool,
        is_listed: bool,
    ) -> Result<bool, Diagnostic> {
        let Some(found) = self.pattern_for(path, is_folder)? else { return Ok(false) };
        let is_overruled = self.name == NPMIGNORE && found.is_in_root && is_listed;
        let name = path.to_ascii_lowercase();
        let npm_keeps =
            ["readme", "license", "licence"].contains(&name.split('.').next().unwrap_or_default());
        Ok(!(is_overruled || is_install_input(path) || (self.name == NPMIGNORE && npm_keeps)))
    }

    /// Whether `.mcpignore` excludes this file by name, with no wildcard.
    pub(super) fn excludes_by_name(&mut self, path: &str) -> Result<bool, Diagnostic> {
        let plain = |found: MatchedPattern| !found.pattern.contains(['*', '?', '[']);
        Ok(self.name == MCPIGNORE && self.pattern_for(path, false)?.is_some_and(plain))
    }

    /// Whether a pattern ignores `path` itself. This does not check the folders above it.
    pub(super) fn ignore(&mut self, path: &str, is_folder: bool) -> Result<bool, Diagnostic> {
        Ok(self.pattern_for(path, is_folder)?.is_some())
    }

    fn pattern_for(
        &mut self,
        path: &str,
        is_folder: bool,
    ) -> Result<Option<MatchedPattern>, Diagnostic> {
        let in_dependencies = dependency_folder(path).is_some();
        for start in path.rmatch_indices('/').map(|(at, _)| at + 1).chain([0]) {
            let (folder, rest) = path.split_at(start);
            // A dependency's own ignore files are not the author's.
            if dependency_folder(folder).is_some() {
                continue;
            }
            if !self.read.contains_key(folder) {
                let file = TextFile::read(&self.root.join(folder).join(self.name), self.limit)?;
                self.read
                    .insert(folder.to_owned(), file.as_ref().map(Patterns::parse).transpose()?);
            }
            let Some(Some(patterns)) = self.read.get(folder) else { continue };
            let patterns = if in_dependencies { &patterns.for_dependencies } else { &patterns.all };
            match patterns.matched(rest, is_folder) {
                Match::None => {}
                Match::Whitelist(_) => break,
                Match::Ignore(glob) => {
                    return Ok(Some(MatchedPattern {
                        pattern: glob.original().to_owned(),
                        is_in_root: start == 0,
                    }));
                }
            }
        }
        Ok(None)
    }
}

impl Patterns {
    fn parse(file: &TextFile) -> Result<Self, Diagnostic> {
        let (mut all, mut for_dependencies) =
            (GitignoreBuilder::new("."), GitignoreBuilder::new("."));
        // mcpb and npm trim each line, and match letters in either case.
        let uses_git_rules = [GITIGNORE, MCPIGNORE].iter().any(|name| file.path.ends_with(name));
        let diagnostic = |error| {
            Diagnostic::new(&file.path, error)
                .suggest("use the same pattern syntax as in .gitignore")
        };
        all.case_insensitive(!uses_git_rules).map_err(diagnostic)?;
        for (number, line) in file.text.replace("\r\n", "\n").split(['\n', '\r']).enumerate() {
            let on_line = |error| diagnostic(error).on_line(number + 1);
            let line = if uses_git_rules { line } else { line.trim() };
            // npm expands `{a,b}`. To git and mcpb, braces are plain characters.
            let has_alternatives =
                file.path.ends_with(NPMIGNORE) && line.contains(',') && Glob::new(line).is_ok();
            let line = &if has_alternatives { line.to_owned() } else { escape_braces(line) };
            all.add_line(None, line).map_err(on_line)?;
            if DEPENDENCY_FOLDERS.iter().any(|folder| line.contains(folder)) {
                for_dependencies.add_line(None, line).map_err(on_line)?;
            }
        }
        let [all, for_dependencies] = [all, for_dependencies].map(|builder| builder.build());
        Ok(Self {
            all: all.map_err(diagnostic)?,
            for_dependencies: for_dependencies.map_err(diagnostic)?,
        })
    }
}

fn escape_braces(pattern: &str) -> String {
    pattern.replace("\\{", "{").replace("\\}", "}").replace('{', "\\{").replace('}', "\\}")
}
