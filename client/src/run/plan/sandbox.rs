//! Adds the sandbox rules to a launch plan.

use std::fs::File;
use std::path::{Path, PathBuf};

use mcpdepot_manifests::artifact::DEPENDENCY_FOLDERS;
use mcpdepot_manifests::connector::{Permissions, Template};

use super::variables::Values;
use super::{LaunchContext, Program};
use crate::run::Launcher;
use crate::run::error::{Result, RunError};
use crate::sandbox::{SandboxError, SandboxRequest};
use crate::sys::environment::{NULL_DEVICE, TEMPORARY};
use crate::sys::{create_private_folder, scratch, substitutes, writable_or_substitute};

impl Launcher {
    /// Confines `program`. `request` lists what its runtime and required programs need, and
    /// `permissions` lists what the connector has been granted.
    pub(super) fn confine(
        &self,
        program: &mut Program,
        mut request: SandboxRequest,
        permissions: &Permissions,
        values: &Values<'_>,
    ) -> Result<()> {
        let (context, root) = (values.context, values.root);
        let (tmp, lock) = private_folder(&writable_or_substitute(&context.temporary)?)?;
        let paths = |templates: &[Template]| -> Vec<PathBuf> {
            let resolvable = templates.iter().filter(|path| values.can_fill(path));
            let paths = resolvable.map(|path| PathBuf::from(values.expand(path)));
            // In a probe, a variable may hold a dummy value that is not a real path, so only
            // absolute paths are granted.
            paths.filter(|path| path.is_absolute() || !context.is_scratch()).collect()
        };
        (request.read, request.write) = (paths(&permissions.read), paths(&permissions.write));
        request.sockets = paths(&permissions.sockets);
        request.network = self.network(permissions, values, &program.secrets)?;
        (request.ours, request.home) = (self.config.home.private(), context.home.clone());
        request.ours.extend(substitutes());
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
        program
            .environment
            .extend(TEMPORARY.iter().map(|name| ((*name).into(), tmp.clone().into())));
        // Git fails if it is denied access to its config file, so point it at an empty one.
        if !confinement.can_read(&context.home.join(".gitconfig")) {
            program.environment.entry("GIT_CONFIG_GLOBAL".into()).or_insert(NULL_DEVICE.into());
        }
        program.confinement = Some((confinement, lock));
        Ok(())
    }

    /// Creates the missing folders that are granted for writing, because only a path that exists
    /// can be granted. Warns about other granted paths that are missing.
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

/// Creates a temporary folder in `parent`, and returns it with a lock that protects it from
/// removal.
///
/// On Unix, `run` usually replaces its own process with the connector, so no process is left to clean
/// up afterwards. Instead, each start removes the folders that are no longer locked.
fn private_folder(parent: &Path) -> Result<(PathBuf, File)> {
    create_private_folder(parent)?;
    scratch::remove_abandoned(parent, "");
    Ok(scratch::create_locked(parent, "")?)
}
