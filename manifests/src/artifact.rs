//! How a connector is laid out as an OCI artifact.

use crate::connector::{Connector, Platform};
use crate::oci::{self, Annotations, Descriptor, Document, Manifest};

/// The `artifactType` of a connector's manifest.
pub const ARTIFACT_TYPE: &str = "application/vnd.mcpdepot.connector.v1";
/// The media type of the config, which holds the [`Connector`].
pub const CONFIG: &str = "application/vnd.mcpdepot.config.v1+json";
/// The media type of the layer with the connector's own files.
pub const CODE: &str = "application/vnd.mcpdepot.code.v1.mcp";
/// The media type of a layer of installed dependencies. Such a layer contains one of the
/// [`DEPENDENCY_FOLDERS`] and nothing else.
pub const DEPS: &str = "application/vnd.mcpdepot.deps.v1.mcp";
/// The media type of the layer with a copy of the connector's README and icon.
pub const DOCS: &str = "application/vnd.mcpdepot.docs.v1.mcp";
/// The media type of OCI's empty `{}` blob. An artifact with no other layer uses it as a
/// placeholder, because some registries require at least one layer.
pub const EMPTY: &str = "application/vnd.oci.empty.v1+json";
/// The content of OCI's empty blob.
pub const EMPTY_CONTENT: &[u8] = b"{}";

/// The `artifactType` of a referrer that holds a connector as an MCPB bundle. It is also the media
/// type of that referrer's only layer.
pub const MCPB: &str = "application/vnd.mcpdepot.mcpb.v1+zip";

/// The folder for a connector's npm packages.
pub const NODE_MODULES: &str = "node_modules";
/// The folder for a connector's Python packages.
pub const PYDEPS: &str = ".pydeps";
/// The folders that hold third-party packages.
pub const DEPENDENCY_FOLDERS: [&str; 2] = [NODE_MODULES, PYDEPS];

/// What the name of a runtime's repository starts with. A runtime has the same form as a connector.
pub const RUNTIMES: &str = "library/runtime/";

/// The annotation that holds a variant's full [`Platform`]. OCI's `platform` field has no place for
/// a libc or an ABI.
pub const PLATFORM: &str = "vnd.mcpdepot.platform";
const VERSION: &str = "org.opencontainers.image.version";

/// The layers whose media type matches `application/vnd.*.mcp`. These must pass the archive rules.
pub fn archives(manifest: &Manifest) -> impl Iterator<Item = &Descriptor> {
    manifest.layers().iter().filter(|layer| {
        let name = layer.media_type.to_ascii_lowercase();
        name.starts_with("application/vnd.") && name.ends_with(".mcp")
    })
}

/// The archive layers that hold the connector's own files, as opposed to its docs or dependencies.
pub fn code_layers(manifest: &Manifest) -> impl Iterator<Item = &Descriptor> {
    archives(manifest).filter(|layer| ![DOCS, DEPS].contains(&layer.media_type.as_str()))
}

/// The archive layers that hold the connector's dependencies.
pub fn deps_layers(manifest: &Manifest) -> impl Iterator<Item = &Descriptor> {
    archives(manifest).filter(|layer| layer.media_type == DEPS)
}

/// The platform that a variant is built for, or `None` if it runs on any platform.
pub fn platform(variant: &Descriptor) -> Option<Platform> {
    let annotated = variant.annotations.get(PLATFORM).and_then(|text| text.parse().ok());
    annotated
        .or_else(|| variant.platform.as_ref().map(|oci| Platform::new(&oci.os, &oci.architecture)))
}

/// The version declared in a variant's own files, read from its annotations.
pub fn version(variant: &Descriptor) -> Option<semver::Version> {
    variant.annotations.get(VERSION)?.parse().ok()
}

/// Builds an index of `variants`. They are sorted by platform, so the order in which they are
/// passed does not affect the digest.
pub fn index(mut variants: Vec<Descriptor>) -> Manifest {
    for variant in &mut variants {
        variant.platform = platform(variant)
            .map(|Platform { os, architecture, .. }| oci::Platform { os, architecture });
        variant.annotations.retain(|key, _| [PLATFORM, VERSION].contains(&key.as_str()));
    }
    variants.sort_by_key(platform);
    Manifest::index(variants)
}

/// The manifest's config, if it has mcpdepot's config media type.
pub fn own_config(manifest: &Manifest) -> Option<&Descriptor> {
    manifest.config().filter(|config| config.media_type == CONFIG)
}

/// Whether an image manifest holds a connector, published either by mcpdepot or by another tool.
pub fn is_connector(manifest: &Manifest) -> bool {
    own_config(manifest).is_some() || code_layers(manifest).next().is_some()
}

/// Whether an image manifest holds a connector as an MCPB bundle.
pub fn is_bundle(manifest: &Manifest) -> bool {
    manifest.artifact_type() == Some(MCPB)
}

/// Whether `repository` holds a runtime, such as Node.
pub fn is_runtime(repository: &crate::Repository) -> bool {
    repository.as_str().starts_with(RUNTIMES)
}

/// Builds the manifest for `connector`. `config` is the descriptor of the serialized connector.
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

/// The descriptor of OCI's empty blob, whose content is [`EMPTY_CONTENT`].
pub fn empty_blob() -> Descriptor {
    Descriptor::new(EMPTY, crate::Digest::of(EMPTY_CONTENT), EMPTY_CONTENT.len() as u64)
}

/// A manifest that attaches `layer` to `subject`. Its config is OCI's empty `{}`.
pub fn referrer(layer: Descriptor, subject: &Manifest, annotations: Annotations) -> Manifest {
    let size = subject.as_str().len() as u64;
    Manifest::from_document(&Document {
        schema_version: 2,
        media_type: Some(oci::MANIFEST.to_owned()),
        artifact_type: Some(layer.media_type.clone()),
        config: Some(empty_blob()),
        layers: Some(vec![layer]),
        subject: Some(Descriptor::new(subject.media_type(), subject.digest().clone(), size)),
        annotations,
        ..Document::default()
    })
}

/// Whether a path within a connector leads into an installed dependency.
pub fn is_in_dependencies(path: &str) -> bool {
    path.split('/').any(|part| DEPENDENCY_FOLDERS.contains(&part))
}
