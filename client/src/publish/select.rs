//! Choosing which of a folder's files are included in the connector.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use mcpdepot_manifests::archive::{Entry, Kind, Violation};
use mcpdepot_manifests::describe::{Description, stays_inside};
use mcpdepot_manifests::text::{Diagnostic, TextFile};
use serde_json::Value;

use super::error::{PublishError, Result};
use super::ignore_files::{IgnoreFiles, dependency_folder, is_bundle_folder};
use super::{install_files, modes};
use crate::config::Config;
use crate::install::npm;
use crate::pull::standalone;
use crate::sys::{FOLDER_LOCK, canonicalize, is_executable, tree, with_slashes};

/// The files to include.
pub(super) struct Selection {
    /// Sorted by path.
    pub entries: Vec<Entry>,
    /// The name of the packaging tool's ignore file, if it left out something that would otherwise
    /// be included.
    pub narrowed_by: Option<&'static str>,
}

/// Returns the files of another package in the author's workspace, which the connector depends on.
pub(super) fn of_dependency(config: &Config, root: &Path) -> Result<Vec<Entry>> {
    let package = TextFile::required(&root.join(npm::PACKAGE))?.json::<Value>()?;
    let mut description = Description::default();
    description.files_patterns =
        serde_json::from_value(package["files"].clone()).unwrap_or_default();
    // What the package exports is usually build output, which git ignores.
    let mut exported = vec![&package["main"], &package["exports"]];
    while let Some(value) = exported.pop() {
        exported.extend(value.as_object().into_iter().flat_map(|conditions| conditions.values()));
        let path = value.as_str().map(|path| path.trim_start_matches("./"));
        description.required_files.extend(path.filter(|path| stays_inside(path)).map(Into::into));
    }
    let is_script = |path: &&String| path.ends_with("js") && !path.contains('*');
    let script = description.required_files.iter().find(is_script).cloned();
    description.required_files.retain(|path| root.join(path).is_file());
    if let Some(missing) =
        script.filter(|_| !description.required_files.iter().any(|path| is_script(&path)))
    {
        config.reporter.warn(&format!(
            "{} does not exist; build that package of the workspace first",
            root.join(missing).display()
        ));
    }
    description.required_files.push(npm::PACKAGE.to_owned());
    let mut entries = select(config, root, &description)?.entries;
    entries.retain(|entry| {
        dependency_folder(&format!("{}/", entry.path)).is_none()
            && !install_files::is_install_file(&entry.path)
    });
    Ok(entries)
}

pub(super) fn select(config: &Config, root: &Path, description: &Description) -> Result<Selection> {
    let (root, limits) = (&canonicalize(root)?, &config.settings.limits);
    let own_folders: Vec<PathBuf> =
        config.home.folders().iter().filter_map(|f| canonicalize(f).ok()).collect();
    if own_folders.contains(root) {
        return Err(Diagnostic::new(
            root,
            "this is mcpdepot's own folder, which contains your logins",
        )
        .into());
    }
    let mut ignore_files = IgnoreFiles::new(root, limits.document_size());
    let forced = ForcedIncludes::new(root, description, &mut ignore_files)?;

    let listed = ForcedIncludes::of_patterns(root, &description.files_patterns)?;
    let mut packager = IgnoreFiles::of_packager(root, description, limits.document_size());
    if let Some(name) =
        IgnoreFiles::bundle_file_in(root).filter(|_| !is_bundle_folder(root, description))
    {
        config.reporter.warn(&format!(
            "{name} is not followed, because this folder has no manifest.json; copy its patterns \
             to .mcpignore"
        ));
    }

    let (mut entries, mut narrowed_by) = (BTreeMap::new(), None);
    // The folders still to read, each with whether it is ignored. An ignored folder is read only to
    // find the forced includes inside it.
    let mut folders = vec![(String::new(), false)];
    while let Some((prefix, inside_ignored)) = folders.pop() {
        for found in fs_err::read_dir(root.join(&prefix))? {
            let found = found?;
            let (name, metadata) = (found.file_name(), found.metadata()?);
            let path = format!("{prefix}{}", name.to_string_lossy());
            let is_folder = metadata.is_dir();
            if never_ships(&name.to_string_lossy())
                || own_folders.contains(&found.path())
                // A Python virtual environment stops working when it is moved.
                || (is_folder && found.path().join("pyvenv.cfg").exists())
            {
                continue;
            }
            let ignored = inside_ignored || ignore_files.ignore(&path, is_folder)?;
            let ships = !ignored
                || (forced.covers(&path, is_folder)
                    && (is_folder
                        || forced.names(&path)
                        || !ignore_files.excludes_by_name(&path)?));
            let is_listed =
                listed.covers(&path, is_folder) || (is_folder && listed.may_cover_inside(&path));
            if let Some(packager) = &mut packager
                && !leads_to_required_file(description, &path)
                && packager.packager_excludes(&path, is_folder, is_listed)?
            {
                narrowed_by = narrowed_by.or(ships.then_some(packager.name));
                continue;
            }
            if is_folder && (ships || forced.may_cover_inside(&path)) {
                folders.push((format!("{path}/"), ignored));
            }
            if ships {
                let refused = |violation: Violation| PublishError::Pack(violation.in_entry(&path));
                name.to_str().ok_or(Violation::BadName).map_err(refused)?;
                limits.entries().check(entries.len() as u64 + 1).map_err(|e| refused(e.into()))?;
                for (at, _) in prefix.match_indices('/').filter(|_| inside_ignored) {
                    entries.insert(prefix[..at].to_owned(), Kind::Folder);
                }
                let kind = kind(&found.path(), &metadata)?.map_err(refused)?;
                entries.insert(path, kind);
            }
        }
    }
    let mut entries: Vec<Entry> =
        entries.into_iter().map(|(path, kind)| Entry { path, kind }).collect();
    if let Err(why) = modes::apply_git_index(root, &mut entries) {
        config.reporter.warn(&format!(
            "cannot read execute bits and links from git's index, so the digest may differ from \
             one that is made on another system: {why}"
        ));
    }
    warn_of_untracked(config, root, &entries, description, &forced);
    Ok(Selection { entries, narrowed_by })
}

/// Warns about included files that git ignores, because they may hold secrets. Such a file is
/// included if `.mcpignore` is used in place of `.gitignore`, or if the pattern is in a
/// `.gitignore` above the folder.
fn warn_of_untracked(
    config: &Config,
    root: &Path,
    entries: &[Entry],
    description: &Description,
    forced: &ForcedIncludes,
) {
    const MAX_NAMED: usize = 8;
    let top = root.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(root);
    let mut git = IgnoreFiles::of_git(top, config.settings.limits.document_size());
    let mut found: Vec<&str> = Vec::new();
    for Entry { path, kind } in entries {
        let is_folder = *kind == Kind::Folder;
        let from_top = root.strip_prefix(top).unwrap_or(root).join(path);
        let is_needed = || {
            forced.covers(path, is_folder)
                || (is_folder && forced.may_cover_inside(path))
                || dependency_folder(&format!("{path}/")).is_some()
                || leads_to_required_file(description, path)
        };
        // These `.gitignore` files are read only for the warning, so an error in one must not stop
        // the publish.
        if git.ignore(&with_slashes(&from_top), is_folder).unwrap_or(false) && !is_needed() {
            found.push(path);
        }
    }
    if !found.is_empty() {
        let more = if found.len() > MAX_NAMED { ", and more" } else { "" };
        found.truncate(MAX_NAMED);
        let names = found.join(", ");
        config.reporter.warn(&format!(
            "these files are included although git ignores them (list them in .mcpignore to leave \
             them out): {names}{more}"
        ));
    }
}

/// Whether `path` is a file that starts the connector, or a folder above one.
fn leads_to_required_file(description: &Description, path: &str) -> bool {
    description.required_files.iter().any(|needed| Path::new(needed).starts_with(path))
}

fn never_ships(name: &str) -> bool {
    // On Windows and macOS, a program that opens `.env` gets the file `.ENV`.
    let name = &*if cfg!(any(windows, target_os = "macos")) {
        name.to_ascii_lowercase()
    } else {
        name.to_owned()
    };
    matches!(name, ".git" | ".npmrc" | ".netrc" | ".pypirc" | standalone::RECORD | FOLDER_LOCK)
        || name.starts_with(".env")
}

fn kind(path: &Path, metadata: &Metadata) -> Result<Result<Kind, Violation>> {
    Ok(if metadata.is_dir() {
        Ok(Kind::Folder)
    } else if metadata.is_file() {
        Ok(tree::file_kind(path, metadata.len(), is_executable(metadata))?)
    } else if metadata.is_symlink() {
        let target = fs_err::read_link(path)?;
        target
            .to_str()
            .map(|_| Kind::Link { target: with_slashes(&target) })
            .ok_or(Violation::BadName)
    } else {
        Err(Violation::Special("a device, a pipe or a socket"))
    })
}

/// The files that are included even if they are ignored: the files that start the connector, the
/// build output that they are part of, and what `files` in `package.json` lists.
struct ForcedIncludes {
    patterns: Gitignore,
    /// The literal prefix of each pattern, and whether the pattern has both a wildcard and a `/`,
    /// in which case it can match in folders below that prefix.
    stems: Vec<(String, bool)>,
}

impl ForcedIncludes {
    fn new(
        root: &Path,
        description: &Description,
        ignore_files: &mut IgnoreFiles<'_>,
    ) -> Result<Self> {
        // Later patterns win, so a negation in `files` cannot exclude the entry point.
        let mut patterns = description.files_patterns.clone();
        for path in &description.required_files {
            if let Some(name) = path.split('/').find(|name| never_ships(name)) {
                let needed =
                    format!("the connector needs this file, but {name} is never published");
                let instead = "declare its settings as [env.NAME] in connector.toml";
                return Err(Diagnostic::new(&root.join(path), needed).suggest(instead).into());
            }
            // The entry point may be a link, as those in node_modules/.bin are.
            let real = canonicalize(root.join(path)).unwrap_or_default();
            let real = real.strip_prefix(root).ok().map(with_slashes);
            for path in std::iter::once(path).chain(&real) {
                patterns.extend(build_output(root, path, ignore_files)?);
                patterns.extend(root.join(path).is_file().then(|| literal(path)));
            }
        }

        Self::of_patterns(root, &patterns)
    }

    fn of_patterns(root: &Path, patterns: &[String]) -> Result<Self> {
        let (mut builder, mut stems) = (GitignoreBuilder::new("."), Vec::new());
        let diagnostic =
            |error| Diagnostic::new(&root.join("package.json"), error).suggest("correct `files`");
        for pattern in patterns {
            let (negation, pattern) = pattern.split_at(usize::from(pattern.starts_with('!')));
            let pattern = pattern.trim_start_matches("./").trim_start_matches('/');
            builder.add_line(None, &format!("{negation}/{pattern}")).map_err(diagnostic)?;
            let stem = pattern.split(['*', '?', '[', '{', '\\']).next().unwrap_or_default();
            stems.push((stem.to_owned(), stem != pattern && pattern.contains('/')));
        }
        Ok(Self { patterns: builder.build().map_err(diagnostic)?, stems })
    }

    fn covers(&self, path: &str, is_folder: bool) -> bool {
        !self.is_unnamed_dependency(&format!("{path}/"))
            && self.patterns.matched_path_or_any_parents(path, is_folder).is_ignore()
    }

    /// Whether a pattern names this file itself, and not just a folder that contains it.
    fn names(&self, path: &str) -> bool {
        self.stems.iter().any(|(stem, _)| stem == path)
    }

    fn may_cover_inside(&self, folder: &str) -> bool {
        let folder = format!("{folder}/");
        !self.is_unnamed_dependency(&folder)
            && self.stems.iter().any(|(stem, has_wildcard)| {
                stem.starts_with(&folder) || (*has_wildcard && folder.starts_with(stem))
            })
    }

    /// Whether `path` is inside a dependency folder, such as `node_modules`, that no pattern names.
    /// As with npm, a wildcard alone does not include ignored dependencies.
    fn is_unnamed_dependency(&self, path: &str) -> bool {
        dependency_folder(path)
            .is_some_and(|name| !self.stems.iter().any(|(stem, _)| stem.contains(name)))
    }
}

/// If the required file `path` is ignored, returns patterns that include it and the files that were
/// built along with it.
fn build_output(
    root: &Path,
    path: &str,
    ignore_files: &mut IgnoreFiles<'_>,
) -> Result<Vec<String>> {
    // A settings file or an icon is not build output, and the files next to it may be ignored for a
    // good reason.
    let extension = path.rsplit_once('.').map_or("", |(_, extension)| extension);
    if ["json", "toml", "yaml", "yml", "ini", "conf", "txt", "db", "png", "svg"]
        .contains(&extension)
    {
        return Ok(Vec::new());
    }
    let folders = || path.match_indices('/').map(|(at, _)| &path[..at]);
    for folder in folders() {
        if ignore_files.ignore(folder, true)? {
            return Ok(vec![literal(folder)]);
        }
    }
    if !ignore_files.ignore(path, root.join(path).is_dir())? {
        return Ok(Vec::new());
    }
    // Test a made-up file name in the same folder. This distinguishes a pattern such as `dist/*` or
    // `*.js` from one that names only this file.
    if let Some(folder) = folders().next_back()
        && ignore_files.ignore(&format!("{folder}/\u{1}"), false)?
    {
        return Ok(vec![literal(folder)]);
    }
    let mut patterns = vec![literal(path)];
    if let Some((stem, extension @ ("js" | "mjs" | "cjs"))) = path.rsplit_once('.')
        && ignore_files.ignore(&format!("{stem}\u{1}.{extension}"), false)?
    {
        let top = folders().next().map(literal).unwrap_or_default();
        patterns.push(format!("{top}/**/*.{extension}"));
    }
    Ok(patterns)
}

/// Returns a pattern that matches exactly `path`.
fn literal(path: &str) -> String {
    let special = |c| "*?[]{}!\\ ".contains(c);
    path.chars().flat_map(|c| special(c).then_some('\\').into_iter().chain([c])).collect()
}
