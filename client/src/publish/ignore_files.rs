//! The author's ignore files: `.mcpignore` if the folder has one, and otherwise `.gitignore`.
//! Only those inside the folder count, so that the same files give the same digest anywhere.

use std::collections::HashMap;
use std::path::Path;

use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use mcpdepot_manifests::Limit;
use mcpdepot_manifests::artifact::DEPENDENCY_FOLDERS;
use mcpdepot_manifests::text::{Mistake, TextFile};

const MCPIGNORE: &str = ".mcpignore";
const GITIGNORE: &str = ".gitignore";

/// The name of the folder of installed dependencies that `path` is inside, if it is.
pub(super) fn dependency_folder(path: &str) -> Option<&str> {
    path.rsplit('/').skip(1).find(|part| DEPENDENCY_FOLDERS.contains(part))
}

pub(super) struct IgnoreFiles<'a> {
    root: &'a Path,
    name: &'static str,
    limit: Limit,
    /// By the path of the folder that each is in, with its trailing slash.
    read: HashMap<String, Option<Patterns>>,
}

struct Patterns {
    all: Gitignore,
    /// An author's `dist` or `*.md` is not meant for other people's packages, and would break
    /// them. Inside those, only a pattern that names their folder counts.
    for_dependencies: Gitignore,
}

impl<'a> IgnoreFiles<'a> {
    pub(super) fn new(root: &'a Path, limit: Limit) -> Self {
        let name = if root.join(MCPIGNORE).exists() { MCPIGNORE } else { GITIGNORE };
        Self { root, name, limit, read: HashMap::new() }
    }

    /// The `.gitignore` files under `root`, whatever else is there.
    pub(super) fn of_git(root: &'a Path, limit: Limit) -> Self {
        Self { name: GITIGNORE, ..Self::new(root, limit) }
    }

    /// Whether `.mcpignore` names this very file, with no wildcard.
    pub(super) fn single_out(&mut self, path: &str) -> Result<bool, Mistake> {
        let plain = |pattern: String| !pattern.contains(['*', '?', '[']);
        Ok(self.name == MCPIGNORE && self.pattern_for(path, false)?.is_some_and(plain))
    }

    /// Whether a pattern ignores `path` itself, whatever becomes of the folders above it.
    pub(super) fn ignore(&mut self, path: &str, is_folder: bool) -> Result<bool, Mistake> {
        Ok(self.pattern_for(path, is_folder)?.is_some())
    }

    fn pattern_for(&mut self, path: &str, is_folder: bool) -> Result<Option<String>, Mistake> {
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
                Match::Ignore(pattern) => return Ok(Some(pattern.original().to_owned())),
            }
        }
        Ok(None)
    }
}

impl Patterns {
    fn parse(file: &TextFile) -> Result<Self, Mistake> {
        let (mut all, mut for_dependencies) =
            (GitignoreBuilder::new("."), GitignoreBuilder::new("."));
        let mistake =
            |error| Mistake::new(&file.path, error).suggest("patterns are as in .gitignore");
        for (number, line) in file.text.replace("\r\n", "\n").split(['\n', '\r']).enumerate() {
            let on_line = |error| mistake(error).on_line(number + 1);
            // To git, braces are plain characters.
            let line = &line
                .replace("\\{", "{")
                .replace("\\}", "}")
                .replace('{', "\\{")
                .replace('}', "\\}");
            all.add_line(None, line).map_err(on_line)?;
            if DEPENDENCY_FOLDERS.iter().any(|folder| line.contains(folder)) {
                for_dependencies.add_line(None, line).map_err(on_line)?;
            }
        }
        let [all, for_dependencies] = [all, for_dependencies].map(|builder| builder.build());
        Ok(Self {
            all: all.map_err(mistake)?,
            for_dependencies: for_dependencies.map_err(mistake)?,
        })
    }
}
