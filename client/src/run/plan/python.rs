//! Creates a minimal Python virtual environment next to a connector's files. The environment also
//! holds the connector's bytecode.
//!
//! The environment hides the packages that are installed on the machine, and applies the `.pth`
//! files among the dependencies. Any process that the connector starts with `sys.executable`
//! inherits it.

use std::io;
use std::path::{Path, PathBuf};

use mcpdepot_manifests::artifact::PYDEPS;

use super::LaunchContext;
use crate::runtime::{Interpreter, python_version};
use crate::sys::atomic;

pub(super) struct Environment {
    pub folder: PathBuf,
}

impl Environment {
    /// Returns the environment for the connector at `root` and this interpreter, creating it on
    /// first use.
    pub(super) fn of(root: &Path, python: &Interpreter) -> io::Result<Self> {
        let folder = root.with_file_name(format!("python-{}", &python.identity.hex()[..16]));
        if !folder.exists() {
            let new = tempfile::tempdir_in(root.parent().unwrap_or(root))?;
            create_venv(new.path(), root, python)?;
            // Another process may have created the environment in the meantime.
            fs_err::rename(&new, &folder)
                .or_else(|e| if folder.exists() { Ok(()) } else { Err(e) })?;
        }
        Ok(Self { folder })
    }

    pub(super) fn python(&self) -> PathBuf {
        self.folder.join("bin/python3")
    }

    /// Creates and returns the folder for bytecode. Each confined connector has its own, so that
    /// bytecode that it writes is never run by an unconfined connector or by another confined one.
    pub(super) fn bytecode(&self, context: &LaunchContext) -> io::Result<PathBuf> {
        let owner = context.access.permissions.as_ref().and(context.data.file_name());
        let folder = self.folder.join("bytecode").join(owner.unwrap_or("unconfined".as_ref()));
        fs_err::create_dir_all(&folder).map(|()| folder)
    }
}

fn create_venv(folder: &Path, root: &Path, python: &Interpreter) -> io::Result<()> {
    let version = python_version(&python.abi).unwrap_or_default();
    let (bin, packages) =
        (folder.join("bin"), folder.join(format!("lib/python{version}/site-packages")));
    [&bin, &packages].into_iter().try_for_each(fs_err::create_dir_all)?;
    for name in ["python", "python3"] {
        fs_err::os::unix::fs::symlink(&python.path, bin.join(name))?;
    }
    let home = python.path.parent().unwrap_or(&python.path).display();
    // Use a relative path, so that the cache can be moved.
    let files = root.file_name().unwrap_or_default().display();
    let paths = format!(
        "import os, site, sys; root = os.path.abspath(sys.prefix + '/../{files}'); \
         site.addsitedir(os.path.realpath(root + '/{PYDEPS}')); sys.path.append(root)\n"
    );
    let settings = format!("home = {home}\ninclude-system-site-packages = false\n");
    atomic::write(&packages.join("connector.pth"), paths.as_bytes())?;
    atomic::write(&folder.join("pyvenv.cfg"), settings.as_bytes())
}
