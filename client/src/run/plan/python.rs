//! A place for Python beside a connector's tree: its bytecode, and a tiny virtual environment.
//!
//! The environment keeps the machine's own packages out, honours the `.pth` files among the
//! dependencies, and is inherited by whatever the connector starts with `sys.executable`.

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
    /// The one for this tree and interpreter, which is made the first time.
    pub(super) fn of(root: &Path, python: &Interpreter) -> io::Result<Self> {
        let folder = root.with_file_name(format!("python-{}", &python.identity.hex()[..16]));
        if !folder.exists() {
            let new = tempfile::tempdir_in(root.parent().unwrap_or(root))?;
            create_venv(new.path(), root, python)?;
            // Another process may have been quicker.
            fs_err::rename(&new, &folder)
                .or_else(|e| if folder.exists() { Ok(()) } else { Err(e) })?;
        }
        Ok(Self { folder })
    }

    pub(super) fn python(&self) -> PathBuf {
        self.folder.join("bin/python3")
    }

    /// What a confined connector writes is kept from those that are not, and from each other.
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
    // Relative, so that the cache can be moved.
    let files = root.file_name().unwrap_or_default().display();
    let paths = format!(
        "import os, site, sys; root = os.path.abspath(sys.prefix + '/../{files}'); \
         site.addsitedir(os.path.realpath(root + '/{PYDEPS}')); sys.path.append(root)\n"
    );
    let settings = format!("home = {home}\ninclude-system-site-packages = false\n");
    atomic::write(&packages.join("connector.pth"), paths.as_bytes())?;
    atomic::write(&folder.join("pyvenv.cfg"), settings.as_bytes())
}
