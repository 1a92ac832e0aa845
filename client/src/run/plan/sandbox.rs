//! The part of a launch plan that confines it.

use std::fs::File;
use std::path::{Path, PathBuf};

use mcpdepot_manifests::artifact::DEPENDENCY_FOLDERS;
use mcpdepot_manifests::connector::{Folder, Part, Permissions, Template};

use super::variables::Values;
use super::{Program, Surroundings};
use crate::client::Client;
use crate::error::{Fault, Result};
use crate::sandbox::Reach;
use crate::sys::tree;

impl Client {
    /// Confines `program`, which needs what `reach` has so far, and is granted `permissions`.
    pub(super) fn confine(
        &self,
        program: &mut Program,
        mut reach: Reach,
        permissions: &Permissions,
        values: &Values<'_>,
    ) -> Result<()> {
        let (around, root) = (values.around, values.root);
        let (tmp, lock) = private_folder(&around.temporary)?;
        let paths = |templates: &[Template]| -> Vec<PathBuf> {
            let whole = templates.iter().filter(|path| values.can_fill(path));
            let paths = whole.map(|path| PathBuf::from(values.expand(path)));
            // In a probe, a variable may hold a placeholder.
            paths.filter(|path| path.is_absolute() || !around.is_scratch()).collect()
        };
        (reach.read, reach.write) = (paths(&permissions.read), paths(&permissions.write));
        (reach.sockets, reach.network) = (paths(&permissions.sockets), permissions.network);
        (reach.ours, reach.home) = (self.home.private(), around.home.clone());
        reach.own_read.extend(DEPENDENCY_FOLDERS.map(|name| root.join(name)));
        reach.own_read.push(root.to_owned());
        reach.own_write.extend([around.data.clone(), tmp.clone()]);
        reach.own_write.extend(around.is_scratch().then(|| around.home.clone()));
        reach.system = around.certificates();

        let confinement = reach.confinement()?;
        self.prepare_granted(&reach, around)?;
        match confinement.unenforced().join(", or from ") {
            none if none.is_empty() => {}
            gaps if around.given.require_sandbox => return Err(Fault::Unenforced(gaps)),
            gaps => self.warn(&Fault::Unenforced(gaps).to_string()),
        }
        program.environment.insert("TMPDIR".into(), tmp.into());
        // Git takes a file that it may not read for a fatal error.
        if !confinement.can_read(&around.home.join(".gitconfig")) {
            program.environment.entry("GIT_CONFIG_GLOBAL".into()).or_insert("/dev/null".into());
        }
        program.confinement = Some((confinement, lock));
        Ok(())
    }

    /// Refuses now what would be refused at each start, as far as that can be told without one.
    pub(crate) fn check_grants(&self, permissions: &Permissions) -> Result<()> {
        let home = std::env::home_dir().ok_or(Fault::NoHome)?;
        let is_known =
            |part: &Part| matches!(part, Part::Text(_) | Part::Folder { folder: Folder::Home });
        let known = permissions.paths().filter(|path| path.parts().iter().all(is_known));
        let read = known.map(|path| path.expand(|_| home.clone().into()).into()).collect();
        Ok(Reach { ours: self.home.private(), read, ..Reach::default() }.confinement().map(drop)?)
    }

    /// Only what exists can be granted, so a folder to write in is made.
    fn prepare_granted(&self, reach: &Reach, around: &Surroundings) -> Result<()> {
        let may_make = |path: &&PathBuf| !around.is_scratch() || path.starts_with(&around.home);
        for path in reach.write.iter().filter(may_make) {
            let is_folder = path.to_string_lossy().ends_with('/')
                || !path.file_name().unwrap_or_default().to_string_lossy().contains('.');
            if is_folder && !path.exists() {
                fs_err::create_dir_all(path)?;
            }
        }
        let is_covered = |path: &Path| {
            reach
                .write
                .iter()
                .chain(&reach.own_write)
                .any(|folder| path.starts_with(folder) && folder.exists())
        };
        for path in [&reach.read, &reach.write, &reach.sockets].into_iter().flatten() {
            if !around.is_scratch() && !path.exists() && !is_covered(path) {
                self.warn(&format!(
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
    let turn = fs_err::File::open(parent)?.into_parts().0;
    turn.lock()?;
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
