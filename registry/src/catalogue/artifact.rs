//! Reading a stored connector's config, README and icon. Any of them may be malformed.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use mcpdepot_manifests::connector::{Connector, Platform};
use mcpdepot_manifests::json::{self, Abridged};
use mcpdepot_manifests::oci::{Descriptor, Manifest};
use mcpdepot_manifests::{Digest, Repository, archive, artifact};
use serde_json::Value;
use tokio::sync::SemaphorePermit;

use super::Catalogue;
use crate::error::Result;
use crate::rules::MAX_CONFIG_TREE;
use crate::store::StoredBlob;

/// The most memory that the configs which are being read take together. A comparison needs two.
pub(super) const CONFIG_MEMORY: usize = 2 * MAX_CONFIG_TREE;
/// How many times the memory of its text a parsed config may take.
const CONFIG_EXPANSION: u64 = 64;
/// The most manifests that are read to find a connector's variants.
const MAX_VARIANTS: usize = 32;
pub(super) const MAX_README_SIZE: u64 = 256 * 1024;
const MAX_ICON_SIZE: u64 = 1 << 20;
/// A layer larger than this is not searched for a README.
const MAX_LAYER_SIZE: u64 = 64 << 20;
/// Where to look for the description of a connector that another tool published: a file's name, and
/// a JSON pointer into that file.
const DESCRIPTION_FILES: [(&str, &str); 4] = [
    ("connector.toml", "/description"),
    ("mcp.json", "/description"),
    ("package.json", "/description"),
    ("pyproject.toml", "/project/description"),
];

/// The manifest of a connector, or of one of its variants.
pub(super) struct Artifact<'a> {
    catalogue: &'a Catalogue,
    pub repository: &'a Repository,
    pub manifest: Manifest,
    pub platform: Option<Platform>,
}

/// What a connector's config says.
pub(super) struct Config {
    pub connector: Connector,
    /// Whether the config is stored here, and is small enough for all of it to be read.
    pub is_whole: bool,
}

/// An MCPB bundle that is attached to a connector.
pub(crate) struct Bundle {
    pub digest: Digest,
    pub size: u64,
    pub platform: Option<Platform>,
}

impl Catalogue {
    /// Waits until there is memory for the configs of one or two connectors. Keep the permit for as
    /// long as those are in use, and do not ask for another meanwhile.
    pub(super) async fn reserve_memory<'a>(
        &self,
        artifacts: impl IntoIterator<Item = &'a Artifact<'a>>,
    ) -> Option<SemaphorePermit<'_>> {
        let configs = artifacts.into_iter().filter_map(|artifact| artifact.manifest.config());
        let sizes = configs.map(|config| {
            config.size.saturating_mul(CONFIG_EXPANSION).min(MAX_CONFIG_TREE as u64) as u32
        });
        self.config_memory.acquire_many(sizes.sum()).await.ok()
    }

    /// Opens a blob of at most `max` bytes. A manifest can name any digest, so the blob must be
    /// linked to the repository.
    pub(super) async fn blob(
        &self,
        repository: &Repository,
        blob: &Descriptor,
        max: u64,
    ) -> Result<Option<StoredBlob>> {
        let link = self.db.read(async |sql| sql.link(repository, &blob.digest).await).await?;
        match link.filter(|link| link.size <= max) {
            Some(link) => Ok(self.store.blob(&blob.digest, link.size).await?),
            None => Ok(None),
        }
    }

    async fn parsed_manifest(
        &self,
        repository: &Repository,
        digest: &Digest,
    ) -> Result<Option<Manifest>> {
        self.db.read(async |sql| sql.parsed_manifest(repository, digest).await).await
    }

    /// Loads the first variant of the connector at `digest`. Returns `None` if it has been deleted,
    /// or if a pull-through cache has fetched only part of it.
    pub(super) async fn artifact<'a>(
        &'a self,
        repository: &'a Repository,
        digest: &Digest,
    ) -> Result<Option<Artifact<'a>>> {
        let mut first = None;
        self.each_variant(repository, digest, async |artifact| {
            first = Some(artifact);
            Ok(ControlFlow::Break(()))
        })
        .await?;
        Ok(first)
    }

    /// Calls `visit` for each variant of the connector at `root`, until that breaks. Returns
    /// whether it has seen them all, since some may not be stored here.
    pub(super) async fn each_variant<'a>(
        &'a self,
        repository: &'a Repository,
        root: &Digest,
        mut visit: impl AsyncFnMut(Artifact<'a>) -> Result<ControlFlow<()>>,
    ) -> Result<bool> {
        let (mut pending, mut has_all) = (vec![(root.clone(), None)], true);
        for _ in 0..MAX_VARIANTS {
            let Some((digest, platform)) = pending.pop() else { break };
            let Some(manifest) = self.parsed_manifest(repository, &digest).await? else {
                has_all = false;
                continue;
            };
            let children = manifest.children().iter().rev();
            pending.extend(children.map(|child| (child.digest.clone(), artifact::platform(child))));
            if artifact::is_connector(&manifest) {
                // Like a client, this takes a variant's platform only from its index.
                let platform = if digest == *root {
                    artifact::platform(&manifest.descriptor())
                } else {
                    platform
                };
                if visit(Artifact { catalogue: self, repository, manifest, platform })
                    .await?
                    .is_break()
                {
                    break;
                }
            }
        }
        Ok(has_all && pending.is_empty())
    }

    pub(super) async fn bundles(
        &self,
        repository: &Repository,
        referrers: &[Descriptor],
    ) -> Result<Vec<Bundle>> {
        let mut bundles = Vec::new();
        for referrer in referrers
            .iter()
            .filter(|referrer| referrer.artifact_type.as_deref() == Some(artifact::MCPB))
        {
            if let Some(manifest) = self.parsed_manifest(repository, &referrer.digest).await?
                && let [Descriptor { digest, size, .. }] = manifest.layers()
            {
                bundles.push(Bundle {
                    digest: digest.clone(),
                    size: *size,
                    platform: artifact::platform(referrer),
                });
            }
        }
        Ok(bundles)
    }
}

impl Artifact<'_> {
    async fn files(
        &self,
        layer: Option<&Descriptor>,
        max: u64,
        wanted: impl Fn(&str) -> bool + Send + 'static,
    ) -> Result<BTreeMap<String, Vec<u8>>> {
        let Some(layer) = layer else { return Ok(BTreeMap::new()) };
        let Some(blob) = self.catalogue.blob(self.repository, layer, MAX_LAYER_SIZE).await? else {
            return Ok(BTreeMap::new());
        };
        let (_slot, limits) = (
            self.catalogue.depot.archive_checks.acquire().await,
            self.catalogue.depot.settings.limits,
        );
        Ok(blob
            .read_with(move |layer| archive::extract(layer, wanted, max, &limits))
            .await?
            .unwrap_or_default())
    }

    pub(super) fn config_size(&self) -> u64 {
        self.manifest.config().map_or(0, |config| config.size)
    }

    fn docs(&self) -> Option<&Descriptor> {
        self.manifest.layers().iter().find(|layer| layer.media_type == artifact::DOCS)
    }

    /// Reads the connector's config, or returns `None` if it is not stored here. If another tool
    /// published the connector, only the description is filled in.
    ///
    /// Call [`Catalogue::reserve_memory`] first.
    pub(super) async fn config(&self) -> Result<Option<Config>> {
        let Some(config) = self.manifest.config() else { return Ok(None) };
        let max = self.catalogue.depot.settings.limits.document_size().max();
        let Some(blob) = self.catalogue.blob(self.repository, config, max).await? else {
            return Ok(None);
        };
        let text = blob.read_with(|text| std::io::read_to_string(text)).await?.unwrap_or_default();
        let Abridged { value, is_whole } = json::abridged(&text, MAX_CONFIG_TREE)
            .unwrap_or(Abridged { value: Value::Null, is_whole: true });
        let reported =
            value["description"].as_str().filter(|text| !text.is_empty()).map(str::to_owned);
        let own =
            artifact::own_config(&self.manifest).and_then(|_| serde_json::from_value(value).ok());
        let connector = own.unwrap_or_else(|| {
            let mut connector = self.connector_from_annotations();
            connector.description = reported.or(connector.description);
            connector
        });
        Ok(Some(Config { connector, is_whole }))
    }

    pub(super) async fn config_or_annotations(&self) -> Result<Config> {
        let annotated = || Config { connector: self.connector_from_annotations(), is_whole: false };
        Ok(self.config().await?.unwrap_or_else(annotated))
    }

    /// Describes the connector from its manifest's annotations alone.
    fn connector_from_annotations(&self) -> Connector {
        let (mut labels, mut connector) =
            (self.manifest.descriptor().annotations, Connector::default());
        connector.description = labels.remove("org.opencontainers.image.description");
        connector
    }

    /// Returns the README. If `connector` has no description, this also fills one in from files
    /// such as `package.json`.
    pub(super) async fn readme(&self, connector: &mut Connector) -> Result<String> {
        let is_readme = |path: &str| path.eq_ignore_ascii_case("readme.md");
        let foreign = artifact::code_layers(&self.manifest)
            .next()
            .filter(|_| artifact::own_config(&self.manifest).is_none());
        let wanted = move |path: &str| {
            is_readme(path) || DESCRIPTION_FILES.iter().any(|(name, _)| *name == path)
        };
        let files = self.files(self.docs().or(foreign), MAX_README_SIZE, wanted).await?;
        let described = DESCRIPTION_FILES.iter().find_map(|(name, pointer)| {
            let bytes = files.get(*name)?;
            let document: Value =
                serde_json::from_slice(bytes).ok().or_else(|| toml::from_slice(bytes).ok())?;
            document.pointer(pointer)?.as_str().map(str::to_owned)
        });
        connector.description = connector.description.take().or(described);
        let readme = files
            .iter()
            .find(|(path, _)| is_readme(path))
            .map(|(_, bytes)| String::from_utf8_lossy(bytes));
        Ok(readme.unwrap_or_default().replace(['\0', '\u{feff}'], ""))
    }

    pub(super) async fn icon(&self, path: String) -> Result<Option<Vec<u8>>> {
        Ok(self
            .files(self.docs(), MAX_ICON_SIZE, move |found| found == path)
            .await?
            .into_values()
            .next())
    }
}
