//! Reads a reference's content from the cache if it is there, and otherwise from the registry. The
//! registry is not contacted until it is needed.

use async_trait::async_trait;
use futures_util::TryStreamExt;
use mcpdepot_manifests::connector::Platform;
use mcpdepot_manifests::graph::{self, Chunks, Source, TooLarge};
use mcpdepot_manifests::oci::{Descriptor, Manifest};
use mcpdepot_manifests::signature::{Claim, Signatures};
use mcpdepot_manifests::status::Status;
use mcpdepot_manifests::verify::Verifier;
use mcpdepot_manifests::version::{REVOKED, Versions};
use mcpdepot_manifests::{Digest, Reference, Registry, Selector, artifact};
use tokio::sync::OnceCell;

use super::error::{PullError, Result};
use super::variant::Choice;
use super::{Assembled, Assembler, PullOptions, Puller, VerifiedSignature};
use crate::cache::{Cache, NameRecord};
use crate::config::{Explain, Identity};
use crate::oci::{FromRegistry, RemoteRepository, RepositoryAccess};
use crate::trust::{
    Policy, TrustRule, TrustStore, TrustedKey, fetch_signatures, find_valid_signature,
};

pub(super) struct PullSource<'a> {
    pub puller: &'a Puller,
    pub cache: Cache,
    pub reference: Reference,
    /// The repository and version that a signature must claim.
    claim: Claim,
    /// The registry to contact: the reference's own registry, or a mirror of it.
    via: Registry,
    remote: OnceCell<RemoteRepository>,
}

/// The chain of manifests from the one that a reference names down to the chosen variant.
pub(super) struct Resolved {
    pub digest: Digest,
    pub indexes: Vec<Manifest>,
    pub manifest: Manifest,
    /// The platforms of all the available variants.
    pub platforms: Vec<Platform>,
    /// The desktop platforms on which no variant runs.
    pub lacks: Vec<Platform>,
    pub has_other_variants: bool,
}

impl Puller {
    /// Runs `work` against each mirror of the reference's registry, and last against the registry
    /// itself, until it succeeds. A mirror is skipped if its content is missing, corrupt or not
    /// correctly signed. An error that no mirror can help with is returned at once.
    pub(super) async fn via_mirrors<'a, T, F>(
        &'a self,
        reference: &Reference,
        work: impl Fn(PullSource<'a>) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let own = self.own_source(reference).await?;
        for mirror in self.allowed_mirrors(&own.reference, &Policy::load()?) {
            let (cache, reference, claim) =
                (own.cache.clone(), own.reference.clone(), own.claim.clone());
            let origin = PullSource {
                puller: self,
                cache,
                reference,
                claim,
                via: mirror.clone(),
                remote: OnceCell::new(),
            };
            match work(origin).await {
                Err(error) if error.is_not_found() => {}
                Err(error) if !error.is_final() => {
                    self.config
                        .reporter
                        .warn(&format!("skipping the mirror {mirror}: {}", error.full_message()));
                }
                done => return done,
            }
        }
        work(own).await
    }

    /// The source that uses the reference's own registry.
    pub(super) async fn own_source(&self, reference: &Reference) -> Result<PullSource<'_>> {
        Ok(PullSource {
            puller: self,
            cache: Cache::open(&self.config).await?,
            reference: NameRecord::name(&self.config.qualify(reference)),
            claim: Claim::of(&reference.repository, reference.tag.as_ref()),
            via: self.config.registry(reference.registry.as_ref()),
            remote: OnceCell::new(),
        })
    }

    /// The mirrors of the reference's registry that the policy allows. Offline, there are none.
    pub(crate) fn allowed_mirrors(&self, reference: &Reference, policy: &Policy) -> Vec<Registry> {
        let own = self.config.registry(reference.registry.as_ref()).canonical().authority();
        let is_same = |(registry, _): &(&Registry, _)| registry.canonical().authority() == own;
        let listed = self.mirrors.iter().find(is_same).filter(|_| !self.config.offline);
        let mirrors = listed.into_iter().flat_map(|(_, mirrors)| mirrors);
        let mirrors = mirrors.map(|mirror| self.config.registry(Some(mirror)));
        mirrors.filter(|mirror| policy.check_registry(mirror).is_ok()).collect()
    }
}

impl PullSource<'_> {
    pub(super) async fn remote(&self) -> Result<&RemoteRepository> {
        let connect = || async {
            if self.puller.config.offline {
                return Err(PullError::NotCached(Box::new(self.reference.clone())));
            }
            let connection = self.puller.registries.connect(&self.via).await?;
            Ok(RemoteRepository::new(
                connection,
                &self.reference.repository,
                RepositoryAccess::Pull,
            )?)
        };
        self.remote.get_or_try_init(connect).await
    }

    /// The registry, if any request for content has been made to it.
    pub(super) fn contacted(&self) -> Option<&Registry> {
        self.remote.initialized().then_some(&self.via)
    }

    /// Whether the reference has been pulled before.
    pub(super) fn is_cached(&self) -> Result<bool> {
        match &self.reference.digest {
            Some(digest) => self.was_pulled_from_here(digest),
            None => Ok(self.cache.record(&self.reference)?.is_some()),
        }
    }

    /// Returns the manifest that the reference names, which may be an index.
    pub(super) async fn root(&self, options: &PullOptions) -> Result<Manifest> {
        let recorded = self.cache.record(&self.reference)?;
        let recorded = recorded.filter(|_| options.prefer_cached || self.puller.config.offline);
        match (self.reference.selector(), recorded) {
            (_, Some(NameRecord { digest, .. })) => self.manifest(&digest).await,
            (Selector::Digest(digest), _) if self.was_pulled_from_here(&digest)? => {
                self.manifest(&digest).await
            }
            (selector, None) if options.hide_warnings => {
                Ok(self.remote().await?.fetch(&selector).await?.0)
            }
            (selector, None) => Ok(self.remote().await?.resolve(&selector).await?),
        }
    }

    /// Whether `digest` was pulled from this same repository before.
    ///
    /// A pull from another repository does not count. Otherwise anything in the cache could be run
    /// under any name, and would receive the secrets that are stored for that name.
    fn was_pulled_from_here(&self, digest: &Digest) -> Result<bool> {
        let identity = Identity::of(&self.reference);
        let has_digest = |record: &NameRecord| {
            Identity::of(&record.reference) == identity && record.blobs.contains(digest)
        };
        Ok(self.cache.record(&self.reference)?.is_some()
            || self.cache.records()?.iter().any(has_digest))
    }

    /// Returns the repository's versions, marked if they are yanked, revoked in `status`, or too
    /// new for the policy.
    pub(super) async fn versions(&self, status: &Status) -> Result<Versions> {
        let (remote, policy) = (self.remote().await?, Policy::load()?);
        let (tags, contents) = (remote.tags().await?, remote.known_contents().await?);
        let mut versions = Versions::new(tags, contents.yanked);
        for (tag, digest) in contents.tags {
            if status.revocation_of(&digest).is_some() {
                versions.refused.insert(tag, REVOKED);
            } else if status.published.contains_key(&digest)
                && policy.check_release_age(status, &digest).is_err()
            {
                versions.refused.insert(tag, "too new for the policy");
            }
        }
        // Only an mcpdepot registry lists the digests of its tags.
        let revoked = status.revocations.values().filter(|record| record.revoked);
        versions
            .refused
            .extend(revoked.flat_map(|record| &record.versions).map(|tag| (tag.clone(), REVOKED)));
        Ok(versions)
    }

    /// Checks `digest` against the user's trust rule, the project's, and `more`. Signatures are
    /// cached even when there is no rule, so that a rule added later can be checked offline.
    pub(super) async fn check_trust(&self, digest: &Digest, more: &[TrustRule]) -> Result<()> {
        let namespace = self.reference.repository.namespace();
        let user_rule = TrustStore(&self.puller.config.home).rule(&namespace)?;
        let rules =
            [&user_rule].into_iter().chain(self.puller.project_rules.get(&namespace)).chain(more);
        let allowed =
            |known: &_| rules.clone().try_for_each(|rule| rule.check(known, digest, &self.claim));
        let mut known = self.cache.signatures(digest);
        let needed = allowed(&known).is_err() && !self.puller.config.offline;
        if needed || self.remote.initialized() {
            let fetched = async {
                Result::<()>::Ok(fetch_signatures(self.remote().await?, digest, &mut known).await?)
            }
            .await;
            if let (Err(error), true) = (fetched, needed) {
                self.puller
                    .config
                    .reporter
                    .warn(&format!("cannot fetch the connector's signatures: {error}"));
            }
        }
        allowed(&known)?;
        Ok(self.cache.save_signatures(digest, known)?)
    }

    /// Finds a valid signature by one of `keys` among those that the registry currently has.
    /// Offline, it searches the cached signatures instead.
    pub(super) async fn verify(&self, keys: &[TrustedKey]) -> Result<VerifiedSignature> {
        let digest = self.root(&PullOptions::default()).await?.digest().clone();
        let mut signatures = Signatures::new();
        match self.puller.config.offline {
            true => signatures = self.cache.signatures(&digest),
            false => fetch_signatures(self.remote().await?, &digest, &mut signatures).await?,
        }
        let (key, claim) = find_valid_signature(keys, &signatures, &digest, &self.claim)?;
        Ok(VerifiedSignature { key: key.fingerprint(), claim, digest })
    }

    pub(super) async fn resolve(
        &self,
        choice: Choice<'_>,
        options: &PullOptions,
    ) -> Result<Resolved> {
        let mut manifest = self.root(options).await?;
        let (digest, limits) = (manifest.digest().clone(), &self.puller.config.settings.limits);
        let (mut indexes, mut labels) = (Vec::new(), Vec::new());
        if !manifest.is_index() {
            let only = [manifest.descriptor()];
            labels.push(artifact::platform(
                choice.select_from(&only, self.puller, &self.reference).await?,
            ));
        }
        while manifest.is_index() {
            labels.extend(manifest.children().iter().map(artifact::platform));
            let variant =
                choice.select_from(manifest.children(), self.puller, &self.reference).await?;
            let child = graph::child(self, variant, indexes.len() as u64 + 1, limits).await?;
            indexes.push(std::mem::replace(&mut manifest, child));
        }
        let mut lacks = Vec::from(Platform::desktop());
        lacks.retain(|machine| {
            !labels.iter().any(|label| label.as_ref().is_none_or(|own| own.same_machine(machine)))
        });
        let has_other_variants = labels.len() > 1;
        let platforms = labels.into_iter().flatten().collect();
        if !artifact::is_connector(&manifest) {
            return Err(PullError::NotConnector(digest));
        }
        if let Some(Descriptor { digest, size, .. }) = manifest.config().cloned() {
            limits.document_size().check(size).map_err(|exceeded| TooLarge { digest, exceeded })?;
        }
        Ok(Resolved { digest, indexes, manifest, platforms, lacks, has_other_variants })
    }

    /// Returns the bytes of a config blob, from the cache if possible.
    pub(super) async fn document(&self, config: &Descriptor) -> Result<Vec<u8>> {
        if let Some(bytes) = self.cache.document(&config.digest)? {
            return Ok(bytes);
        }
        let chunks = Verifier::new(config).stream(self.blob(config, 0).await?);
        Ok(chunks.try_collect::<Vec<_>>().await?.concat())
    }

    pub(super) async fn unpack(&self, manifest: &Manifest) -> Result<Assembled> {
        let (config, cache, options) = (&self.puller.config, &self.cache, &PullOptions::default());
        Assembler { config, cache, source: self, options }.as_published(manifest).await
    }
}

#[async_trait]
impl Source<PullError> for PullSource<'_> {
    async fn manifest(&self, digest: &Digest) -> Result<Manifest> {
        match self.cache.cached_manifest(digest)? {
            Some(manifest) => Ok(manifest),
            None => Ok(self.remote().await?.resolve(&Selector::Digest(digest.clone())).await?),
        }
    }

    async fn blob(&self, blob: &Descriptor, offset: u64) -> Result<Chunks<PullError>> {
        self.remote().await?.blob(blob, offset).await
    }
}
