//! Where a reference's content comes from: the cache if it is there, else the registry, which is
//! not contacted until then.

use async_trait::async_trait;
use futures_util::TryStreamExt;
use mcpdepot_manifests::connector::Platform;
use mcpdepot_manifests::graph::{self, Chunks, Source, TooLarge};
use mcpdepot_manifests::oci::{Descriptor, Manifest};
use mcpdepot_manifests::verify::Verifier;
use mcpdepot_manifests::{Digest, Reference, Selector, artifact};
use tokio::sync::OnceCell;

use super::variant::Choice;
use super::{Assembled, Assembly, Pull};
use crate::Client;
use crate::cache::{Cache, Record};
use crate::error::{Fault, Result};
use crate::remote::{Access, Remote};

pub(super) struct Origin<'a> {
    client: &'a Client,
    pub cache: Cache,
    pub reference: Reference,
    remote: OnceCell<Remote>,
}

/// The manifests from the one that a reference names down to the chosen variant.
pub(super) struct Resolved {
    pub digest: Digest,
    pub indexes: Vec<Manifest>,
    pub manifest: Manifest,
    /// All that there were to choose from.
    pub platforms: Vec<Platform>,
}

impl<'a> Origin<'a> {
    pub(super) async fn new(client: &'a Client, reference: &Reference) -> Result<Self> {
        let reference = Record::name(&client.qualify(reference));
        Ok(Self { client, cache: client.cache().await?, reference, remote: OnceCell::new() })
    }

    async fn remote(&self) -> Result<&Remote> {
        let connect = || async {
            if self.client.options.offline {
                return Err(Fault::NotCached(Box::new(self.reference.clone())));
            }
            let registry = self.client.registry(self.reference.registry.as_ref());
            let connection = self.client.connect(&registry).await?;
            Remote::new(connection, &self.reference.repository, Access::Pull)
        };
        self.remote.get_or_try_init(connect).await
    }

    pub(super) async fn resolve(
        &self,
        choice: Choice<'_>,
        prefer_cached: bool,
    ) -> Result<Resolved> {
        let recorded = self.cache.record(&self.reference)?;
        let recorded = recorded.filter(|_| prefer_cached || self.client.options.offline);
        let mut manifest = match (self.reference.selector(), recorded) {
            (Selector::Digest(digest), _) | (_, Some(Record { digest, .. })) => {
                self.manifest(&digest).await?
            }
            (tag, None) => self.remote().await?.resolve(&tag).await?,
        };
        let (digest, limits) = (manifest.digest().clone(), &self.client.settings.limits);
        let (mut indexes, mut platforms) = (Vec::new(), Vec::new());
        if !manifest.is_index() {
            let only = [manifest.descriptor()];
            platforms.extend(artifact::platform(choice.among(&only, self.client).await?));
        }
        while manifest.is_index() {
            platforms.extend(manifest.children().iter().filter_map(artifact::platform));
            let variant = choice.among(manifest.children(), self.client).await?;
            let child = graph::child(self, variant, indexes.len() as u64 + 1, limits).await?;
            indexes.push(std::mem::replace(&mut manifest, child));
        }
        if !artifact::is_connector(&manifest) {
            return Err(Fault::NotConnector(digest));
        }
        if let Some(Descriptor { digest, size, .. }) = manifest.config().cloned() {
            limits.document_size().check(size).map_err(|exceeded| TooLarge { digest, exceeded })?;
        }
        Ok(Resolved { digest, indexes, manifest, platforms })
    }

    /// A config's bytes.
    pub(super) async fn document(&self, config: &Descriptor) -> Result<Vec<u8>> {
        if let Some(bytes) = self.cache.document(&config.digest)? {
            return Ok(bytes);
        }
        let chunks = Verifier::new(config).stream(self.blob(config, 0).await?);
        Ok(chunks.try_collect::<Vec<_>>().await?.concat())
    }

    pub(super) async fn unpack(&self, manifest: &Manifest) -> Result<Assembled> {
        let (client, cache, how) = (self.client, &self.cache, &Pull::default());
        Assembly { client, cache, source: self, how }.as_published(manifest).await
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
