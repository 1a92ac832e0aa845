//! Reading a stored connector's config, README and icon. Any of them may be malformed.

use std::collections::BTreeMap;

use mcpdepot_manifests::connector::{Connector, Platform};
use mcpdepot_manifests::oci::{Descriptor, Manifest};
use mcpdepot_manifests::{Digest, Repository, archive, artifact};
use serde_json::Value;

use super::Catalogue;
use crate::error::Result;
use crate::store::StoredBlob;

const MAX_README_SIZE: u64 = 256 * 1024;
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

/// A connector's manifest. If the connector has variants, this is the first variant's manifest.
pub(super) struct Artifact<'a> {
    catalogue: &'a Catalogue,
    repository: &'a Repository,
    pub manifest: Manifest,
    pub platforms: Vec<Platform>,
}

/// An MCPB bundle that is attached to a connector.
pub(crate) struct Bundle {
    pub digest: Digest,
    pub size: u64,
    pub platform: Option<Platform>,
}

impl Catalogue {
    async fn parsed_manifest(
        &self,
        repository: &Repository,
        digest: &Digest,
    ) -> Result<Option<Manifest>> {
        self.db.read(async |sql| sql.parsed_manifest(repository, digest).await).await
    }

    /// Loads the connector at `digest`. Returns `None` if it has been deleted, or if a pull-through
    /// cache has fetched only part of it.
    pub(super) async fn artifact<'a>(
        &'a self,
        repository: &'a Repository,
        digest: &Digest,
    ) -> Result<Option<Artifact<'a>>> {
        let (mut pending, mut platforms) = (vec![digest.clone()], Vec::new());
        for _ in 0..32 {
            let Some(digest) = pending.pop() else { break };
            let Some(manifest) = self.parsed_manifest(repository, &digest).await? else { continue };
            if artifact::is_connector(&manifest) {
                platforms.extend(
                    artifact::platform(&manifest.descriptor()).filter(|_| platforms.is_empty()),
                );
                return Ok(Some(Artifact { catalogue: self, repository, manifest, platforms }));
            }
            platforms.extend(manifest.children().iter().filter_map(artifact::platform));
            pending.extend(manifest.children().iter().rev().map(|child| child.digest.clone()));
        }
        Ok(None)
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
    /// Opens a blob of at most `max` bytes. A manifest can name any digest, so the blob must be
    /// linked to this repository.
    async fn blob(&self, blob: &Descriptor, max: u64) -> Result<Option<StoredBlob>> {
        let link = self
            .catalogue
            .db
            .read(async |sql| sql.link(self.repository, &blob.digest).await)
            .await?;
        match link.filter(|link| link.size <= max) {
            Some(link) => Ok(self.catalogue.store.blob(&blob.digest, link.size).await?),
            None => Ok(None),
        }
    }

    async fn files(
        &self,
        layer: Option<&Descriptor>,
        max: u64,
        wanted: impl Fn(&str) -> bool + Send + 'static,
    ) -> Result<BTreeMap<String, Vec<u8>>> {
        let Some(layer) = layer else { return Ok(BTreeMap::new()) };
        let Some(blob) = self.blob(layer, MAX_LAYER_SIZE).await? else {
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

    fn docs(&self) -> Option<&Descriptor> {
        self.manifest.layers().iter().find(|layer| layer.media_type == artifact::DOCS)
    }

    /// Reads the connector's config, or returns `None` if it is not stored here. If another tool
    /// published the connector, only the description is filled in.
    pub(super) async fn connector(&self) -> Result<Option<Connector>> {
        let Some(config) = self.manifest.config() else { return Ok(None) };
        let Some(blob) =
            self.blob(config, self.catalogue.depot.settings.limits.document_size().max()).await?
        else {
            return Ok(None);
        };
        let text = blob.read_with(|text| std::io::read_to_string(text)).await?.unwrap_or_default();
        let own =
            artifact::own_config(&self.manifest).and_then(|_| serde_json::from_str(&text).ok());
        Ok(Some(own.unwrap_or_else(|| {
            let mut connector = self.connector_from_annotations();
            let reported = serde_json::from_str::<Value>(&text).unwrap_or_default();
            connector.description = reported["description"]
                .as_str()
                .filter(|text| !text.is_empty())
                .map(Into::into)
                .or(connector.description);
            connector
        })))
    }

    /// Describes the connector from its manifest's annotations alone.
    pub(super) fn connector_from_annotations(&self) -> Connector {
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
