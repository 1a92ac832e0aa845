//! From a reference to a verified, unpacked connector in the cache.

mod assemble;
mod diff;
mod error;
mod origin;
mod patch;
mod provenance;
pub(crate) mod standalone;
mod variant;

use std::collections::BTreeMap;
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use mcpdepot_manifests::connector::{Connector, Platform};
use mcpdepot_manifests::graph::Copied;
use mcpdepot_manifests::oci::Manifest;
use mcpdepot_manifests::signature::Claim;
use mcpdepot_manifests::version::Versions;
use mcpdepot_manifests::{Access, Digest, Namespace, Reference, Registry, Selector, Tag, artifact};

pub(crate) use self::assemble::{Assembled, Assembler};
pub(crate) use self::diff::compare_unpacked;
pub(crate) use self::error::PullError;
use self::error::Result;
use self::origin::{PullSource, Resolved};
pub(crate) use self::patch::unified_diff;
pub(crate) use self::provenance::{Provenance, Signer};
use self::variant::Choice;
use crate::cache::{IntegrityCheck, NameRecord};
use crate::config::{Config, Identity};
use crate::oci::Registries;
use crate::trust::{TrustRule, TrustedKey};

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
    pub(crate) identity: Identity,
    /// Its own tree, and that of its dependencies.
    pub(crate) trees: Vec<Digest>,
    pub(crate) copied: Copied,
    pub(crate) locks: Vec<File>,
}

/// How a pull differs from the usual one.
#[derive(Clone, Default)]
pub(crate) struct PullOptions {
    /// The machine that it is for, if not this one. Such a pull is not listed.
    pub platform: Option<Platform>,
    /// Take a tag to be what it was last seen to be, and fetch only what is needed to start.
    pub prefer_cached: bool,
    pub check: IntegrityCheck,
    /// Leave it out of the cache's list, so that `doctor` does not start it.
    pub unlisted: bool,
    /// Do not show the registry's warnings, because the caller asks for them itself.
    pub hide_warnings: bool,
    /// The user's own folder that it was packed from, whose settings for npm and uv count.
    pub own_folder: Option<PathBuf>,
}

/// What `show` tells of a connector.
pub(crate) struct ConnectorInfo {
    pub reference: Reference,
    pub digest: Digest,
    pub manifest: Manifest,
    pub connector: Connector,
    /// The machines that there are variants for; none if one variant serves all.
    pub platforms: Vec<Platform>,
}

/// A good signature.
pub(crate) struct VerifiedSignature {
    pub digest: Digest,
    /// The fingerprint of the key that made it.
    pub key: Digest,
    pub claim: Claim,
}

/// Resolves references, and brings connectors into the cache.
#[derive(Clone)]
pub(crate) struct Puller {
    config: Arc<Config>,
    registries: Registries,
    /// For each registry, the mirrors to try before it: the user's, and then a project's.
    mirrors: BTreeMap<Registry, Vec<Registry>>,
    /// A project's trust rules, which have to be met as well as the user's.
    project_rules: BTreeMap<Namespace, TrustRule>,
}

impl Puller {
    pub(crate) fn new(config: &Arc<Config>, registries: &Registries) -> Self {
        let mirrors = config.settings.mirrors.clone();
        Self {
            config: Arc::clone(config),
            registries: registries.clone(),
            mirrors,
            project_rules: BTreeMap::new(),
        }
    }

    /// A puller that also requires a project's keys, and also tries its mirrors.
    pub(crate) fn with_project(
        &self,
        rules: &BTreeMap<Namespace, TrustRule>,
        mirrors: &BTreeMap<Registry, Vec<Registry>>,
    ) -> Self {
        let mut puller = Self { project_rules: rules.clone(), ..self.clone() };
        for (registry, more) in mirrors {
            puller.mirrors.entry(registry.clone()).or_default().extend(more.clone());
        }
        puller
    }

    pub(crate) async fn pull_with(
        &self,
        reference: &Reference,
        options: &PullOptions,
    ) -> Result<Pulled> {
        self.via_mirrors(reference, |origin| self.pull_from(origin, options)).await
    }

    async fn pull_from(&self, origin: PullSource<'_>, options: &PullOptions) -> Result<Pulled> {
        let choice = options.platform.as_ref().map_or(Choice::ThisMachine, Choice::For);
        let Resolved { digest, indexes, manifest, .. } = origin.resolve(choice, options).await?;
        origin.check_trust(&digest).await?;
        let assembler =
            Assembler { config: &self.config, cache: &origin.cache, source: &origin, options };
        let assembled = assembler.ready_to_start(&manifest).await?;
        for index in &indexes {
            origin.cache.save_manifest(index)?;
        }

        let manifests = indexes.iter().chain([&manifest]).map(Manifest::digest);
        let blobs = manifests.chain(manifest.blobs().map(|blob| &blob.digest));
        let access = Access::of(&assembled.connector);
        let record = NameRecord {
            reference: origin.reference.clone(),
            digest: digest.clone(),
            description: assembled.connector.description.clone(),
            access: Some(access.clone()),
            size: manifest.blobs().map(|blob| blob.size).sum(),
            trees: assembled.trees.iter().chain(&assembled.bare_tree).cloned().collect(),
            blobs: blobs.chain(&assembled.installed).cloned().collect(),
        };
        if options.platform.is_none() && !options.unlisted {
            let old =
                origin.cache.record(&record.reference)?.and_then(|old| origin.cache.access_of(old));
            for widening in old.iter().flat_map(|old| access.beyond(old)) {
                self.config.reporter.warn(&format!("{} {widening}", record.reference));
            }
            origin.cache.with(move |cache| cache.save_record(&record)).await?;
        }
        let identity = Identity::of(&origin.reference);
        Ok(assembled.named(origin.reference.clone(), digest, identity))
    }

    /// Unpacks a connector to look at, without installing or listing it.
    pub(crate) async fn inspect(&self, reference: &Reference) -> Result<Pulled> {
        self.via_mirrors(reference, |origin| async move {
            let resolved =
                origin.resolve(Choice::ThisMachineOrAny, &PullOptions::default()).await?;
            let assembled = origin.unpack(&resolved.manifest).await?;
            let identity = Identity::of(&origin.reference);
            Ok(assembled.named(origin.reference, resolved.digest, identity))
        })
        .await
    }

    /// Reads a connector's config. Only another tool's artifact, which has none, is downloaded.
    pub(crate) async fn show(
        &self,
        reference: &Reference,
        options: &PullOptions,
    ) -> Result<ConnectorInfo> {
        self.via_mirrors(reference, |origin| async move {
            let Resolved { digest, manifest, platforms, .. } =
                origin.resolve(Choice::ThisMachineOrAny, options).await?;
            let connector = match artifact::own_config(&manifest) {
                Some(config) => Connector::from_config(&origin.document(config).await?)?,
                None => origin.unpack(&manifest).await?.connector,
            };
            Ok(ConnectorInfo {
                reference: origin.reference,
                digest,
                manifest,
                connector,
                platforms,
            })
        })
        .await
    }

    /// A connector's identity and config, from the cache if it is there.
    pub(crate) async fn identity_and_config(
        &self,
        reference: &Reference,
    ) -> Result<(Identity, Connector)> {
        let options = PullOptions { prefer_cached: true, ..PullOptions::default() };
        let ConnectorInfo { reference, connector, .. } = self.show(reference, &options).await?;
        Ok((Identity::of(&reference), connector))
    }

    /// What the registry warns of for a version, such as that it is yanked, even if it is cached.
    pub(crate) async fn warnings(&self, reference: &Reference) -> Result<Vec<String>> {
        let version = reference.tag.clone().filter(|tag| tag.version().is_some());
        let selector = &version.map_or_else(|| reference.selector(), Selector::Tag);
        self.via_mirrors(reference, |origin| async move {
            Ok(origin.remote().await?.fetch(selector).await?.1)
        })
        .await
    }

    pub(crate) async fn versions(&self, reference: &Reference) -> Result<Versions> {
        self.via_mirrors(reference, |origin| async move { origin.versions().await }).await
    }

    /// The version that `latest` follows, if `pulled` is that version.
    pub(crate) async fn latest_version(&self, pulled: &Pulled) -> Result<Option<Tag>> {
        let (versions, mut reference) =
            (self.versions(&pulled.reference).await?, pulled.reference.clone());

        reference.tag = Tag::highest_stable(versions.usable()).cloned();
        let is_same_digest = self.digest_of(&reference).await? == pulled.digest;
        Ok(reference.tag.filter(|_| is_same_digest))
    }

    /// What a reference stands for now.
    pub(crate) async fn digest_of(&self, reference: &Reference) -> Result<Digest> {
        self.via_mirrors(reference, |origin| async move {
            Ok(origin.root(&PullOptions::default()).await?.digest().clone())
        })
        .await
    }

    /// Refuses what is not a connector, or not signed as the trust rules ask, without pulling it.
    pub(crate) async fn check_trust(&self, reference: &Reference) -> Result<()> {
        self.via_mirrors(reference, |origin| async move {
            origin
                .check_trust(
                    &origin
                        .resolve(Choice::ThisMachineOrAny, &PullOptions::default())
                        .await?
                        .digest,
                )
                .await
        })
        .await
    }

    /// Finds a signature by one of `keys` that `reference` is what it names.
    pub(crate) async fn verify(
        &self,
        reference: &Reference,
        keys: &[TrustedKey],
    ) -> Result<VerifiedSignature> {
        self.via_mirrors(reference, |origin| async move { origin.verify(keys).await }).await
    }
}
