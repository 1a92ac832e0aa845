//! From a reference to a verified, unpacked connector in the cache.

use std::fs::File;
use std::path::PathBuf;

use async_trait::async_trait;
use futures_util::TryStreamExt;
use mcpdepot_manifests::connector::Connector;
use mcpdepot_manifests::describe::Description;
use mcpdepot_manifests::graph::{self, Chunks, Copied, Route, Source, Target, TooLarge};
use mcpdepot_manifests::oci::{Descriptor, Manifest};
use mcpdepot_manifests::verify::Verifier;
use mcpdepot_manifests::{Digest, Reference, Selector, artifact};
use tokio::sync::OnceCell;

use crate::cache::{Cache, Record, tree_key};
use crate::error::{Fault, Result};
use crate::remote::{Access, Remote};
use crate::{Client, Error};

/// A connector in the cache. Its files are not pruned for as long as this is kept.
#[derive(Debug)]
#[non_exhaustive]
pub struct Pulled {
    /// What was asked for, with its registry spelled out.
    pub reference: Reference,
    /// The digest that the reference stood for.
    pub digest: Digest,
    /// The folder of its files, which must not be changed.
    pub path: PathBuf,
    /// What it is, and how to start it.
    pub connector: Connector,
    pub(crate) tree: Digest,
    pub(crate) copied: Copied,
    _in_use: File,
}

/// What `show` tells of a connector.
pub(crate) struct Shown {
    pub reference: Reference,
    pub digest: Digest,
    pub manifest: Manifest,
    pub connector: Connector,
}

/// Where a reference's content comes from: the cache if it is there, else the registry, which is
/// not contacted until then.
struct Origin<'a> {
    client: &'a Client,
    cache: Cache,
    reference: Reference,
    remote: OnceCell<Remote>,
}

/// The manifests from the one that a reference names down to the variant for this machine.
struct Resolved {
    digest: Digest,
    indexes: Vec<Manifest>,
    manifest: Manifest,
}

impl Client {
    /// Brings a connector into the cache, mending it if it is damaged there.
    ///
    /// A tag is looked up at the registry, unless the client is offline. A digest that is cached
    /// needs no network.
    pub async fn pull(&self, reference: &Reference) -> Result<Pulled, Error> {
        let origin = self.origin(reference).await?;
        let resolved = origin.resolve().await?;
        let pulled = origin.fetch(&resolved).await?;

        let Resolved { digest, indexes, manifest } = resolved;
        let manifests = indexes.iter().chain([&manifest]).map(Manifest::digest);
        let record = Record {
            reference: pulled.reference.clone(),
            digest,
            description: pulled.connector.description.clone(),
            size: manifest.blobs().map(|blob| blob.size).sum(),
            tree: pulled.tree.clone(),
            blobs: manifests.chain(manifest.blobs().map(|blob| &blob.digest)).cloned().collect(),
        };
        origin.cache.with(move |cache| cache.save_record(&record)).await?;
        Ok(pulled)
    }

    /// Reads a connector's config. Only another tool's artifact, which has none, is downloaded.
    pub(crate) async fn show(&self, reference: &Reference) -> Result<Shown> {
        let origin = self.origin(reference).await?;
        let resolved = origin.resolve().await?;
        let connector = match own_config(&resolved.manifest) {
            Some(config) => Connector::from_config(&origin.document(config).await?)?,
            None => origin.fetch(&resolved).await?.connector,
        };
        let Resolved { digest, manifest, .. } = resolved;
        Ok(Shown { reference: origin.reference, digest, manifest, connector })
    }

    async fn origin(&self, reference: &Reference) -> Result<Origin<'_>> {
        let reference = Record::name(&self.qualify(reference));
        Ok(Origin { client: self, cache: self.cache().await?, reference, remote: OnceCell::new() })
    }
}

impl Origin<'_> {
    async fn remote(&self) -> Result<&Remote> {
        let connect = || async {
            if self.client.options.offline {
                return Err(Fault::NotCached(Box::new(self.reference.clone())));
            }
            let registry = self.client.registry(self.reference.registry.as_ref());
            Remote::new(
                self.client.connect(&registry).await?,
                &self.reference.repository,
                Access::Pull,
            )
        };
        self.remote.get_or_try_init(connect).await
    }

    async fn resolve(&self) -> Result<Resolved> {
        let recorded = self.cache.record(&self.reference)?.filter(|_| self.client.options.offline);
        let mut manifest = match (self.reference.selector(), recorded) {
            (Selector::Digest(digest), _) | (_, Some(Record { digest, .. })) => {
                self.manifest(&digest).await?
            }
            (tag, None) => self.remote().await?.resolve(&tag).await?,
        };
        let (digest, limits) = (manifest.digest().clone(), &self.client.settings.limits);
        let mut indexes = Vec::new();
        while manifest.is_index() {
            let child =
                graph::child(self, variant(&manifest)?, indexes.len() as u64 + 1, limits).await?;
            indexes.push(std::mem::replace(&mut manifest, child));
        }
        if !artifact::is_connector(&manifest) {
            return Err(Fault::NotConnector(digest));
        }
        if let Some(Descriptor { digest, size, .. }) = manifest.config().cloned() {
            limits.document_size().check(size).map_err(|exceeded| TooLarge { digest, exceeded })?;
        }
        Ok(Resolved { digest, indexes, manifest })
    }

    /// A config's bytes.
    async fn document(&self, config: &Descriptor) -> Result<Vec<u8>> {
        if let Some(bytes) = self.cache.document(&config.digest)? {
            return Ok(bytes);
        }
        let chunks = Verifier::new(config).stream(self.blob(config, 0).await?);
        Ok(chunks.try_collect::<Vec<_>>().await?.concat())
    }

    async fn fetch(&self, resolved: &Resolved) -> Result<Pulled> {
        let (cache, manifest) = (&self.cache, &resolved.manifest);
        let layers: Vec<Digest> =
            artifact::runnable_layers(manifest).map(|l| l.digest.clone()).collect();
        let tree = tree_key(&layers);
        let key = tree.clone();
        let inspect = move |cache: &Cache| Ok((cache.lock_tree(&key)?, cache.is_whole(&key)?));
        let (_lock, whole) = cache.with(inspect).await?;

        let absent: Vec<&Descriptor> = manifest.blobs().filter(|blob| !cache.holds(blob)).collect();
        let config = manifest.config().map(|config| cache.document(&config.digest)).transpose()?;
        let mut copied = Copied::default();
        if !whole
            || config.flatten().is_none()
            || !(absent.is_empty() || self.client.options.offline)
        {
            let progress =
                &|blob: &Descriptor, position| self.client.report_transfer(blob, position);
            let limits = &self.client.settings.limits;
            copied = Route { source: self, target: cache, limits, progress }
                .copy(manifest, None)
                .await?;
        }

        let unpacked = async {
            if let Some(config) = own_config(manifest) {
                Connector::from_config(&self.document(config).await?)?;
            }
            if whole { Ok(()) } else { cache.with(move |cache| cache.unpack(&layers)).await }
        };
        if let Err(refusal) = unpacked.await {
            let added =
                absent.iter().map(|blob| &blob.digest).chain((!whole).then(|| manifest.digest()));
            added.into_iter().try_for_each(|digest| cache.remove_blob(digest))?;
            return Err(refusal);
        }
        for manifest in resolved.indexes.iter().chain([manifest]) {
            cache.put_manifest(manifest, None).await?;
        }

        let (path, in_use) = (cache.files(&tree), cache.use_lock(&tree)?);
        in_use.lock_shared()?;
        Ok(Pulled {
            reference: self.reference.clone(),
            digest: resolved.digest.clone(),
            connector: self.connector(manifest, &path).await?,
            path,
            tree,
            copied,
            _in_use: in_use,
        })
    }

    /// Our own config says everything. Of another tool's artifact, the files have to.
    async fn connector(&self, manifest: &Manifest, files: &std::path::Path) -> Result<Connector> {
        let config = match manifest.config() {
            Some(config) => self.document(config).await?,
            None => Vec::new(),
        };
        if own_config(manifest).is_some() {
            return Ok(Connector::from_config(&config)?);
        }
        let mut connector = match Description::read(files, &self.client.settings.limits) {
            Ok(description) => description.connector,
            Err(mistake) => {
                self.client.warn(&format!("cannot tell how to start this connector: {mistake}"));
                Connector::default()
            }
        };
        let config: serde_json::Value = serde_json::from_slice(&config).unwrap_or_default();
        let text =
            |key: &str| config[key].as_str().filter(|text| !text.is_empty()).map(str::to_owned);
        connector.name = text("name").or(connector.name);
        connector.description = text("description").or(connector.description);
        Ok(connector)
    }
}

#[async_trait]
impl Source<Fault> for Origin<'_> {
    async fn manifest(&self, digest: &Digest) -> Result<Manifest> {
        match self.cache.cached_manifest(digest)? {
            Some(manifest) => Ok(manifest),
            None => self.remote().await?.manifest(digest).await,
        }
    }

    async fn blob(&self, blob: &Descriptor, offset: u64) -> Result<Chunks<Fault>> {
        self.remote().await?.blob(blob, offset).await
    }
}

fn own_config(manifest: &Manifest) -> Option<&Descriptor> {
    manifest.config().filter(|config| config.media_type == artifact::CONFIG)
}

/// The child of an index that is for this machine, or else one that is for any.
fn variant(index: &Manifest) -> Result<&Descriptor> {
    let os = std::env::consts::OS.replace("macos", "darwin");
    let cpu = std::env::consts::ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64");
    let here = format!("{os}/{cpu}");
    let platform = |child: &Descriptor| {
        child.platform.as_ref().map(|p| format!("{}/{}", p.os, p.architecture))
    };
    let children = index.children();
    let fitting = children.iter().find(|child| platform(child).as_ref() == Some(&here));
    fitting.or_else(|| children.iter().find(|child| child.platform.is_none())).ok_or_else(|| {
        let offered = children.iter().filter_map(platform).collect::<Vec<_>>().join(", ");
        Fault::NoVariant { here, offered }
    })
}
