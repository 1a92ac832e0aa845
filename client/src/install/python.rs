//! Uses uv to install a project's Python packages into `.pydeps` reproducibly.

use std::ffi::OsStr;
use std::path::Path;

use mcpdepot_manifests::Limits;
use mcpdepot_manifests::archive::{Entry, Kind};
use mcpdepot_manifests::artifact::PYDEPS;
use mcpdepot_manifests::connector::{Connector, Template};
use mcpdepot_manifests::text::TextFile;
use tokio::process::Command;

use super::error::Result;
use super::requirements::{self, List, parse_spec};
use super::{InstallError, Installer, UvWorkspace};
use crate::runtime::{Interpreter, python_version, this_machine};
use crate::sys::{HAS_UNIX_FILES, tree};

pub(crate) const PYPROJECT: &str = "pyproject.toml";
pub(crate) const REQUIREMENTS: &str = "requirements.txt";
pub(crate) const UV_LOCK: &str = "uv.lock";
pub(crate) const PYLOCK: &str = "pylock.toml";
pub(crate) const POETRY_LOCK: &str = "poetry.lock";
pub(crate) const OTHER_LOCKFILES: [&str; 3] = [POETRY_LOCK, "pdm.lock", "Pipfile.lock"];
pub(super) const RESOLVE_HINT: &str =
    "check that your package index has these versions, for this Python and this platform";

/// Where a project lists its Python packages.
#[derive(Clone, Debug)]
pub(crate) enum Requirements {
    /// `uv.lock`, in the project or at the top of its workspace.
    UvLock,
    PoetryLock,
    /// A file that `uv pip install` reads.
    File(&'static str),
    /// A block at the top of this script (PEP 723).
    Inline(String),
}

impl Requirements {
    pub(super) fn find(
        folder: &Path,
        connector: &Connector,
        locked: bool,
        limits: &Limits,
    ) -> Result<Option<Self>> {
        let read = |name: &str| TextFile::read(&folder.join(name), limits.document_size());
        let has = |name| folder.join(name).is_file();
        if locked && has(UV_LOCK) {
            return Ok(Some(Self::UvLock));
        } else if locked && has(PYLOCK) {
            return Ok(Some(Self::File(PYLOCK)));
        } else if let Some(file) = read(REQUIREMENTS)?
            && requirements::lines(&file.text).next().is_some()
        {
            return Ok(Some(Self::File(REQUIREMENTS)));
        }
        if let Some(project) =
            read(PYPROJECT)?.map(|file| file.toml::<toml::Value>()).transpose()?
        {
            let list = |key| project.get("project")?.get(key)?.as_array();
            let poetry =
                project.get("tool").and_then(|tool| tool.get("poetry")?.get("dependencies"));
            if list("dependencies").is_some_and(|list| !list.is_empty())
                || list("dynamic").is_some_and(|list| list.contains(&"dependencies".into()))
                || poetry
                    .and_then(toml::Value::as_table)
                    .is_some_and(|t| t.keys().any(|k| k != "python"))
            {
                return Ok(Some(Self::File(PYPROJECT)));
            }
        }
        let named = connector.run.iter().flat_map(|run| run.templates());
        let script = named.filter_map(Template::path_in_root).find(|path| path.ends_with(".py"));
        // Ignore a script that cannot be read. Python accepts encodings other than UTF-8, and such
        // a script is assumed to have no PEP 723 block.
        let has_block = |path: &&str| {
            read(path)
                .ok()
                .flatten()
                .is_some_and(|file| file.text.lines().any(|l| l == "# /// script"))
        };
        Ok(script.filter(has_block).map(|path| Self::Inline(path.to_owned())))
    }
}

impl Installer<'_> {
    /// Creates a uv command that runs in the folder `project` and uses the uv settings there.
    pub(super) fn uv(
        &self,
        python: &Interpreter,
        subcommand: &[&str],
        project: &Path,
    ) -> Result<Command> {
        let mut uv = self.tool("uv", None)?;
        uv.env("UV_PYTHON_DOWNLOADS", "never").env_remove("UV_COMPILE_BYTECODE");
        uv.args(subcommand)
            .arg("--quiet")
            .arg("--directory")
            .arg(project)
            .arg("--python")
            .arg(&python.path);
        Ok(uv)
    }

    /// Creates a `uv pip VERB` command that builds only the allowed packages from source.
    pub(super) fn pip(&self, python: &Interpreter, verb: &str, project: &Path) -> Result<Command> {
        let mut uv = self.uv(python, &["pip", verb, "--only-binary", ":all:"], project)?;
        uv.args(self.options.allow_scripts.iter().flat_map(|name| ["--no-binary", name]));
        Ok(uv)
    }

    /// Creates a command like [`pip`](Self::pip) that chooses packages for the target platform.
    ///
    /// The command names the platform's oldest common libc even when the target is this machine, so
    /// that the choice of wheels does not depend on who publishes.
    pub(super) fn pip_for_target(
        &self,
        python: &Interpreter,
        verb: &str,
        project: &Path,
    ) -> Result<Command> {
        let target = &self.target;
        let cpu = target.architecture.replace("amd64", "x86_64").replace("arm64", "aarch64");
        let system = match (&*target.os, target.libc.as_deref()) {
            _ if !matches!(&*cpu, "x86_64" | "aarch64") => None,
            ("linux", Some("musl")) => Some("unknown-linux-musl"),
            ("linux", _) => Some("manylinux_2_28"),
            ("darwin", _) => Some("apple-darwin"),
            ("windows", _) => Some("pc-windows-msvc"),
            _ => None,
        };
        let mut uv = self.pip(python, verb, project)?;
        if let Some(system) = system {
            uv.args(["--python-platform", &format!("{cpu}-{system}")]);
        } else if !target.same_machine(this_machine()) {
            return Err(InstallError::NoTriple(target.clone().into()));
        }
        let other = target.abi.as_deref().filter(|abi| *abi != python.abi).and_then(python_version);
        uv.args(other.iter().flat_map(|version| ["--python-version", version]));
        Ok(uv)
    }

    /// Installs the packages in the requirements file `listed` into the folder `into`.
    pub(super) async fn pip_install(
        &self,
        python: &Interpreter,
        project: &Path,
        listed: &Path,
        into: &Path,
        flags: &[&OsStr],
    ) -> Result<()> {
        let mut install = self.pip_for_target(python, "install", project)?;
        install
            .args(["--link-mode", "copy", "--requirements"])
            .arg(listed)
            .arg("--target")
            .arg(into);
        install.args(flags);
        self.run("uv pip install", install, RESOLVE_HINT).await?;
        fs_err::create_dir_all(into)?;
        make_portable(into)
    }

    /// Installs the requirements of the folder `project` into `.pydeps` in `stage`, and returns the
    /// text that listed the packages.
    ///
    /// `trusted` says whether `project` is the user's own folder. If it is not, its uv settings are
    /// ignored.
    pub(crate) async fn install_python(
        &self,
        python: &Interpreter,
        requirements: &Requirements,
        (project, trusted): (&Path, bool),
        stage: &Path,
    ) -> Result<String> {
        const STALE_HINT: &str = "if the lockfile is out of date, run `uv lock` to update it, \
             or pass --no-lock to ignore it";
        if let Requirements::UvLock | Requirements::PoetryLock | Requirements::File(PYLOCK) =
            requirements
        {
            self.refuse_resolution_flags()?;
        }
        let work = tempfile::tempdir()?;
        let exported = work.path().join(REQUIREMENTS);
        let mut export = self.uv(python, &["export", "--no-editable"], project)?;
        export.arg("--output-file").arg(&exported).args((!trusted).then_some("--no-build"));
        let listed = match requirements {
            Requirements::File(name) => project.join(name),
            Requirements::UvLock => {
                export.args([if trusted { "--locked" } else { "--frozen" }, "--no-emit-project"]);
                export.arg("--no-default-groups");
                self.run("uv export", export, STALE_HINT).await.map(|_| exported)?
            }
            Requirements::PoetryLock => {
                self.export_poetry(python, project, &exported).await.map(|()| exported)?
            }
            Requirements::Inline(script) => {
                export.args(["--script", script]);
                self.run("uv export", export, RESOLVE_HINT).await.map(|_| exported)?
            }
        };
        let (mut list, name) = match requirements {
            Requirements::File(PYLOCK) => (List::of_pylock(&listed)?, "pylock.given.toml"),
            Requirements::File(PYPROJECT) => {
                (List { text: String::new(), names_project: true }, "given.txt")
            }
            _ => (List::of_requirements(&listed, trusted)?, "given.txt"),
        };
        if trusted && matches!(requirements, Requirements::UvLock) {
            list.text = self.install_members(python, project, &list.text, stage).await?;
        }
        // Write the list inside `stage`, because uv resolves the paths in a lockfile relative to
        // the lockfile's folder.
        let input_file = tempfile::TempPath::try_from_path(stage.join(name))?;
        fs_err::write(&input_file, &list.text)?;
        let (pyproject, mut text) = (project.join(PYPROJECT), list.text);
        let mut flags = vec![OsStr::new("--no-editable")];
        flags.extend((!trusted).then_some(OsStr::new("--no-sources")));
        if list.names_project && pyproject.exists() {
            flags.extend(["--requirements".as_ref(), pyproject.as_os_str()]);
            text += &String::from_utf8_lossy(&fs_err::read(&pyproject)?);
        }
        let extra = work.path().join("with.txt");
        if !self.options.with.is_empty() {
            fs_err::write(&extra, self.extra_requirements()?)?;
            flags.extend(["--requirements".as_ref(), extra.as_os_str()]);
        }
        let settings = if trusted { project } else { work.path() };
        self.pip_install(python, settings, &input_file, &stage.join(PYDEPS), &flags)
            .await
            .map(|()| text)
    }

    /// Returns the `--with` requirements, as the text of a requirements file.
    pub(super) fn extra_requirements(&self) -> Result<String> {
        let line = |spec: &String| parse_spec(spec).map(|_| format!("{spec}\n"));
        self.options.with.iter().map(line).collect()
    }

    /// Has Poetry write its lockfile as the requirements file `to`. uv provides Poetry, because the
    /// command is in a plugin that most people have not installed.
    async fn export_poetry(&self, python: &Interpreter, project: &Path, to: &Path) -> Result<()> {
        const HINT: &str = "if the lockfile is out of date, run `poetry lock` to update it, or pass \
                            --no-lock to ignore it";
        let mut export = self.uv(python, &["tool", "run"], project)?;
        export.args([
            "--from",
            "poetry>=2,<3",
            "--with",
            "poetry-plugin-export",
            "poetry",
            "export",
        ]);
        export.args(["--no-interaction", "--with-credentials", "--output"]).arg(to);
        export.env("POETRY_VIRTUALENVS_CREATE", "false");
        self.run("poetry export", export, HINT).await.map(drop)
    }

    /// Builds and installs the other members of the project's workspace that `list` names, and
    /// returns the rest of the list. They are the author's own code, so they need no permission.
    async fn install_members(
        &self,
        python: &Interpreter,
        project: &Path,
        list: &str,
        stage: &Path,
    ) -> Result<String> {
        let Some(workspace) = UvWorkspace::of(&tree::real(project), &self.config.settings.limits)?
        else {
            return Ok(list.to_owned());
        };
        let mut rest = String::new();
        for line in list.lines() {
            let folder =
                tree::real(&workspace.root.join(line.split(" ;").next().unwrap_or_default()));
            if line.starts_with('.') && workspace.has(&folder) {
                let mut install = self.uv(python, &["pip", "install"], project)?;
                install.args([
                    "--no-deps",
                    "--no-editable",
                    "--no-cache",
                    "--link-mode",
                    "copy",
                    "--target",
                ]);
                install.arg(stage.join(PYDEPS)).arg(folder);
                self.run("uv pip install", install, "check that `uv build` works for that package")
                    .await?;
            } else {
                rest += &format!("{line}\n");
            }
        }
        Ok(rest)
    }
}

/// Removes the files that refer to this machine or to an index: launcher scripts, and metadata
/// about where each package came from. Also removes their lines from each `RECORD` file.
fn make_portable(folder: &Path) -> Result<()> {
    const INSTALL_METADATA: [&str; 4] =
        ["direct_url.json", "uv_cache.json", "uv_build.json", "REQUESTED"];
    let mut records = Vec::new();
    for Entry { path, kind } in tree::entries(folder)? {
        let (full_path, in_info) =
            (folder.join(&path), path.split_once(".dist-info/").map(|(_, name)| name));
        let is_launcher = path.starts_with("bin/")
            && matches!(kind, Kind::File { .. })
            && is_script_launcher(&path, &fs_err::read(&full_path)?);
        if is_launcher
            || path == ".lock"
            || in_info.is_some_and(|name| INSTALL_METADATA.contains(&name))
        {
            fs_err::remove_file(full_path)?;
        } else if in_info == Some("RECORD") {
            records.push(full_path);
        }
    }
    // This fails, and `bin` stays, if a package installed a compiled program there.
    drop(fs_err::remove_dir(folder.join("bin")));
    for record in records {
        let text = fs_err::read_to_string(&record)?;
        let still_exists = |line: &&str| {
            line.rsplitn(3, ',').last().is_some_and(|path| folder.join(path).exists())
        };
        fs_err::write(record, text.split_inclusive('\n').filter(still_exists).collect::<String>())?;
    }
    Ok(())
}

/// Whether a file in `bin` only starts a Python script. On Windows that is a small program, with the
/// script attached to it in a zip.
fn is_script_launcher(path: &str, content: &[u8]) -> bool {
    const SCRIPT: &[u8] = b"__main__.py";
    content.starts_with(b"#!")
        || (!HAS_UNIX_FILES
            && path.ends_with(".exe")
            && content.windows(SCRIPT.len()).any(|bytes| bytes == SCRIPT))
}
