//! Packing a folder into an artifact.

use std::collections::HashMap;
use std::io::{self, SeekFrom, Write};
use std::num::NonZeroUsize;
use std::path::Path;

use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt};
use mcpdepot_manifests::archive::{self, Entry, Kind};
use mcpdepot_manifests::connector::Connector;
use mcpdepot_manifests::describe::Description;
use mcpdepot_manifests::graph::{Chunks, Source, TooLarge};
use mcpdepot_manifests::oci::{Descriptor, Manifest};
use mcpdepot_manifests::{Digest, artifact};
use tempfile::{NamedTempFile, TempPath};
use tokio::io::AsyncSeekExt;
use tokio_util::io::ReaderStream;

use super::{private_keys, select};
use crate::cache::Cache;
use crate::error::{Fault, Result};
use crate::{Client, Error, tree};

/// How a folder is packed.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PackOptions {
    /// Ship the author's files even if they hold a private key.
    pub allow_private_keys: bool,
}

/// A connector that is packed and ready to publish. The same files give the same digest.
pub struct Package {
    connector: Connector,
    pub(crate) manifest: Manifest,
    /// What is in the code layer, in order of path.
    pub(crate) entries: Vec<Entry>,
    blobs: Blobs,
}

/// Blobs in temporary files, which the cache's lock keeps from being pruned.
struct Blobs {
    files: HashMap<Digest, TempPath>,
    cache: Cache,
}

impl Package {
    /// What the folder's files say it is.
    pub fn connector(&self) -> &Connector {
        &self.connector
    }

    /// The digest that it will have in any registry.
    pub fn digest(&self) -> &Digest {
        self.manifest.digest()
    }
}

impl Client {
    /// Reads and packs a folder. This needs no network.
    pub async fn pack(&self, folder: &Path, options: PackOptions) -> Result<Package, Error> {
        let (client, folder) = (self.clone(), folder.to_owned());
        Ok(self
            .cache()
            .await?
            .with(move |cache| client.pack_into(cache, &folder, &options))
            .await?)
    }

    fn pack_into(&self, cache: &Cache, folder: &Path, options: &PackOptions) -> Result<Package> {
        let (root, limits) = (tree::open(folder)?, &self.settings.limits);
        let description = Description::read(folder, limits)?.startable(folder)?;
        let mut entries = select::select(folder, &description, &self.home.folders(), limits)?;
        let Description { connector, has_node_dependencies, .. } = description;
        let docs = docs(folder, &connector)?;
        if connector.remote.is_some() {
            entries.clear();
        } else if has_node_dependencies && !entries.iter().any(|entry| entry.path == "node_modules")
        {
            self.warn(
                "package.json has dependencies, but node_modules will not ship; to include it, \
                 run `npm install --omit=dev`, and write an .mcpignore that does not list it",
            );
        }
        if !options.allow_private_keys {
            private_keys::refuse(folder, if entries.is_empty() { &docs } else { &entries })?;
        }

        let mut blobs = Blobs { files: HashMap::new(), cache: cache.clone() };
        let threads = std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
        let mut layers = Vec::new();
        for (media_type, name, entries) in
            [(artifact::CODE, "code", &entries), (artifact::DOCS, "docs", &docs)]
        {
            if !entries.is_empty() {
                let pack = |file: &mut _| {
                    archive::pack(&root, entries, file, threads, limits).map_err(Fault::Pack)
                };
                let mut layer = blobs.add(media_type, pack)?;
                // `oras pull` saves a layer under this name.
                layer
                    .annotations
                    .insert("org.opencontainers.image.title".into(), format!("{name}.tar.gz"));
                layers.push(layer);
            }
        }
        if layers.is_empty() {
            layers.push(blobs.add_bytes(artifact::EMPTY, b"{}")?);
        }
        let config = blobs.add_bytes(artifact::CONFIG, &connector.to_config())?;
        let too_large = |exceeded| TooLarge { digest: config.digest.clone(), exceeded };
        limits.document_size().check(config.size).map_err(too_large)?;
        Ok(Package {
            manifest: artifact::manifest(&connector, config, layers),
            connector,
            entries,
            blobs,
        })
    }
}

/// The README and the icon, which a catalogue shows without fetching the code.
fn docs(folder: &Path, connector: &Connector) -> Result<Vec<Entry>> {
    let names =
        fs_err::read_dir(folder)?.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    let readme = names.filter(|name| name.eq_ignore_ascii_case("readme.md")).min();
    let mut entries = Vec::new();
    for path in readme.into_iter().chain(connector.icon.clone()) {
        let metadata = fs_err::symlink_metadata(folder.join(&path))?;
        if metadata.is_file() {
            entries.push(Entry { path, kind: Kind::file(metadata.len(), 0) });
        }
    }
    Ok(entries)
}

impl Blobs {
    fn add(
        &mut self,
        media_type: &str,
        write: impl FnOnce(&mut NamedTempFile) -> Result<(Digest, u64)>,
    ) -> Result<Descriptor> {
        let mut file = NamedTempFile::new_in(self.cache.tmp())?;
        let (digest, size) = write(&mut file)?;
        self.files.insert(digest.clone(), file.into_temp_path());
        Ok(Descriptor::new(media_type, digest, size))
    }

    fn add_bytes(&mut self, media_type: &str, bytes: &[u8]) -> Result<Descriptor> {
        self.add(media_type, |file| {
            Ok(file.write_all(bytes).map(|()| (Digest::of(bytes), bytes.len() as u64))?)
        })
    }
}

fn not_packed(digest: &Digest) -> io::Error {
    io::Error::new(io::ErrorKind::NotFound, format!("{digest} is not part of this package"))
}

#[async_trait]
impl Source<Fault> for Package {
    async fn manifest(&self, digest: &Digest) -> Result<Manifest> {
        Ok(Some(self.manifest.clone())
            .filter(|own| own.digest() == digest)
            .ok_or_else(|| not_packed(digest))?)
    }

    async fn blob(&self, blob: &Descriptor, offset: u64) -> Result<Chunks<Fault>> {
        let path = self.blobs.files.get(&blob.digest).ok_or_else(|| not_packed(&blob.digest))?;
        let mut file = fs_err::tokio::File::open(path.to_path_buf()).await?;
        file.seek(SeekFrom::Start(offset)).await?;
        Ok(ReaderStream::with_capacity(file, 256 * 1024).err_into().boxed())
    }
}
