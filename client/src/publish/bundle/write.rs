//! Writing a connector as a bundle. The same connector gives the same bytes.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use mcpdepot_manifests::archive::{Inventory, Item};
use tempfile::NamedTempFile;
use zip::write::SimpleFileOptions;
use zip::{DateTime, ZipWriter};

use super::MANIFEST;
use super::manifest::Translation;
use crate::cache::Cache;
use crate::publish::Publisher;
use crate::publish::error::Result;
use crate::pull::Pulled;
use crate::sys::blocking;

impl Publisher {
    /// Writes the bundle of `pulled` to a temporary file in `folder`.
    pub(crate) async fn bundle(&self, pulled: &Pulled, folder: &Path) -> Result<NamedTempFile> {
        let inventory = Cache::open(&self.config).await?.merged_inventory(&pulled.trees)?;
        let (manifest, warnings) = Translation::of(pulled, &inventory)?;
        warnings.iter().for_each(|warning| self.config.reporter.warn(warning));
        if inventory.iter().any(|(path, _)| path == MANIFEST) {
            self.config.reporter.warn(&format!(
                "the bundle's {MANIFEST} replaces the connector's own file of that name"
            ));
        }
        let (publisher, root, file) =
            (self.clone(), pulled.path.clone(), NamedTempFile::new_in(folder)?);
        blocking(move || {
            Ok(publisher
                .zip(&root, &inventory, &format!("{manifest:#}\n"), file.as_file())
                .map(|()| file)?)
        })
        .await
    }

    fn zip(
        &self,
        root: &Path,
        inventory: &Inventory,
        manifest: &str,
        to: &std::fs::File,
    ) -> io::Result<()> {
        let mut zip = ZipWriter::new(BufWriter::new(to));
        let options = |mode| {
            SimpleFileOptions::default()
                .last_modified_time(DateTime::DEFAULT)
                .unix_permissions(mode)
        };
        zip.start_file(MANIFEST, options(0o644))?;
        zip.write_all(manifest.as_bytes())?;
        for (path, item) in inventory.iter().filter(|(path, _)| *path != MANIFEST) {
            // Editors do not unpack symbolic links, so a link to a file is stored as a copy of that
            // file. npm's links in `.bin` are never needed.
            let mode = match item {
                Item::Folder => continue,
                Item::Link { .. } if path.contains("/.bin/") => continue,
                Item::Link { .. } if !root.join(path).is_file() => {
                    self.config.reporter.warn(&format!(
                        "a bundle cannot contain the link {path}, so it is left out"
                    ));
                    continue;
                }
                Item::File { executable: false, .. } => 0o644,
                _ => 0o755,
            };
            zip.start_file(path, options(mode))?;
            io::copy(&mut fs_err::File::open(root.join(path))?, &mut zip)?;
        }
        zip.finish()?.flush()
    }
}
