//! Publishing: a folder or a package is packed into a [`Package`], which is then copied to a
//! registry.

mod blobs;
mod bundle;
mod concerns;
mod delete;
mod discover;
mod draft;
mod error;
mod foreign;
mod ignore_files;
mod init;
mod install_files;
mod join;
mod label;
mod modes;
mod options;
mod package;
mod private_keys;
mod probe;
mod recipes;
mod revoke;
mod runtime;
mod select;
mod sign;
mod source;
mod stale_build;
mod yank;

use std::sync::Arc;

use mcpdepot_manifests::graph::{Copied, Copier};
use mcpdepot_manifests::oci::{Annotations, Descriptor, Manifest};
use mcpdepot_manifests::signature::Claim;
use mcpdepot_manifests::signature::PrivateKey;
use mcpdepot_manifests::{Digest, Hasher, Reference, Tag, artifact};

use self::blobs::Packed;
pub(crate) use self::delete::Deleted;
pub(crate) use self::discover::Advice;
pub(crate) use self::error::PublishError;
use self::error::Result;
pub(crate) use self::init::init;
pub use self::options::PackOptions;
pub(crate) use self::options::{Input, Target, Targets};
pub use self::package::Package;
pub(crate) use self::package::Variant;
pub(crate) use self::recipes::{RECIPES, Recipe};
pub(crate) use self::revoke::RevokeAction;
pub(crate) use self::runtime::RuntimeSource;
pub(crate) use self::source::describe_path;
use crate::cache::Cache;
use crate::config::{Config, Identity, Reporter};
use crate::oci::{OciError, Registries, RemoteRepository, RepositoryAccess};
use crate::pull::{Assembler, PullOptions};
use crate::run::Launcher;

/// A connector that a registry has accepted.
#[derive(Debug)]
#[non_exhaustive]
pub struct Published {
    /// The reference that it was published under, including the registry and the tag.
    pub reference: Reference,
    /// The digest of its manifest.
    pub digest: Digest,
    pub(crate) copied: Copied,
    /// Whether this push created the namespace. A namespace that a push creates is public.
    pub(crate) made_namespace: bool,
}

/// What one publish sends.
#[derive(Default)]
pub(crate) struct Push<'a> {
    pub package: Option<&'a Package>,
    /// The digests of variants that are already in the repository. They are joined with the package
    /// under one tag.
    pub join: &'a [Digest],
    /// Push without a tag, so that only the digest refers to the result.
    pub no_tag: bool,
    /// Compute the reference and the digest, but upload nothing.
    pub dry_run: bool,
    pub sign_with: Option<&'a PrivateKey>,
    /// Attach each variant as an MCPB bundle.
    pub with_bundles: bool,
}

/// Packs connectors, and pushes them to registries.
#[derive(Clone)]
pub(crate) struct Publisher {
    config: Arc<Config>,
    registries: Registries,
    launcher: Launcher,
}

impl Publisher {
    pub(crate) fn new(config: &Arc<Config>, registries: &Registries, launcher: &Launcher) -> Self {
        Self {
            config: Arc::clone(config),
            registries: registries.clone(),
            launcher: launcher.clone(),
        }
    }

    /// Returns a publisher that reports no progress and no warnings.
    fn silenced(&self) -> Self {
        let config =
            Arc::new(Config { reporter: Reporter::default(), ..Config::clone(&self.config) });
        Self::new(&config, &self.registries, &Launcher::new(&config))
    }

    /// Returns a publisher that acts as this CI job, if that is the only way in which it can push to
    /// `reference`. Call this once, and just before the push: an ID token can be exchanged only
    /// once, and the result is short-lived.
    pub(crate) async fn as_job(&self, reference: &Reference) -> Result<Option<Self>> {
        let registry = self.config.registry(reference.registry.as_ref());
        let registries =
            self.registries.as_job(&registry, reference.repository.namespace()).await?;
        Ok(registries.map(|registries| Self { registries, ..self.clone() }))
    }

    pub(crate) async fn push(&self, push: Push<'_>, reference: &Reference) -> Result<Published> {
        let file = push.package.and_then(|package| package.variants[0].findings.newly_followed);
        self.try_push(push, reference).await.map_err(|error| match error {
            PublishError::VersionTaken { cause, .. } => PublishError::VersionTaken { cause, file },
            PublishError::Oci(OciError::Registry(refusal))
                if refusal.is_conflict() && !refusal.is_namespace_deleted() =>
            {
                PublishError::VersionTaken { cause: refusal.to_string(), file }
            }
            error => error,
        })
    }

    async fn try_push(&self, push: Push<'_>, reference: &Reference) -> Result<Published> {
        let connect = || self.registries.open_repository(reference, RepositoryAccess::Push);
        let own = push.package.map(|package| &package.manifest);
        let root = match (own, push.join) {
            (Some(manifest), []) => manifest.clone(),
            (_, digests) => {
                let mut variants = join::pushed(&connect().await?, digests).await?;
                variants.extend(own.map(join::variants_of).transpose()?.into_iter().flatten());
                join::index(variants)?
            }
        };
        let reference = self.destination(&root, reference, push.no_tag)?;
        let (digest, copied) = (root.digest().clone(), Copied::default());
        let mut published = Published { reference, digest, copied, made_namespace: false };
        if push.dry_run {
            return Ok(published);
        }

        let bundles = match push.package.filter(|_| push.with_bundles) {
            Some(package) => self.bundles(package, &published.reference).await?,
            None => Vec::new(),
        };
        let (remote, tag) = (connect().await?, published.reference.tag.as_ref());
        let (connection, namespace) =
            (&remote.connection, published.reference.repository.namespace());
        published.made_namespace =
            connection.is_ours() && connection.find_namespace(&namespace).await?.is_none();
        let tag = foreign::tag_to_set(&remote, tag, &root).await?;
        // If there is anything to join or attach, set the tag last, so that nobody can pull the tag
        // before its signature exists.
        let tag_during_copy =
            push.join.is_empty() && push.sign_with.is_none() && bundles.is_empty();
        if let Some(Package { manifest, packed, .. }) = push.package {
            let progress =
                &|blob: &Descriptor, position| self.config.reporter.transfer(blob, position);
            let copier = Copier::<OciError> {
                source: packed,
                target: &remote,
                limits: &self.config.settings.limits,
                progress,
            };
            published.copied = copier.copy(manifest, tag.filter(|_| tag_during_copy)).await?;
        }
        if push.sign_with.is_some() || !bundles.is_empty() {
            remote.put_manifest(&root, None).await?;
        }
        for (packed, layer, labels) in bundles {
            self.attach(&remote, packed, &artifact::referrer(layer, &root, labels)).await?;
        }
        if let Some(key) = push.sign_with {
            self.attach_signature(
                &remote,
                &root,
                key,
                &Claim::of(&published.reference.repository, published.reference.tag.as_ref()),
            )
            .await?;
        }
        if !tag_during_copy {
            remote.put_manifest(&root, tag).await?;
        }
        if let Some(tag) = &published.reference.tag {
            foreign::move_latest(&remote, tag, &root, &self.config.reporter).await?;
        }
        Ok(published)
    }

    /// Builds an MCPB bundle for each variant, with an annotation that names its platform.
    async fn bundles(
        &self,
        package: &Package,
        reference: &Reference,
    ) -> Result<Vec<(Packed, Descriptor, Annotations)>> {
        let mut bundles = Vec::new();
        for variant in &package.variants {
            let (cache, platform) =
                (Cache::open(&self.config).await?, variant.connector.platform.clone());
            let labels = platform
                .iter()
                .map(|platform| (artifact::PLATFORM.to_owned(), platform.to_string()))
                .collect();
            let assembler = Assembler {
                config: &self.config,
                cache: &cache,
                source: &package.packed,
                options: &PullOptions { platform, ..PullOptions::default() },
            };
            let unpacked = assembler.ready_to_start(&variant.manifest).await?;
            let pulled = unpacked.named(
                reference.clone(),
                package.digest().clone(),
                Identity::of(reference),
            );
            let file = self.bundle(&pulled, cache.tmp()?).await?;
            let ((digest, size), mut packed) =
                (Hasher::copy(file.reopen()?, std::io::sink())?, Packed::new(cache));
            let layer = packed.add_file(artifact::MCPB, (digest, size, file.into_temp_path()));
            bundles.push((packed, layer, labels));
        }
        Ok(bundles)
    }

    /// Pushes a referrer, whose layer is in `packed`.
    pub(crate) async fn attach(
        &self,
        remote: &RemoteRepository,
        mut packed: Packed,
        referrer: &Manifest,
    ) -> Result<()> {
        packed.add_bytes(artifact::EMPTY, artifact::EMPTY_CONTENT)?;
        let progress = &|blob: &Descriptor, position| self.config.reporter.transfer(blob, position);
        let limits = &self.config.settings.limits;
        Copier::<OciError> { source: &packed, target: remote, limits, progress }
            .copy(referrer, None)
            .await?;
        Ok(())
    }

    /// Returns the full reference that `root` is published under.
    fn destination(
        &self,
        root: &Manifest,
        reference: &Reference,
        no_tag: bool,
    ) -> Result<Reference> {
        let mut reference = self.config.qualify(reference);
        if reference.digest.is_some() {
            return Err(PublishError::PublishToDigest);
        } else if no_tag {
            (reference.tag, reference.digest) = (None, Some(root.digest().clone()));
            return Ok(reference);
        }
        let version = join::variants_of(root)?.first().and_then(artifact::version);
        let own = version.as_ref().and_then(|version| Tag::from_typed(&version.to_string()).ok());
        let tag = reference.tag.take().or(own).ok_or(PublishError::NoVersion)?;
        if let Some((own, tagged)) =
            version.zip(tag.version()).filter(|(own, tagged)| own != tagged)
        {
            self.config
                .reporter
                .warn(&format!("publishing as {tagged}, though the connector's files say {own}"));
        }
        reference.tag = Some(tag);
        Ok(reference)
    }

    /// Makes sure that the namespace of `reference` is private, and returns whether this call
    /// created it. A public namespace is refused and not changed, because others may depend on what
    /// is in it.
    pub(crate) async fn ensure_private(&self, reference: &Reference) -> Result<bool> {
        let connection =
            self.registries.connect(&self.config.registry(reference.registry.as_ref())).await?;
        Ok(connection.ensure_private(&reference.repository.namespace()).await?)
    }
}
