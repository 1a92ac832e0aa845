//! Finding a Node or a Python of the right version.
//!
//! Asking a runtime for its version takes longer than all the rest of `run`, so the results are
//! cached.

use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use mcpdepot_manifests::Digest;
use mcpdepot_manifests::archive::System;
use mcpdepot_manifests::connector::{Connector, Runtime};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::search;
use crate::config::{Home, state_file};
use crate::sys::{atomic, find_program, fingerprint, process};

const VERSION_QUERY_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Language {
    Node,
    Python,
}

impl Language {
    /// Returns the language that the command `name` runs, if it is Node or Python.
    pub(crate) fn named(name: &str) -> Option<Self> {
        match name {
            "node" => Some(Self::Node),
            "python" | "python3" => Some(Self::Python),
            _ => None,
        }
    }

    pub(crate) fn of_abi(abi: &str) -> Self {
        if abi.starts_with("cp") { Self::Python } else { Self::Node }
    }

    /// Returns the language of a connector's start command, or else the runtime that the connector
    /// declares.
    pub(crate) fn of(connector: &Connector) -> Option<Self> {
        let started = connector.run.as_ref().and_then(|run| Self::named(&run.command.to_string()));
        started.or_else(|| Self::named(&connector.runtime.as_ref()?.name))
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Node => "node",
            Self::Python => "python",
        }
    }

    /// The arguments that make the interpreter print its path, its version and its ABI.
    fn query_args(self) -> &'static [&'static str] {
        const NODE: &str = r"[process.execPath, process.versions.node, 'node' + process.versions.modules].join('\n')";
        const PYTHON: &str = r"import sys; v = sys.version_info; print(getattr(sys, '_base_executable', sys.executable), '%d.%d.%d' % v[:3], 'cp%d%d' % v[:2] + 't' * ('t' in getattr(sys, 'abiflags', '') or 'free-threading' in sys.version), sep='\n')";
        match self {
            Self::Node => &["-p", NODE],
            Self::Python => &["-I", "-B", "-X", "utf8", "-c", PYTHON],
        }
    }

    /// The folders in which version managers install this runtime, as patterns for
    /// [`search::expand`].
    fn version_manager_folders(self) -> &'static [&'static str] {
        let on_windows = System::current() == System::Windows;
        match self {
            Self::Node if on_windows => &[
                "$NVM_HOME/./*/",
                "$APPDATA/nvm/*/",
                "$APPDATA/fnm/node-versions/*/installation",
                "$LOCALAPPDATA/Volta/tools/image/node/*/",
                "$LOCALAPPDATA/mise/installs/node/*/",
            ],
            Self::Python if on_windows => &[
                "$LOCALAPPDATA/Programs/Python/*/",
                "$LOCALAPPDATA/Python/*/",
                "$APPDATA/uv/python/*/",
                ".pyenv/pyenv-win/versions/*/",
                "miniforge3",
                "miniconda3",
                "anaconda3",
            ],
            Self::Node => &[
                "$NVM_DIR/versions/node/*/bin",
                ".nvm/versions/node/*/bin",
                ".config/nvm/versions/node/*/bin",
                ".local/share/fnm/node-versions/*/installation/bin",
                "Library/Application Support/fnm/node-versions/*/installation/bin",
                ".volta/tools/image/node/*/bin",
                ".nodenv/versions/*/bin",
                ".asdf/installs/nodejs/*/bin",
                ".local/share/mise/installs/node/*/bin",
            ],
            Self::Python => &[
                "$PYENV_ROOT/versions/*/bin",
                ".pyenv/versions/*/bin",
                ".local/share/uv/python/*/bin",
                ".asdf/installs/python/*/bin",
                ".local/share/mise/installs/python/*/bin",
                "miniforge3/bin",
                "miniconda3/bin",
                "anaconda3/bin",
            ],
        }
    }

    /// Lists the paths at which this runtime may be installed, with the most likely first.
    fn candidates(self) -> impl Iterator<Item = PathBuf> + Send {
        let name = match (self, System::current()) {
            (Self::Python, System::Linux | System::MacOs) => "python3",
            _ => self.name(),
        };
        let elsewhere = move || {
            [search::expand(self.version_manager_folders()), search::common_folders()].concat()
        };
        let folders = search::path().into_iter().chain(std::iter::once_with(elsewhere).flatten());
        // Also try names such as `python3.12`, but not in a version manager's `shims` folder. Such
        // a shim is slow, and fails unless its version is the selected one.
        let numbered = (self == Self::Python)
            .then(|| [search::path(), search::common_folders()].concat())
            .into_iter()
            .flatten()
            .filter(|folder| !folder.ends_with("shims"))
            .flat_map(|folder| search::highest_first(&folder))
            .filter(|path| {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                name.strip_prefix("python3.").is_some_and(|minor| minor.parse::<u8>().is_ok())
            });
        folders.map(move |folder| folder.join(name)).chain(numbered)
    }
}

/// The language, versions and ABI that a runtime must have.
#[derive(Clone, Debug)]
pub(crate) struct RuntimeRequirement {
    pub language: Language,
    /// A version range, in npm's notation for Node and in PEP 440's for Python.
    pub versions: Option<String>,
    pub abi: Option<String>,
}

impl RuntimeRequirement {
    pub(crate) fn any(language: Language) -> Self {
        Self { language, versions: None, abi: None }
    }

    /// Returns the requirement that `connector` has for a runtime of `language`.
    pub(crate) fn by(connector: &Connector, language: Language) -> Self {
        let runtime = connector.runtime.as_ref().filter(|runtime| runtime.name == language.name());
        let abi = connector.platform.as_ref().and_then(|platform| platform.abi.clone());
        Self {
            language,
            versions: runtime.and_then(|Runtime { version, .. }| version.clone()),
            abi: abi.filter(|abi| Language::of_abi(abi) == language),
        }
    }

    /// Whether `version` is in the range. Returns `None` if the range or the version cannot be
    /// parsed.
    pub(crate) fn allows(&self, version: &str) -> Option<bool> {
        let Some(range) = &self.versions else { return Some(true) };
        Some(match self.language {
            Language::Node => {
                let range = nodejs_semver::Range::parse(range).ok()?;
                range.satisfies_with_prerelease(&version.parse().ok()?, true)
            }
            Language::Python => {
                range.parse::<pep440_rs::VersionSpecifiers>().ok()?.contains(&version.parse().ok()?)
            }
        })
    }

    /// Whether `found` meets the requirement. As in npm, a range that cannot be parsed allows every
    /// version.
    pub(crate) fn accepts(&self, found: &Interpreter) -> bool {
        self.abi.as_ref().is_none_or(|abi| *abi == found.abi)
            && self.allows(&found.version) != Some(false)
    }
}

impl fmt::Display for RuntimeRequirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.language.name();
        match (self.abi.as_deref().and_then(python_version), &self.versions, &self.abi) {
            (Some(version), ..) => write!(f, "{name} {version}"),
            (_, Some(versions), Some(abi)) => write!(f, "{name} {versions} with the ABI {abi}"),
            (_, _, Some(abi)) => write!(f, "{name} with the ABI {abi}"),
            (_, Some(versions), _) => write!(f, "{name} {versions}"),
            _ => f.write_str(name),
        }
    }
}

/// Returns the Python version of an ABI tag, such as `3.11` for `cp311`.
pub(crate) fn python_version(abi: &str) -> Option<String> {
    abi.strip_prefix("cp3").map(|minor| format!("3.{minor}"))
}

/// A runtime on this machine.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Interpreter {
    /// The path of the interpreter itself, and not of a version manager's shim.
    pub path: PathBuf,
    pub version: String,
    pub abi: String,
    /// A hash of the program's path and metadata, which changes when the program is replaced.
    pub identity: Digest,
}

impl Interpreter {
    /// Describes the runtime that was pulled into `root`, from its config. It is not asked for its
    /// version, because it is code from a registry, and must not run outside a connector's sandbox.
    pub(crate) fn pulled(language: Language, runtime: &Connector, root: &Path) -> Option<Self> {
        let path = root.join(runtime.run.as_ref()?.command.path_in_root()?);
        let semver::Version { major, minor, patch, .. } = runtime.version.as_ref()?;
        // A Node whose ABI is unknown fits only the connectors that ask for none.
        let abi = runtime.platform.as_ref()?.abi.clone().unwrap_or(Language::Node.name().into());
        let (identity, version) = (identity(&path)?, format!("{major}.{minor}.{patch}"));
        (Language::of_abi(&abi) == language).then_some(Self { path, version, abi, identity })
    }
}

/// No runtime on this machine meets the requirement.
#[derive(Debug)]
pub(crate) struct NoRuntime {
    wanted: RuntimeRequirement,
    /// The runtimes that were found, but do not meet the requirement.
    pub others: Vec<Interpreter>,
}

impl NoRuntime {
    /// Returns what to give to `runtime publish`, such as `python@3.12` or `node@VERSION`.
    pub(crate) fn spec(&self) -> String {
        let version = self.wanted.abi.as_deref().and_then(python_version);
        format!("{}@{}", self.wanted.language.name(), version.unwrap_or("VERSION".to_owned()))
    }

    /// Returns the highest major version of Node that is installed, if Node is what is wanted.
    pub(crate) fn installed_node(&self) -> Option<u64> {
        let others = self.others.iter().filter(|_| self.wanted.language == Language::Node);
        others.filter_map(|node| node.version.split('.').next()?.parse().ok()).max()
    }
}

impl fmt::Display for NoRuntime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut versions: Vec<&str> = self.others.iter().map(|other| &*other.version).collect();
        versions.sort_unstable();
        versions.dedup();
        match versions.join(", ") {
            none if none.is_empty() => write!(f, "{} (none is installed)", self.wanted),
            found => write!(f, "{} (found only {found})", self.wanted),
        }
    }
}

/// Finds interpreters, and caches the path, version and ABI that each one reports.
#[derive(Clone)]
pub(crate) struct Runtimes {
    cache_folder: PathBuf,
}

impl Runtimes {
    pub(crate) fn new(home: &Home) -> Self {
        Self { cache_folder: home.runtime_answers() }
    }

    /// Returns the first runtime that meets the requirement. This searches `PATH`, the folders of
    /// version managers, the common installation folders, and then the runtimes that were found
    /// before.
    pub(crate) async fn find(&self, wanted: &RuntimeRequirement) -> Result<Interpreter, NoRuntime> {
        let cache_folder = self.cache_folder.join(wanted.language.name());
        let cached = std::iter::once_with(|| search::highest_first(&cache_folder)).flatten();
        let cached = cached.filter_map(|file| Some(read_cached(&file)?.path));
        let (mut seen, mut others) = (HashSet::new(), Vec::new());
        for program in
            wanted.language.candidates().chain(cached).filter_map(|path| find_program(&path))
        {
            let Some(identity) = identity(&program).filter(|id| seen.insert(id.clone())) else {
                continue;
            };
            let file = cache_folder.join(identity.hex());
            let found = match read_cached(&file) {
                Some(known) => Some(known),
                None => query_and_cache(wanted.language, &program, &file).await,
            };
            match found {
                Some(found) if wanted.accepts(&found) => return Ok(found),
                other => others.extend(other),
            }
        }
        Err(NoRuntime { wanted: wanted.clone(), others })
    }
}

fn identity(program: &Path) -> Option<Digest> {
    let file = find_program(program)?.metadata().ok()?;
    Some(Digest::of(fingerprint(program, &file).as_bytes()))
}

/// Reads a cached interpreter. Returns `None` if the program has changed since it was cached.
fn read_cached(file: &Path) -> Option<Interpreter> {
    let known: Interpreter = state_file::read(file).ok()??;
    (identity(&known.path)? == known.identity).then_some(known)
}

async fn query_and_cache(language: Language, program: &Path, file: &Path) -> Option<Interpreter> {
    let mut command = tokio::process::Command::new(program);
    // Run in `/`, because a shim chooses the version according to the working directory.
    command.args(language.query_args()).current_dir("/").env_remove("NODE_OPTIONS");
    let output = process::run(command, Instant::now() + VERSION_QUERY_TIMEOUT).await.ok()?;
    let [path, version, abi] = output.stdout.text.lines().collect::<Vec<_>>().try_into().ok()?;
    let (identity, path) = (identity(path.as_ref())?, path.into());
    let found = Interpreter { path, version: version.into(), abi: abi.into(), identity };
    // Ignore a failure to write the cache. The interpreter is then queried again next time.
    drop(state_file::encode(&found).and_then(|bytes| atomic::write(file, &bytes)));
    Some(found)
}
