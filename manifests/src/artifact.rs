//! How a connector is laid out as an OCI artifact.

use crate::connector::Connector;
use crate::oci::{self, Annotations, Descriptor, Document, Manifest};

/// The `artifactType` of a connector's manifest.
pub const ARTIFACT_TYPE: &str = "application/vnd.mcpdepot.connector.v1";
/// The config, which holds the [`Connector`].
pub const CONFIG: &str = "application/vnd.mcpdepot.config.v1+json";
/// The connector's own files.
pub const CODE: &str = "application/vnd.mcpdepot.code.v1.mcp";
/// A copy of its README and icon.
pub const DOCS: &str = "application/vnd.mcpdepot.docs.v1.mcp";
/// OCI's `{}`, which stands in where there is no other layer, since some registries need one.
pub const EMPTY: &str = "application/vnd.oci.empty.v1+json";

/// The layers that are `application/vnd.*.mcp`, and so must pass the archive rules.
pub fn archives(manifest: &Manifest) -> impl Iterator<Item = &Descriptor> {
    manifest.layers().iter().filter(|layer| {
        let name = layer.media_type.to_ascii_lowercase();
        name.starts_with("application/vnd.") && name.ends_with(".mcp")
    })
}

/// The archives that together make up the connector's folder.
pub fn runnable_layers(manifest: &Manifest) -> impl Iterator<Item = &Descriptor> {
    archives(manifest).filter(|layer| layer.media_type != DOCS)
}

/// Whether an image manifest holds a connector, ours or another tool's.
pub fn is_connector(manifest: &Manifest) -> bool {
    manifest.config().is_some_and(|config| config.media_type == CONFIG)
        || runnable_layers(manifest).next().is_some()
}

/// The manifest of `connector`, whose serialized form `config` describes.
pub fn manifest(connector: &Connector, config: Descriptor, layers: Vec<Descriptor>) -> Manifest {
    let labels = [
        ("title", connector.name.clone()),
        ("description", connector.description.clone()),
        ("version", connector.version.as_ref().map(ToString::to_string)),
        ("licenses", connector.license.clone()),
        ("url", connector.homepage.clone()),
    ];
    let annotations: Annotations = labels
        .into_iter()
        .filter_map(|(key, value)| Some((format!("org.opencontainers.image.{key}"), value?)))
        .collect();
    Manifest::from_document(&Document {
        schema_version: 2,
        media_type: Some(oci::MANIFEST.to_owned()),
        artifact_type: Some(ARTIFACT_TYPE.to_owned()),
        config: Some(config),
        layers: Some(layers),
        annotations,
        ..Document::default()
    })
}
