//! Resolves a reference, and downloads, verifies and unpacks its connector into the cache.

mod assemble;
mod check;
mod diff;
mod error;
mod origin;
mod packages;
mod patch;
mod provenance;
mod runtimes;
pub(crate) mod standalone;
mod status;
mod variant;

use std::collections::BTreeMap;
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use mcpdepot_manifests::api::Contents;
use mcpdepot_manifests::connector::{Connector, Platform};
use mcpdepot_manifests::graph::Copied;
use mcpdepot_manifests::oci::Manifest;
use mcpdepot_manifests::signature::Claim;
use mcpdepot_manifests::version::Versions;
use mcpdepot_manifests::{Access, Digest, Namespace, Reference, Registry, Selector, Tag, artifact};
use tokio::time::Instant;

pub(crate) use self::assemble::{Assembled, Assembler};
use self::check::Check;
pub(crate) use self::diff::compare_unpacked;
pub(crate) use self::error::PullError;
use self::error::Result;
use self::origin::{PullSource, Resolved};
pub(crate) use self::packages::{PackageList, PackageSource};
pub(crate) use self::patch::unified_diff;
pub(crate) use self::provenance::{Provenance, Signer};
pub(crate) use self::runtimes::ChosenRuntime;
use self::status::START_TIMEOUT;
use self::variant::Choice;
use crate::cache::{IntegrityCheck, NameRecord};
use crate::config::{Config, Identity};
use crate::oci::Registries;
use crate::trust::{TrustRule, TrustedKey};

/// A connector in the cache. Its files are not pruned until this value is dropped.
#[derive(Debug)]
#[non_exhaustive]
pub struct Pulled {
    /// The reference that was pulled, with its registry filled in.
    pub reference: Reference,
    /// The digest that the reference resolved to.
    pub digest: Digest,
    /// The folder that contains the connector's files. Do not change them.
    pub path: PathBuf,
    /// The connector's description, including how to start it.
    pub connector: Connector,
    pub(crate) identity: Identity,
    /// The cache keys of the connector's own tree and of its dependencies' tree.
    pub(crate) trees: Vec<Digest>,
    pub(crate) copied: Copied,
    pub(crate) locks: Vec<File>,
    /// This is set only if the connector was pulled in order to start it.
    pub(crate) runtime: Option<ChosenRuntime>,
}

/// Options for one pull.
#[derive(Clone, Default)]
pub(crate) struct PullOptions {
    /// The platform to pull for. `None` means this machine. If this is set, the connector is not
    /// added to the cache's list.
    pub platform: Option<Platform>,
    /// Use the digest that a tag had when it was last pulled, without asking the registry, and
    /// download only what is needed to start the connector.
    pub prefer_cached: bool,
    /// The connector is about to start. If it is cached, its revocations are refreshed only if they
    /// are due, and that must not take long.
    pub is_start: bool,
    pub check: IntegrityCheck,
    /// Do not add the connector to the cache's list, so that `doctor` does not start it.
    pub unlisted: bool,
    /// Do not show the registry's warnings, because the caller fetches them separately.
    pub hide_warnings: bool,
    /// The user's local folder that the connector was packed from, if any. The npm and uv settings
    /// in that folder apply when dependencies are installed.
    pub own_folder: Option<PathBuf>,
    /// Also choose the connector's runtime, and pull that if need be.
    pub with_runtime: bool,
    /// The trust rules to check besides those of the reference's own namespace.
    pub signed_by: Vec<TrustRule>,
}

/// The information that `show` prints about a connector.
pub(crate) struct ConnectorInfo {
    pub reference: Reference,
    pub digest: Digest,
    pub manifest: Manifest,
    pub connector: Connector,
    /// The platforms that have a variant. Empty if one variant works on every platform.
    pub platforms: Vec<Platform>,
    /// The desktop platforms on which no variant runs.
    pub lacks: Vec<Platform>,
    pub has_other_variants: bool,
}

/// A signature that was verified with a trusted key.
pub(crate) struct VerifiedSignature {
    pub digest: Digest,
    /// The fingerprint of the signing key.
    pub key: Digest,
    pub claim: Claim,
}

/// Resolves references, and downloads connectors into the cache.
#[derive(Clone)]
pub(crate) struct Puller {
    config: Arc<Config>,
    registries: Registries,
    /// For each registry, the mirrors to try before it. The user's mirrors come first, then the
    /// project's.
    mirrors: BTreeMap<Registry, Vec<Registry>>,
    /// The project's trust rules. A connector must satisfy both these and the user's rules.
    project_rules: BTreeMap<Namespace, TrustRule>,
    /// The runtimes to use, whatever is installed.
    runtime_pins: Vec<Reference>,
}

impl Puller {
    pub(crate) fn new(config: &Arc<Config>, registries: &Registries) -> Self {
        let mirrors = config.settings.mirrors.clone();
        Self {
            config: Arc::clone(config),
            registries: registries.clone(),
            mirrors,
            project_rules: BTreeMap::new(),
            runtime_pins: Vec::new(),
        }
    }

    /// Returns a puller that also enforces a project's trust rules and tries the project's mirrors.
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
        let (puller, start_deadline) = (self.reusing(), Instant::now() + START_TIMEOUT);
        let mut pulled = puller.pull_one(reference, options, start_deadline).await?;
        if options.with_runtime {
            puller.add_runtime(&mut pulled, options, start_deadline).await?;
        }
        Ok(pulled)
    }

    /// Returns a puller for one operation, which connects to each registry only once.
    pub(crate) fn reusing(&self) -> Self {
        Self { registries: self.registries.reusing(), ..self.clone() }
    }

    pub(crate) fn registries(&self) -> &Registries {
        &self.registries
    }

    async fn pull_one(
        &self,
        reference: &Reference,
        options: &PullOptions,
        start_deadline: Instant,
    ) -> Result<Pulled> {
        let check = self.prepare_check(reference, options, start_deadline).await?;
        self.via_mirrors(reference, |origin| self.pull_from(origin, &check, options)).await
    }

    async fn pull_from(
        &self,
        origin: PullSource<'_>,
        check: &Check,
        options: &PullOptions,
    ) -> Result<Pulled> {
        let choice = options.platform.as_ref().map_or(Choice::ThisMachine, Choice::For);
        let resolved = origin.resolve(choice, options).await?;
        origin.check(check, &resolved, &options.signed_by).await?;
        let Resolved { digest, indexes, manifest, .. } = resolved;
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

    /// Unpacks a connector for inspection. Does not install its dependencies, or add it to the
    /// cache's list.
    pub(crate) async fn inspect(&self, reference: &Reference) -> Result<Pulled> {
        Ok(self.inspect_variant(reference, None).await?.0)
    }

    /// Like [`Self::inspect`], for `platform` if there is one. Also returns whether the connector has
    /// other variants.
    pub(crate) async fn inspect_variant(
        &self,
        reference: &Reference,
        platform: Option<&Platform>,
    ) -> Result<(Pulled, bool)> {
        self.via_mirrors(reference, |origin| async move {
            let resolved =
                origin.resolve(Choice::to_inspect(platform), &PullOptions::default()).await?;
            let assembled = origin.unpack(&resolved.manifest).await?;
            let identity = Identity::of(&origin.reference);
            let pulled = assembled.named(origin.reference, resolved.digest, identity);
            Ok((pulled, resolved.has_other_variants))
        })
        .await
    }

    /// Reads a connector's config without downloading its layers. An artifact made by another tool
    /// has no mcpdepot config, so its layers are downloaded and the description is read from them.
    pub(crate) async fn show(
        &self,
        reference: &Reference,
        options: &PullOptions,
    ) -> Result<ConnectorInfo> {
        self.via_mirrors(reference, |origin| async move {
            let Resolved { digest, manifest, platforms, lacks, has_other_variants, .. } =
                origin.resolve(Choice::to_inspect(options.platform.as_ref()), options).await?;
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
                lacks,
                has_other_variants,
            })
        })
        .await
    }

    /// Returns a connector's identity and config, from the cache if possible.
    pub(crate) async fn identity_and_config(
        &self,
        reference: &Reference,
    ) -> Result<(Identity, Connector)> {
        let options = PullOptions { prefer_cached: true, ..PullOptions::default() };
        let ConnectorInfo { reference, connector, .. } = self.show(reference, &options).await?;
        Ok((Identity::of(&reference), connector))
    }

    /// Returns the registry's warnings about a version, such as that it is yanked. Asks the
    /// registry even if the version is cached.
    pub(crate) async fn warnings(&self, reference: &Reference) -> Result<Vec<String>> {
        let version = reference.tag.clone().filter(|tag| tag.version().is_some());
        let selector = &version.map_or_else(|| reference.selector(), Selector::Tag);
        self.via_mirrors(reference, |origin| async move {
            Ok(origin.remote().await?.fetch(selector).await?.1)
        })
        .await
    }

    /// Returns the reason if the version that `reference` names is yanked. If it names no version,
    /// every version of `digest` must be yanked.
    pub(crate) async fn yank_reason<'a>(
        &'a self,
        reference: &Reference,
        digest: &Digest,
    ) -> Result<Option<String>> {
        let fetch = |origin: PullSource<'a>| async move {
            Ok(origin.remote().await?.known_contents().await?)
        };
        let Contents { tags, yanked, .. } = self.via_mirrors(reference, fetch).await?;
        let named = reference.tag.as_ref().filter(|tag| tag.version().is_some());
        let versions = tags.iter().filter(|(tag, own)| *own == digest && tag.version().is_some());
        let versions =
            named.map_or_else(|| versions.map(|(tag, _)| tag).collect(), |tag| vec![tag]);
        let reasons: Option<Vec<&String>> =
            versions.into_iter().map(|tag| yanked.get(tag)).collect();
        Ok(reasons.and_then(|reasons| reasons.first().copied().cloned()))
    }

    pub(crate) async fn versions(&self, reference: &Reference) -> Result<Versions> {
        let puller = self.reusing();
        let status = &puller.status(reference).await?.status;
        puller.via_mirrors(reference, |origin| async move { origin.versions(status).await }).await
    }

    /// Returns the highest stable version that is not yanked, which is the one that `latest`
    /// follows. Returns `None` if `pulled` is not that version.
    pub(crate) async fn latest_version(&self, pulled: &Pulled) -> Result<Option<Tag>> {
        let (versions, mut reference) =
            (self.versions(&pulled.reference).await?, pulled.reference.clone());

        reference.tag = Tag::highest_stable(versions.usable()).cloned();
        let is_same_digest = self.digest_of(&reference).await? == pulled.digest;
        Ok(reference.tag.filter(|_| is_same_digest))
    }

    /// Returns the digest that a reference currently resolves to.
    pub(crate) async fn digest_of(&self, reference: &Reference) -> Result<Digest> {
        self.via_mirrors(reference, |origin| async move {
            Ok(origin.root(&PullOptions::default()).await?.digest().clone())
        })
        .await
    }

    /// Checks, without pulling it, that `reference` names a connector that may be pulled.
    pub(crate) async fn check(&self, reference: &Reference) -> Result<()> {
        let (puller, options) = (self.reusing(), &PullOptions::default());
        let check = &puller.prepare_check(reference, options, Instant::now()).await?;
        puller
            .via_mirrors(reference, |origin| async move {
                origin
                    .check(check, &origin.resolve(Choice::ThisMachineOrAny, options).await?, &[])
                    .await
            })
            .await
    }

    /// Finds a signature by one of `keys` that covers the digest that `reference` resolves to, and
    /// whose claim matches the reference.
    pub(crate) async fn verify(
        &self,
        reference: &Reference,
        keys: &[TrustedKey],
    ) -> Result<VerifiedSignature> {
        self.via_mirrors(reference, |origin| async move { origin.verify(keys).await }).await
    }
}
