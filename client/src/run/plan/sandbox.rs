//! The part of a launch plan that confines it.

use std::fs::File;
use std::path::{Path, PathBuf};

use mcpdepot_manifests::artifact::DEPENDENCY_FOLDERS;
use mcpdepot_manifests::connector::{Permissions, Template};

use super::variables::Values;
use super::{LaunchContext, Program};
use crate::run::Launcher;
use crate::run::error::{Result, RunError};
use crate::sandbox::{SandboxError, SandboxRequest};
use crate::sys::tree;

impl Launcher {
    /// Confines `program`, which needs what `request` has so far, and is granted `permissions`.
    pub(super) fn confine(
        &self,
        program: &mut Program,
        mut request: SandboxRequest,
        permissions: &Permissions,
        values: &Values<'_>,
    ) -> Result<()> {
        let (context, root) = (values.context, values.root);
        let (tmp, lock) = private_folder(&context.temporary)?;
        let paths = |templates: &[Template]| -> Vec<PathBuf> {
            let resolvable = templates.iter().filter(|path| values.can_fill(path));
            let paths = resolvable.map(|path| PathBuf::from(values.expand(path)));
            // In a probe, a variable may hold a placeholder.
            paths.filter(|path| path.is_absolute() || !context.is_scratch()).collect()
        };
        (request.read, request.write) = (paths(&permissions.read), paths(&permissions.write));
        (request.sockets, request.network) = (paths(&permissions.sockets), permissions.network);
        (request.ours, request.home) = (self.config.home.private(), context.home.clone());
        request.own_read.extend(DEPENDENCY_FOLDERS.map(|name| root.join(name)));
        request.own_read.push(root.to_owned());
        request.own_write.extend([context.data.clone(), tmp.clone()]);
        request.own_write.extend(context.is_scratch().then(|| context.home.clone()));
        request.system = context.certificates();

        let confinement = request.confinement().map_err(SandboxError::from)?;
        self.prepare_granted(&request, context)?;
        match confinement.unenforced().join(", or from ") {
            none if none.is_empty() => {}
            gaps if context.options.require_sandbox => return Err(RunError::Unenforced(gaps)),
            gaps => self.config.reporter.warn(&RunError::Unenforced(gaps).to_string()),
        }
        program.environment.insert("TMPDIR".into(), tmp.into());
        // Git takes a file that it may not read for a fatal error.
        if !confinement.can_read(&context.home.join(".gitconfig")) {
            program.environment.entry("GIT_CONFIG_GLOBAL".into()).or_insert("/dev/null".into());
        }
        program.confinement = Some((confinement, lock));
        Ok(())
    }

    /// Only what exists can be granted, so a folder to write in is made.
    fn prepare_granted(&self, request: &SandboxRequest, context: &LaunchContext) -> Result<()> {
        let may_create = |path: &&PathBuf| !context.is_scratch() || path.starts_with(&context.home);
        for path in request.write.iter().filter(may_create) {
            let is_folder = path.to_string_lossy().ends_with('/')
                || !path.file_name().unwrap_or_default().to_string_lossy().contains('.');
            if is_folder && !path.exists() {
                fs_err::create_dir_all(path)?;
            }
        }
        let is_covered = |path: &Path| {
            request
                .write
                .iter()
                .chain(&request.own_write)
                .any(|folder| path.starts_with(folder) && folder.exists())
        };
        for path in [&request.read, &request.write, &request.sockets].into_iter().flatten() {
            if !context.is_scratch() && !path.exists() && !is_covered(path) {
                self.config.reporter.warn(&format!(
                    "{} does not exist, so the connector cannot use it",
                    path.display()
                ));
            }
        }
        Ok(())
    }
}

/// A new folder in `parent`, which lasts as long as the lock is held. Since `run` becomes the
/// connector, nothing is left to remove it, and that falls to the next start.
fn private_folder(parent: &Path) -> Result<(PathBuf, File)> {
    tree::create_private(parent)?;
    let parent_lock = fs_err::File::open(parent)?.into_parts().0;
    parent_lock.lock()?;
    for old in fs_err::read_dir(parent)?.flatten().map(|entry| entry.path()) {
        if File::open(&old).is_ok_and(|folder| folder.try_lock().is_ok()) {
            // What is left over is no reason not to start.
            drop(tree::remove(&old));
        }
    }
    let folder = tempfile::Builder::new().prefix("").tempdir_in(parent)?.keep();
    let lock = fs_err::File::open(&folder)?.into_parts().0;
    lock.lock()?;
    Ok((folder, lock))
}
