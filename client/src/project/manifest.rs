//! Reading `mcpdepot.toml`. The format is mcpdepot's own, so an unknown key is an error.

use std::collections::BTreeMap;
use std::path::Path;

use mcpdepot_manifests::connector::WrittenPermissions;
use mcpdepot_manifests::text::{Diagnostic, TextFile};
use mcpdepot_manifests::version::Requirement;
use mcpdepot_manifests::{Limits, Namespace, Reference, Registry};
use serde::Deserialize;
use toml::Spanned;

use super::error::Result;
use super::{MANIFEST, Setup};
use crate::audit::Acceptance;
use crate::config::ConfigFileError;
use crate::runtime::{Language, RuntimeSpec};
use crate::trust::{TrustRule, listed_key};

pub(super) const FORMAT: u32 = 1;

#[derive(Default)]
pub(super) struct Manifest {
    pub registry: Option<Registry>,
    pub mirrors: BTreeMap<Registry, Vec<Registry>>,
    pub trust: BTreeMap<Namespace, TrustRule>,
    pub connectors: BTreeMap<String, ConnectorSpec>,
    pub runtimes: BTreeMap<Language, RuntimeSpec>,
    pub accepted_findings: BTreeMap<String, Acceptance>,
}

#[derive(Clone)]
pub(super) struct ConnectorSpec {
    /// Includes the registry, if the manifest names one. If the reference has a tag or a digest,
    /// `version` is `None`.
    pub reference: Reference,
    pub version: Option<Requirement>,
    pub enabled: bool,
    pub setup: Setup,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenManifest {
    #[serde(rename = "format")]
    _format: Option<u32>,
    registry: Option<Registry>,
    /// Applies to every connector that does not have this key itself.
    #[serde(default)]
    require_sandbox: bool,
    #[serde(default)]
    mirrors: BTreeMap<Registry, Vec<Registry>>,
    #[serde(default)]
    trust: BTreeMap<Namespace, Vec<Spanned<String>>>,
    #[serde(default)]
    connectors: BTreeMap<Spanned<String>, WrittenConnector>,
    #[serde(default)]
    runtimes: BTreeMap<Language, Spanned<String>>,
    #[serde(default)]
    accepted_findings: BTreeMap<String, Acceptance>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `ref` and `version`")]
struct WrittenConnector {
    #[serde(rename = "ref")]
    reference: Spanned<String>,
    version: Option<Spanned<String>>,
    enabled: Option<bool>,
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    permissions: Option<WrittenPermissions>,
    require_sandbox: Option<bool>,
}

/// Reads a manifest or a lockfile, or returns `None` if the file does not exist. Fails if the file
/// has merge conflict markers, or a newer format than this release supports.
pub(super) fn read_versioned(path: &Path) -> Result<Option<TextFile>> {
    #[derive(Deserialize)]
    struct FormatVersion {
        format: Option<u32>,
    }
    let Some(file) = TextFile::read(path, Limits::default().document_size())? else {
        return Ok(None);
    };
    if let Some(at) = file
        .text
        .find("\n<<<<<<< ")
        .map(|at| at + 1)
        .or(file.text.starts_with("<<<<<<< ").then_some(0))
    {
        return Err(file
            .diagnostic(at..at, "this is an unfinished merge")
            .suggest("resolve the conflict by keeping one side of it")
            .into());
    }
    match file.toml::<FormatVersion>()?.format {
        Some(format) if format > FORMAT => Err(ConfigFileError::Newer(path.to_owned()).into()),
        _ => Ok(Some(file)),
    }
}

/// Whether every editor accepts `name` as the name of a server.
pub(crate) fn is_valid_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'))
}

impl Manifest {
    pub(super) fn read(folder: &Path) -> Result<Self> {
        let Some(file) = read_versioned(&folder.join(MANIFEST))? else {
            return Ok(Self::default());
        };
        let WrittenManifest {
            registry,
            require_sandbox,
            mirrors,
            trust,
            connectors,
            runtimes,
            accepted_findings,
            ..
        } = file.toml()?;
        let mut manifest = Self { registry, mirrors, accepted_findings, ..Self::default() };
        for (namespace, keys) in trust {
            let keys = keys.iter().map(|key| listed_key(&file, key)).collect::<Result<_, _>>()?;
            manifest.trust.insert(namespace, TrustRule { keys, file: file.path.clone() });
        }
        for (language, version) in runtimes {
            let spec = format!("{}@{}", language.name(), version.get_ref()).parse().map_err(|_| {
                file.diagnostic(version.span(), "this is not the start of a version")
                    .suggest(r#"write "24" or "3.12""#)
            });
            manifest.runtimes.insert(language, spec?);
        }
        for (name, mut written) in connectors {
            written.require_sandbox.get_or_insert(require_sandbox);
            let mut spec = written.check(&name, &file)?;
            spec.reference.registry = spec.reference.registry.or(manifest.registry.clone());
            manifest.connectors.insert(name.into_inner(), spec);
        }
        Ok(manifest)
    }
}

impl WrittenConnector {
    fn check(self, name: &Spanned<String>, file: &TextFile) -> Result<ConnectorSpec, Diagnostic> {
        let Self { reference, version, enabled, args, env, permissions, require_sandbox } = self;
        if !is_valid_name(name.get_ref()) {
            return Err(file
                .diagnostic(name.span(), "some editors do not accept this name")
                .suggest("use letters, digits, `-` and `_`"));
        }
        let parsed: Reference =
            reference.get_ref().parse().map_err(|why| file.diagnostic(reference.span(), why))?;
        let requirement = |text: Spanned<String>| match text.get_ref().parse() {
            Ok(_) if parsed.tag.is_some() || parsed.digest.is_some() => Err(file
                .diagnostic(
                    text.span(),
                    "`ref` has a tag or a digest, so `version` cannot also be set",
                )
                .suggest("remove either `version`, or the tag or digest in `ref`")),
            Ok(requirement) => Ok(requirement),
            Err(why) => Err(file
                .diagnostic(text.span(), why)
                .suggest(r#"write "1.2", "=1.2.3" or ">=1, <3"; a tag goes in `ref`"#)),
        };
        let version = version.map(requirement).transpose()?;
        let setup =
            Setup { args, env, permissions, require_sandbox: require_sandbox == Some(true) }
                .checked()
                .map_err(|why| file.diagnostic(name.span(), why))?;
        Ok(ConnectorSpec { reference: parsed, version, enabled: enabled.unwrap_or(true), setup })
    }
}

impl ConnectorSpec {
    /// Whether the lockfile entry `locked` satisfies this spec.
    pub(super) fn allows(&self, locked: &Reference) -> bool {
        let Reference { registry, repository, tag, digest, .. } = &self.reference;
        let is_same_connector = *repository == locked.repository
            && registry.as_ref().is_none_or(|own| {
                Some(own.canonical()) == locked.registry.as_ref().map(Registry::canonical)
            });
        let version = locked.tag.as_ref().and_then(|tag| tag.version());
        is_same_connector
            && (tag.is_none() || *tag == locked.tag)
            && (digest.is_none() || *digest == locked.digest)
            && self
                .version
                .as_ref()
                .is_none_or(|spec| version.is_some_and(|version| spec.matches(&version)))
    }
}
