//! OCI manifests, indexes and descriptors. A parsed manifest keeps its original bytes, because its
//! digest is computed from them.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize};

use crate::{Algorithm, Digest};

/// The media type of an OCI image manifest.
pub const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
/// The media type of an OCI index.
pub const INDEX: &str = "application/vnd.oci.image.index.v1+json";
const DOCKER_MANIFEST: &str = "application/vnd.docker.distribution.manifest.v2+json";
const DOCKER_LIST: &str = "application/vnd.docker.distribution.manifest.list.v2+json";
/// The media types of all supported manifests and indexes.
pub const MANIFEST_TYPES: [&str; 4] = [MANIFEST, INDEX, DOCKER_MANIFEST, DOCKER_LIST];

/// Free-form labels on a manifest or a descriptor.
pub type Annotations = BTreeMap<String, String>;

/// Points at a blob or a manifest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Descriptor {
    /// The media type of the content.
    #[serde(default)]
    pub media_type: String,
    /// The digest of the content.
    pub digest: Digest,
    /// The size of the content in bytes.
    pub size: u64,
    /// For a manifest, the kind of artifact that it holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub artifact_type: Option<String>,
    /// In an index, the platform that this variant is built for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub platform: Option<Platform>,
    /// Labels.
    #[serde(default, deserialize_with = "or_empty", skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: Annotations,
}

/// An operating system and a CPU. OCI uses Go's names for them (`GOOS` and `GOARCH`).
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Platform {
    /// Such as `linux`, `darwin` or `windows`.
    pub os: String,
    /// Such as `amd64` or `arm64`.
    pub architecture: String,
}

impl Descriptor {
    /// A descriptor with no labels.
    pub fn new(media_type: &str, digest: Digest, size: u64) -> Self {
        Self {
            media_type: media_type.to_owned(),
            digest,
            size,
            artifact_type: None,
            platform: None,
            annotations: Annotations::new(),
        }
    }

    /// Whether this is a non-distributable layer, which registries need not hold.
    pub fn is_foreign(&self) -> bool {
        self.media_type.starts_with("application/vnd.oci.image.layer.nondistributable.")
            || self.media_type.starts_with("application/vnd.docker.image.rootfs.foreign.")
    }
}

/// The fields of a manifest or an index that mcpdepot uses.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Document {
    pub schema_version: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub media_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub artifact_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config: Option<Descriptor>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub layers: Option<Vec<Descriptor>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub manifests: Option<Vec<Descriptor>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<Descriptor>,
    #[serde(default, deserialize_with = "or_empty", skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: Annotations,
}

/// Go writes an empty map as `null`.
fn or_empty<'de, D: Deserializer<'de>>(from: D) -> Result<Annotations, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

/// Why some bytes are not a manifest.
#[derive(Debug, thiserror::Error)]
pub enum ManifestError {
    /// The bytes do not parse as a manifest or an index.
    #[error("the manifest is malformed: {0}")]
    Malformed(String),
    /// The `schemaVersion` is not 2.
    #[error("the manifest has schemaVersion {0}, and only 2 is supported")]
    SchemaVersion(u32),
    /// The `mediaType` is not that of a manifest or an index.
    #[error("{0:?} is not the media type of a manifest or an index")]
    MediaType(String),
}

/// An image manifest or an index.
#[derive(Clone, Debug)]
pub struct Manifest {
    text: String,
    digest: Digest,
    media_type: &'static str,
    document: Document,
}

impl Manifest {
    /// Parses `bytes`. `content_type` is used only if the document has no `mediaType` field.
    pub fn parse(
        bytes: impl Into<Vec<u8>>,
        content_type: Option<&str>,
        algorithm: Algorithm,
    ) -> Result<Self, ManifestError> {
        let malformed = |why: &dyn ToString| ManifestError::Malformed(why.to_string());
        let text = String::from_utf8(bytes.into()).map_err(|error| malformed(&error))?;
        let document: Document = serde_json::from_str(&text).map_err(|error| malformed(&error))?;
        if document.schema_version != 2 {
            return Err(ManifestError::SchemaVersion(document.schema_version));
        }

        let known = |name: &str| MANIFEST_TYPES.into_iter().find(|known| *known == name);
        let by_shape = if document.config.is_some() { MANIFEST } else { INDEX };
        let media_type = match document.media_type.as_deref() {
            None | Some("") => content_type.and_then(known).unwrap_or(by_shape),
            Some(name) => known(name).ok_or_else(|| ManifestError::MediaType(name.to_owned()))?,
        };

        let digest = algorithm.digest(text.as_bytes());
        let manifest = Self { text, digest, media_type, document };
        // Reject a document that could be read as both an index and an image manifest, because one
        // digest would then have two meanings.
        if manifest.is_index() {
            if manifest.config().is_some() || !manifest.layers().is_empty() {
                return Err(malformed(&"an index cannot have `config` or `layers`"));
            }
        } else if manifest.config().is_none() || !manifest.children().is_empty() {
            return Err(malformed(&"an image manifest must have `config` and no `manifests`"));
        }
        Ok(manifest)
    }

    pub(crate) fn from_document(document: &Document) -> Self {
        let bytes = serde_json::to_vec(document).expect("a document has only string keys");
        Self::parse(bytes, None, Algorithm::Sha256).expect("our own documents are well formed")
    }

    /// An OCI index of `manifests`.
    pub fn index(manifests: Vec<Descriptor>) -> Self {
        Self::annotated_index(manifests, Annotations::new())
    }

    /// An OCI index of `manifests`, with labels.
    pub fn annotated_index(manifests: Vec<Descriptor>, annotations: Annotations) -> Self {
        Self::from_document(&Document {
            schema_version: 2,
            media_type: Some(INDEX.to_owned()),
            manifests: Some(manifests),
            annotations,
            ..Document::default()
        })
    }

    /// The exact text.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// A copy of the exact bytes.
    pub fn to_bytes(&self) -> Bytes {
        Bytes::copy_from_slice(self.text.as_bytes())
    }

    /// The digest of the bytes.
    pub fn digest(&self) -> &Digest {
        &self.digest
    }

    /// One of [`MANIFEST_TYPES`].
    pub fn media_type(&self) -> &'static str {
        self.media_type
    }

    /// Whether this is an index, which lists manifests instead of blobs.
    pub fn is_index(&self) -> bool {
        matches!(self.media_type, INDEX | DOCKER_LIST)
    }

    /// The config of an image manifest.
    pub fn config(&self) -> Option<&Descriptor> {
        self.document.config.as_ref()
    }

    /// The layers of an image manifest.
    pub fn layers(&self) -> &[Descriptor] {
        self.document.layers.as_deref().unwrap_or_default()
    }

    /// The config and the layers that a registry must hold.
    pub fn blobs(&self) -> impl Iterator<Item = &Descriptor> {
        self.config().into_iter().chain(self.layers().iter().filter(|layer| !layer.is_foreign()))
    }

    /// The manifests of an index.
    pub fn children(&self) -> &[Descriptor] {
        self.document.manifests.as_deref().unwrap_or_default()
    }

    /// The manifest that this one is attached to. For example, a signature's subject is the
    /// manifest that it signs.
    pub fn subject(&self) -> Option<&Descriptor> {
        self.document.subject.as_ref()
    }

    /// The manifest's labels.
    pub fn annotations(&self) -> &Annotations {
        &self.document.annotations
    }

    /// The `artifactType`, or failing that, the media type of the config.
    pub fn artifact_type(&self) -> Option<&str> {
        let declared = self.document.artifact_type.as_deref().filter(|name| !name.is_empty());
        declared.or_else(|| Some(&self.config()?.media_type))
    }

    /// The descriptor for this manifest, as it appears in an index or a list of referrers.
    pub fn descriptor(&self) -> Descriptor {
        Descriptor {
            artifact_type: self.artifact_type().map(str::to_owned),
            annotations: self.document.annotations.clone(),
            ..Descriptor::new(self.media_type, self.digest.clone(), self.text.len() as u64)
        }
    }
}
