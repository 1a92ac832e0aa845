//! Dependencies that were installed on this machine. The result of each install is stored as a deps
//! layer, so it is verified and repaired in the same way as a published layer.

use mcpdepot_manifests::Digest;
use mcpdepot_manifests::verify::Verifier;
use serde::{Deserialize, Serialize};
use tempfile::TempPath;

use super::error::Result;
use super::{BLOBS, Cache, INSTALLS, IntegrityCheck, TREES, Tree, digest_of};
use crate::config::state_file;
use crate::sys::atomic;

#[derive(Serialize, Deserialize)]
struct Installed {
    layer: Digest,
}

impl Cache {
    fn recorded_layer(&self, key: &Digest) -> Option<Digest> {
        Some(state_file::read::<Installed>(&self.path(INSTALLS, key)).ok()??.layer)
    }

    /// Returns the layer that the install `key` produced, if that install succeeded and its tree or
    /// blob is still intact.
    pub(crate) fn installed(&self, key: &Digest, check: IntegrityCheck) -> Result<Option<Digest>> {
        let Some(layer) = self.recorded_layer(key) else { return Ok(None) };
        let usable = self.is_intact(&Tree::of(vec![layer.clone()]).key(), check)?
            || self.is_blob_intact(&layer, Verifier::for_digest(&layer))?;
        Ok(usable.then_some(layer))
    }

    /// Records that the install `key` succeeded, and stores `file` as the blob `layer`.
    pub(crate) fn save_install(&self, key: &Digest, layer: Digest, file: TempPath) -> Result<()> {
        self.keep_temporary_blob(file, &layer)?;
        Ok(atomic::write(&self.path(INSTALLS, key), &state_file::encode(&Installed { layer })?)?)
    }

    /// Deletes the records of installs whose layer has been pruned.
    pub(super) fn forget_pruned_installs(&self) -> Result<()> {
        for path in self.entries(INSTALLS)? {
            let layer = digest_of(&path).and_then(|key| self.recorded_layer(&key));
            let is_cached =
                |layer| [TREES, BLOBS].iter().any(|folder| self.path(folder, &layer).exists());
            if !layer.is_some_and(is_cached) {
                fs_err::remove_file(path)?;
            }
        }
        Ok(())
    }
}
