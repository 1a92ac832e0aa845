//! Exporting a published connector as a bundle file.

use std::io;
use std::path::Path;

use mcpdepot_manifests::connector::Platform;
use mcpdepot_manifests::text::Diagnostic;
use mcpdepot_manifests::{Digest, Hasher, Reference, Selector, Tag};

use crate::publish::Publisher;
use crate::publish::error::Result;
use crate::pull::{PullOptions, Puller};
use crate::sys::atomic;

pub(crate) struct Exported {
    /// What was exported. `latest` is replaced by the version that it points to.
    pub reference: Reference,
    /// The digest of the file.
    pub digest: Digest,
    pub size: u64,
}

impl Publisher {
    /// Pulls a connector for `platform`, or for this machine, and writes it as a bundle to the
    /// absolute path `output`.
    pub(crate) async fn export(
        &self,
        puller: &Puller,
        reference: &Reference,
        platform: Option<Platform>,
        output: &Path,
    ) -> Result<Exported> {
        let options = PullOptions { platform, unlisted: true, ..PullOptions::default() };
        let mut pulled = puller.pull_with(reference, &options).await?;
        // A bundle has to state its version.
        if reference.selector() == Selector::Tag(Tag::latest()) && !self.config.offline {
            pulled.reference.tag = puller.latest_version(&pulled).await?;
        }

        let folder = output.with_file_name("");
        if !folder.is_dir() {
            return Err(Diagnostic::new(output, "the folder for this file does not exist").into());
        }
        let file = self.bundle(&pulled, &folder).await?;
        let (digest, size) = Hasher::copy(file.reopen()?, io::sink())?;
        atomic::persist_readable(file, output)?;
        Ok(Exported { reference: pulled.reference, digest, size })
    }
}
