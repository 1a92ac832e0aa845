//! Install files: the lockfiles, requirements files and settings that say how to install a
//! connector's dependencies. They contain the addresses of package indexes, and sometimes
//! passwords, so they are left out of the connector once the dependencies are installed.

use std::path::Path;
use std::sync::LazyLock;

use mcpdepot_manifests::Limits;
use mcpdepot_manifests::archive::Entry;
use mcpdepot_manifests::connector::Connector;
use mcpdepot_manifests::text::{Diagnostic, TextFile};
use regex::Regex;

use super::error::Result;
use super::ignore_files::dependency_folder;
use crate::install::{
    Dependencies, InstallError, PYLOCK, PYPROJECT, Requirements, UV_LOCK, UvWorkspace, npm, python,
};
use crate::sys::{canonicalize, tree};

pub(super) fn has_lockfile(folder: &Path, dependencies: &Dependencies) -> bool {
    match dependencies {
        Dependencies::Npm => npm::LOCKFILES.iter().any(|name| folder.join(name).exists()),
        Dependencies::Python(listed) => {
            matches!(listed, Requirements::UvLock | Requirements::File(PYLOCK))
        }
    }
}

/// Fails if the only lockfile in `folder` is one that neither npm nor uv can follow.
pub(super) fn refuse_other_lockfile(folder: &Path, dependencies: &Dependencies) -> Result<()> {
    let others: &[&'static str] = match dependencies {
        Dependencies::Npm if !has_lockfile(folder, dependencies) => &npm::OTHER_LOCKFILES,
        Dependencies::Python(Requirements::File(PYPROJECT)) => &python::OTHER_LOCKFILES,
        _ => &[],
    };
    let other = others.iter().find(|name| folder.join(name).exists());
    other.map_or(Ok(()), |name| Err(InstallError::OtherLockfile(name).into()))
}

/// Returns the lockfile that pins a Python project which has only a `pyproject.toml` for uv to
/// read: that of its workspace, or Poetry's.
pub(super) fn python_lockfile(
    folder: &Path,
    limits: &Limits,
) -> Result<Option<(Requirements, &'static str)>> {
    if folder.join(python::POETRY_LOCK).exists() {
        return Ok(Some((Requirements::PoetryLock, python::POETRY_LOCK)));
    }
    let workspace = UvWorkspace::of(&canonicalize(folder)?, limits)?;
    let locked = workspace.filter(|workspace| workspace.root.join(UV_LOCK).exists());
    Ok(locked.map(|_| (Requirements::UvLock, UV_LOCK)))
}

/// Whether `path` is a file in the top folder that says which dependencies to install.
pub(super) fn is_install_input(path: &str) -> bool {
    let is_requirements =
        path.starts_with("requirements") && path.ends_with(".txt") && !path.contains('/');
    is_requirements
        || ["package.json", PYPROJECT, UV_LOCK, PYLOCK].contains(&path)
        || npm::LOCKFILES.contains(&path)
}

pub(super) fn is_install_file(name: &str) -> bool {
    let names =
        [UV_LOCK, PYLOCK, "uv.toml", "pip.conf", "Pipfile", ".npmrc", ".yarnrc", ".yarnrc.yml"];
    [&names[..], &npm::LOCKFILES, &npm::OTHER_LOCKFILES, &python::OTHER_LOCKFILES]
        .concat()
        .contains(&name)
        || (may_be_requirements_file(name)
            && (name.contains("requirements") || name.contains("constraints")))
}

/// Whether `name` could be a requirements file. Those can have any name, so this checks only the
/// extension.
fn may_be_requirements_file(name: &str) -> bool {
    name.ends_with(".txt") || name.ends_with(".in")
}

/// Removes the install files from the top level of `stage`, except those that the connector's
/// command refers to. This also removes uv's settings, and Poetry's and PDM's package sources, from
/// `pyproject.toml`.
pub(super) fn remove(stage: &Path, connector: &Connector) -> Result<()> {
    let named = connector.run.iter().flat_map(|run| run.templates());
    let named: Vec<&str> = named.filter_map(|word| word.path_in_root()).collect();
    for entry in fs_err::read_dir(stage)? {
        let entry = entry?;
        if entry
            .file_name()
            .to_str()
            .is_some_and(|name| is_install_file(name) && !named.contains(&name))
        {
            tree::remove(&entry.path())?;
        }
    }
    if let Some(file) = read(&stage.join(PYPROJECT))? {
        let mut project: toml_edit::DocumentMut =
            file.text.parse().map_err(|e| Diagnostic::new(&file.path, e))?;
        if let Some(tools) = project.get_mut("tool").and_then(toml_edit::Item::as_table_like_mut) {
            tools.remove("uv");
            for (_, settings) in
                tools.iter_mut().filter(|(name, _)| ["poetry", "pdm"].contains(&name.get()))
            {
                settings.as_table_like_mut().and_then(|settings| settings.remove("source"));
            }
            fs_err::write(&file.path, project.to_string())?;
        }
    }
    Ok(())
}

fn read(path: &Path) -> Result<Option<TextFile>> {
    Ok(TextFile::read(path, Limits::default().names_size())?)
}

/// Fails if an install file, a `package.json` or a `pyproject.toml` among `entries` contains a URL
/// with a password. Files inside dependencies are not checked.
pub(super) fn refuse_credentials(folder: &Path, entries: &[Entry]) -> Result<()> {
    const LOGIN: &str = r"https?://([^/\s@$]*:[^/\s@$]+|[\w-]{20,})@";
    static IN_ANY_URL: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(LOGIN).expect("the pattern is a constant"));
    // In any other text file, such a URL may be just an example. It counts only where it follows
    // the syntax of a requirements file.
    static IN_REQUIREMENT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(&format!(r"(?m)(^-[if]|index-url|find-links|git\+| @)[ =]*{LOGIN}"))
            .expect("the pattern is a constant")
    });
    for Entry { path, .. } in
        entries.iter().filter(|entry| dependency_folder(&entry.path).is_none())
    {
        let name = path.rsplit('/').next().unwrap_or_default();
        let is_certain = is_install_file(name) || [npm::PACKAGE, PYPROJECT].contains(&name);
        let pattern = if is_certain { &IN_ANY_URL } else { &IN_REQUIREMENT };
        if (is_certain || may_be_requirements_file(name))
            && let Ok(Some(mut file)) = read(&folder.join(path))
            && let Some(found) = pattern.find(&file.text).map(|found| found.range())
        {
            file.path = path.into();
            let diagnostic =
                file.diagnostic(found, "this URL contains a password, which would be published");
            return Err(diagnostic
                .suggest("move the password to .npmrc, .netrc or an environment variable")
                .into());
        }
    }
    Ok(())
}

/// Writes a minimal `.dist-info` folder, so that the project appears to be installed.
///
/// Many Python servers ask `importlib.metadata` for their own version, which works only for an
/// installed project. Installing the project for real would mean building it, and a build does not
/// give the same bytes each time.
pub(super) fn write_dist_info(stage: &Path, connector: &Connector) -> Result<()> {
    let is_plain =
        |name: &&String| name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    let named = connector.name.as_ref().filter(is_plain).zip(connector.version.as_ref());
    if let Some((name, version)) = named.filter(|_| stage.join(PYPROJECT).exists()) {
        let plain = [name.to_lowercase(), version.to_string()].map(|part| part.replace('-', "_"));
        let info = stage.join(format!("{}-{}.dist-info", plain[0].replace('.', "_"), plain[1]));
        fs_err::create_dir_all(&info)?;
        fs_err::write(
            info.join("METADATA"),
            format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"),
        )?;
    }
    Ok(())
}
