//! Downloads a variant's layers and unpacks them into trees in a cache. Both a pull and the probe
//! (the test start in `publish`) use this module.

use std::fs::File;
use std::path::{Path, PathBuf};

use futures_util::TryFutureExt;
use mcpdepot_manifests::connector::Connector;
use mcpdepot_manifests::describe::Description;
use mcpdepot_manifests::graph::{Copied, Copier, Source};
use mcpdepot_manifests::oci::{Descriptor, Manifest};
use mcpdepot_manifests::{Digest, Reference, artifact};

use super::error::{PullError, Result};
use super::{PullOptions, Pulled};
use crate::cache::{Cache, Tree};
use crate::config::{Config, Identity};
use crate::install::{Unpacked, install_missing};

pub(crate) struct Assembler<'a> {
    pub config: &'a Config,
    pub cache: &'a Cache,
    pub source: &'a dyn Source<PullError>,
    pub options: &'a PullOptions,
}

/// A connector that has been unpacked into the cache.
pub(crate) struct Assembled {
    pub connector: Connector,
    pub path: PathBuf,
    /// The cache keys of the connector's own tree and of its dependencies' tree.
    pub trees: Vec<Digest>,
    /// The layer that holds the dependencies, if they were installed on this machine.
    pub(super) installed: Option<Digest>,
    /// In that case, the cache key of the connector's tree without the dependencies.
    pub(super) bare_tree: Option<Digest>,
    copied: Copied,
    locks: Vec<File>,
}

impl Assembled {
    pub(crate) fn named(self, reference: Reference, digest: Digest, identity: Identity) -> Pulled {
        let Self { connector, path, trees, copied, locks, .. } = self;
        Pulled { reference, digest, path, connector, identity, trees, copied, locks, runtime: None }
    }
}

fn digests<'a>(layers: impl Iterator<Item = &'a Descriptor>) -> Vec<Digest> {
    layers.map(|layer| layer.digest.clone()).collect()
}

impl Assembler<'_> {
    /// Unpacks a connector, and installs its dependencies if it was published without them.
    pub(crate) async fn ready_to_start(&self, manifest: &Manifest) -> Result<Assembled> {
        let bare = self.as_published(manifest).await?;
        let unpacked = Unpacked {
            connector: &bare.connector,
            path: &bare.path,
            trees: &bare.trees,
            platform: self.options.platform.as_ref(),
            own_folder: self.options.own_folder.as_deref(),
        };
        let Some(layer) =
            install_missing(self.config, self.cache, &unpacked, self.options.check).await?
        else {
            return Ok(bare);
        };
        let mut tree =
            Tree::of(digests(artifact::code_layers(manifest))).with_deps(vec![layer.clone()]);
        if !self.is_intact(&tree).await? {
            self.copy(manifest).await?;
            tree = self.repair(tree).await?;
        }
        Ok(Assembled {
            path: self.cache.files(&tree.key()),
            trees: tree.keys(),
            installed: Some(layer),
            bare_tree: bare.trees.into_iter().next(),
            locks: self.use_locks(&tree)?,
            ..bare
        })
    }

    /// Downloads and unpacks the parts of a connector that are missing from the cache. Does not
    /// install dependencies.
    pub(super) async fn as_published(&self, manifest: &Manifest) -> Result<Assembled> {
        let cache = self.cache;
        let mut tree = Tree::of(digests(artifact::code_layers(manifest)))
            .with_deps(digests(artifact::deps_layers(manifest)));
        let intact = self.is_intact(&tree).await?;
        let absent: Vec<&Descriptor> = manifest.blobs().filter(|blob| !cache.holds(blob)).collect();
        let config = || {
            Ok::<_, PullError>(
                manifest.config().map(|c| cache.document(&c.digest)).transpose()?.flatten(),
            )
        };

        let may_skip_blobs = self.options.prefer_cached || self.config.offline;
        let has_documents = config()?.is_some() && cache.document(manifest.digest())?.is_some();
        let mut copied = Copied::default();
        if !(intact && has_documents && (absent.is_empty() || may_skip_blobs)) {
            let checked =
                cache.with(move |cache| if intact { Ok(tree) } else { cache.check_deps(tree) });
            (tree, copied) = tokio::try_join!(checked.err_into(), self.copy(manifest))?;
        }

        let config = config()?.unwrap_or_default();
        let unpacked = async {
            let own = artifact::own_config(manifest).map(|_| Connector::from_config(&config));
            let own = own.transpose()?;
            let tree = if intact { tree } else { self.repair(tree).await? };
            let path = cache.files(&tree.key());
            Ok((own.unwrap_or_else(|| self.describe(&path, &config)), tree, path))
        };
        let (connector, tree, path) = unpacked.await.or_else(|error: PullError| {
            let added =
                absent.iter().map(|blob| &blob.digest).chain((!intact).then(|| manifest.digest()));
            added.into_iter().try_for_each(|digest| cache.remove_blob(digest))?;
            Err(error)
        })?;
        let (trees, locks) = (tree.keys(), self.use_locks(&tree)?);
        Ok(Assembled { connector, path, trees, installed: None, bare_tree: None, copied, locks })
    }

    async fn is_intact(&self, tree: &Tree) -> Result<bool> {
        let (keys, check) = (tree.keys(), self.options.check);
        let all = move |cache: &Cache| {
            keys.iter().try_fold(true, |so_far, key| Ok(so_far && cache.is_intact(key, check)?))
        };
        self.cache.with(all).await
    }

    async fn copy(&self, manifest: &Manifest) -> Result<Copied> {
        let progress = &|blob: &Descriptor, position| self.config.reporter.transfer(blob, position);
        let limits = &self.config.settings.limits;
        Copier { source: self.source, target: self.cache, limits, progress }
            .copy(manifest, None)
            .await
    }

    async fn repair(&self, tree: Tree) -> Result<Tree> {
        Ok(self.cache.with(move |cache| cache.repair(tree)).await?)
    }

    fn use_locks(&self, tree: &Tree) -> Result<Vec<File>> {
        tree.keys().iter().map(|key| Ok(self.cache.lock_for_use(key)?)).collect()
    }

    /// Describes an artifact that another tool made. Such an artifact has no mcpdepot config, so
    /// the description is read from its files. Its own config can override the name and
    /// description.
    fn describe(&self, files: &Path, config: &[u8]) -> Connector {
        let mut connector = match Description::read(files, &self.config.settings.limits) {
            Ok(description) => description.connector,
            Err(diagnostic) => {
                self.config
                    .reporter
                    .warn(&format!("cannot tell how to start this connector: {diagnostic}"));
                Connector::default()
            }
        };
        let config: serde_json::Value = serde_json::from_slice(config).unwrap_or_default();
        let text =
            |key: &str| config[key].as_str().filter(|text| !text.is_empty()).map(str::to_owned);
        connector.name = text("name").or(connector.name);
        connector.description = text("description").or(connector.description);
        connector
    }
}
