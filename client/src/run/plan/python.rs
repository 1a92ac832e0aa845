//! Creates a minimal Python virtual environment next to a connector's files. The environment also
//! holds the connector's bytecode.
//!
//! The environment hides the packages that are installed on the machine, and applies the `.pth`
//! files among the dependencies. Any process that the connector starts with `sys.executable`
//! inherits it.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use mcpdepot_manifests::artifact::PYDEPS;
use mcpdepot_manifests::describe::SCRIPT_PRELUDE;
use serde_json::json;
use tokio::time::Instant;

use super::LaunchContext;
use crate::runtime::{Interpreter, python_version};
use crate::sys::{HAS_UNIX_FILES, atomic, process, rename, symlink, writable_or_substitute};

const VENV_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct Environment {
    pub folder: PathBuf,
}

impl Environment {
    /// Returns the environment for the connector at `root` and this interpreter, creating it on
    /// first use.
    pub(super) async fn of(root: &Path, python: &Interpreter) -> io::Result<Self> {
        let usual = root.with_file_name(format!("python-{}", &python.identity.hex()[..16]));
        let folder = if usual.exists() { usual.clone() } else { writable_or_substitute(&usual)? };
        if !folder.exists() {
            let new = tempfile::tempdir_in(folder.parent().unwrap_or(&folder))?;
            let packages = if HAS_UNIX_FILES {
                link_python(new.path(), python)?
            } else {
                run_venv(new.path(), python).await?
            };
            // Use a relative path where that is possible, so that the cache can be moved.
            let beside = Path::new("..").join(root.file_name().unwrap_or_default());
            add_connector_paths(&packages, if folder == usual { &beside } else { root })?;
            // Another process may have created the environment in the meantime.
            rename(&new, &folder).or_else(|e| if folder.exists() { Ok(()) } else { Err(e) })?;
        }
        Ok(Self { folder })
    }

    pub(super) fn python(&self) -> PathBuf {
        self.folder.join(if HAS_UNIX_FILES { "bin/python3" } else { r"Scripts\python.exe" })
    }

    /// Creates and returns the folder for bytecode. Each confined connector has its own, so that
    /// bytecode that it writes is never run by an unconfined connector or by another confined one.
    pub(super) fn bytecode(&self, context: &LaunchContext) -> io::Result<PathBuf> {
        let owner = context.access.permissions.as_ref().and(context.data.file_name());
        let folder = self.folder.join("bytecode").join(owner.unwrap_or("unconfined".as_ref()));
        let folder = writable_or_substitute(&folder)?;
        fs_err::create_dir_all(&folder)?;
        // Python appends each source file's whole path to this one. On Windows that makes more than
        // 260 characters, which works only with the `\\?\` prefix that this adds.
        if cfg!(windows) { fs_err::canonicalize(folder) } else { Ok(folder) }
    }
}

/// Creates the environment in `folder` without starting Python, and returns its folder for packages.
fn link_python(folder: &Path, python: &Interpreter) -> io::Result<PathBuf> {
    let version = python_version(&python.abi).unwrap_or_default();
    let (bin, packages) =
        (folder.join("bin"), folder.join(format!("lib/python{version}/site-packages")));
    [&bin, &packages].into_iter().try_for_each(fs_err::create_dir_all)?;
    for name in ["python", "python3"] {
        symlink(&python.path, &bin.join(name))?;
    }
    let home = python.path.parent().unwrap_or(&python.path).display();
    let settings = format!("home = {home}\ninclude-system-site-packages = false\n");
    atomic::write(&folder.join("pyvenv.cfg"), settings.as_bytes()).map(|()| packages)
}

/// Has Python create the environment in `folder`, and returns its folder for packages. On Windows an
/// environment needs a launcher program in place of a link, and each version keeps that elsewhere.
async fn run_venv(folder: &Path, python: &Interpreter) -> io::Result<PathBuf> {
    let mut command = tokio::process::Command::new(&python.path);
    command.args(["-I", "-B", "-m", "venv", "--without-pip"]).arg(folder);
    let finished = process::run(command, Instant::now() + VENV_TIMEOUT).await?;
    if !finished.succeeded() {
        return Err(io::Error::other(format!("`python -m venv` failed: {}", finished.output())));
    }
    Ok(folder.join("Lib/site-packages"))
}

/// Makes the environment find the files and the dependencies of the connector at `root`, which
/// may be relative to the environment.
fn add_connector_paths(packages: &Path, root: &Path) -> io::Result<()> {
    // A JSON string is a Python string too.
    let root = json!(root.to_string_lossy());
    let paths = format!(
        "import os, site, sys; root = os.path.abspath(os.path.join(sys.prefix, {root})); \
         site.addsitedir(os.path.realpath(root + '/{PYDEPS}')); sys.path.append(root)\n"
    );
    atomic::write(&packages.join("connector.pth"), paths.as_bytes())
}

/// Makes a console script see `name` as its program's name, which it prints in its usage text.
/// Python would give it `-c`. The published command cannot change, because the digest covers it.
pub(super) fn name_program(args: &mut [OsString], name: &str) {
    if let [flag, code, ..] = args
        && flag == "-c"
        && let Some(call) = code.to_str().and_then(|code| code.strip_prefix(SCRIPT_PRELUDE))
    {
        // A JSON string is a Python string too.
        *code = format!("{SCRIPT_PRELUDE}sys.argv[0] = {}; {call}", json!(name)).into();
    }
}
