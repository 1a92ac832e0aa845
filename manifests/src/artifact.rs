//! How a connector is laid out as an OCI artifact.

use crate::connector::{Connector, Platform};
use crate::oci::{self, Annotations, Descriptor, Document, Manifest};

/// The `artifactType` of a connector's manifest.
pub const ARTIFACT_TYPE: &str = "application/vnd.mcpdepot.connector.v1";
/// The config, which holds the [`Connector`].
pub const CONFIG: &str = "application/vnd.mcpdepot.config.v1+json";
/// The connector's own files.
pub const CODE: &str = "application/vnd.mcpdepot.code.v1.mcp";
/// Its installed dependencies: one of the [`DEPENDENCY_FOLDERS`], and nothing else.
pub const DEPS: &str = "application/vnd.mcpdepot.deps.v1.mcp";
/// A copy of its README and icon.
pub const DOCS: &str = "application/vnd.mcpdepot.docs.v1.mcp";
/// OCI's `{}`, which stands in where there is no other layer, since some registries need one.
pub const EMPTY: &str = "application/vnd.oci.empty.v1+json";

/// The `artifactType` of a referrer that holds a connector as an MCPB bundle, and of its one layer.
pub const MCPB: &str = "application/vnd.mcpdepot.mcpb.v1+zip";

/// Where a connector finds its npm packages.
pub const NODE_MODULES: &str = "node_modules";
/// Where it finds its Python packages.
pub const PYDEPS: &str = ".pydeps";
/// The folders that hold other people's packages.
pub const DEPENDENCY_FOLDERS: [&str; 2] = [NODE_MODULES, PYDEPS];

/// The annotation with a variant's whole [`Platform`], since OCI's own has no libc or ABI.
pub const PLATFORM: &str = "vnd.mcpdepot.platform";
const VERSION: &str = "org.opencontainers.image.version";

/// The layers that are `application/vnd.*.mcp`, and so must pass the archive rules.
pub fn archives(manifest: &Manifest) -> impl Iterator<Item = &Descriptor> {
    manifest.layers().iter().filter(|layer| {
        let name = layer.media_type.to_ascii_lowercase();
        name.starts_with("application/vnd.") && name.ends_with(".mcp")
    })
}

/// The archives that together are the connector's own files.
pub fn code_layers(manifest: &Manifest) -> impl Iterator<Item = &Descriptor> {
    archives(manifest).filter(|layer| ![DOCS, DEPS].contains(&layer.media_type.as_str()))
}

/// The archives of its dependencies.
pub fn deps_layers(manifest: &Manifest) -> impl Iterator<Item = &Descriptor> {
    archives(manifest).filter(|layer| layer.media_type == DEPS)
}

/// The machines that a variant is for; `None` if it is for any.
pub fn platform(variant: &Descriptor) -> Option<Platform> {
    let annotated = variant.annotations.get(PLATFORM).and_then(|text| text.parse().ok());
    annotated
        .or_else(|| variant.platform.as_ref().map(|oci| Platform::new(&oci.os, &oci.architecture)))
}

/// The version that a variant's own files give.
pub fn version(variant: &Descriptor) -> Option<semver::Version> {
    variant.annotations.get(VERSION)?.parse().ok()
}

/// An index of `variants`, which is the same in whatever order they come.
pub fn index(mut variants: Vec<Descriptor>) -> Manifest {
    for variant in &mut variants {
        variant.platform = platform(variant)
            .map(|Platform { os, architecture, .. }| oci::Platform { os, architecture });
        variant.annotations.retain(|key, _| [PLATFORM, VERSION].contains(&key.as_str()));
    }
    variants.sort_by_key(platform);
    Manifest::index(variants)
}

/// The config, if it is one of ours.
pub fn own_config(manifest: &Manifest) -> Option<&Descriptor> {
    manifest.config().filter(|config| config.media_type == CONFIG)
}

/// Whether an image manifest holds a connector, ours or another tool's.
pub fn is_connector(manifest: &Manifest) -> bool {
    own_config(manifest).is_some() || code_layers(manifest).next().is_some()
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
        .chain(connector.platform.as_ref().map(|platform| (PLATFORM.into(), platform.to_string())))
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

/// A manifest that attaches `layer` to `subject`. Its config is OCI's empty `{}`.
pub fn referrer(layer: Descriptor, subject: &Manifest, annotations: Annotations) -> Manifest {
    let size = subject.as_str().len() as u64;
    Manifest::from_document(&Document {
        schema_version: 2,
        media_type: Some(oci::MANIFEST.to_owned()),
        artifact_type: Some(layer.media_type.clone()),
        config: Some(Descriptor::new(EMPTY, crate::Digest::of(b"{}"), 2)),
        layers: Some(vec![layer]),
        subject: Some(Descriptor::new(subject.media_type(), subject.digest().clone(), size)),
        annotations,
        ..Document::default()
    })
}
