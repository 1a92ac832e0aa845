//! The cached signatures of each digest, with which a trust rule can be checked offline. They are
//! stored unchanged, and verified each time they are used.

use mcpdepot_manifests::Digest;
use mcpdepot_manifests::signature::Signatures;
use serde::{Deserialize, Serialize};

use super::error::Result;
use super::{Cache, SIGNATURES};
use crate::config::state_file;
use crate::sys::atomic;

#[derive(Serialize, Deserialize)]
struct SignaturesFile {
    bundles: Signatures,
}

impl Cache {
    /// Returns the cached signatures of `subject`. A damaged file is treated as having none.
    pub(crate) fn signatures(&self, subject: &Digest) -> Signatures {
        let file = state_file::read::<SignaturesFile>(&self.path(SIGNATURES, subject));
        file.ok().flatten().map(|file| file.bundles).unwrap_or_default()
    }

    pub(crate) fn save_signatures(&self, subject: &Digest, bundles: Signatures) -> Result<()> {
        if bundles != self.signatures(subject) {
            atomic::write(
                &self.path(SIGNATURES, subject),
                &state_file::encode(&SignaturesFile { bundles })?,
            )?;
        }
        Ok(())
    }
}
