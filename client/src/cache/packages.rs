//! The list of packages in each layer, which is kept so that a layer is read only once.

use mcpdepot_manifests::Digest;
use mcpdepot_manifests::packages::{self, Scan};

use super::error::{CacheError, Result};
use super::{Cache, PACKAGES};
use crate::config::state_file;
use crate::sys::atomic;

impl Cache {
    /// Returns the list that was made earlier. A damaged file is treated as missing.
    pub(crate) fn known_packages(&self, layer: &Digest) -> Option<Scan> {
        state_file::read(&self.path(PACKAGES, layer)).ok().flatten()
    }

    /// Lists the packages in a layer that the cache has just verified.
    pub(crate) fn list_packages(&self, layer: &Digest) -> Result<Scan> {
        let file = fs_err::File::open(self.blob_path(layer))?;
        let scan = packages::scan(file, &self.limits).map_err(CacheError::Unpack)?;
        atomic::write(&self.path(PACKAGES, layer), &state_file::encode(&scan)?)?;
        Ok(scan)
    }
}
