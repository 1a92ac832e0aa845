//! The admission check: whether a manifest may be stored, and whether it may be served.

use std::collections::{BTreeMap, BTreeSet};

use mcpdepot_manifests::advisory::findings;
use mcpdepot_manifests::api::Withheld;
use mcpdepot_manifests::connector::{ConfigError, Connector};
use mcpdepot_manifests::oci::Manifest;
use mcpdepot_manifests::packages::{self, Package, Scan};
use mcpdepot_manifests::{Digest, Repository, Tag, artifact, json};
use serde_json::value::RawValue;

use super::{MAX_CONFIG_TREE, revoking};
use crate::access::{Readable, Writable};
use crate::db::{ApprovalState, Sql, Withholding};
use crate::error::{Error, Result};
use crate::rules::Depot;

/// Why a manifest is not served to everyone, and who may still read it.
#[derive(Clone)]
pub(crate) struct Restriction {
    pub why: Withheld,
    /// Who may read it, besides the namespace's owners and the administrators.
    publisher: Option<String>,
}

impl Restriction {
    /// Returns `None` if the manifest is served to everyone who can read the repository.
    pub(super) async fn of(
        sql: &mut Sql<'_>,
        repository: &Repository,
        digest: &Digest,
    ) -> Result<Option<Self>> {
        let (message, publisher) = match sql.withholding(repository, digest).await? {
            None => return Ok(None),
            Some(Withholding::Revocation(revoked)) => {
                let records = revoking::records(sql, repository).await?;
                (records.get(&revoked).map(|record| record.describe(&revoked)), None)
            }
            Some(Withholding::Approval) => {
                let Some(approval) = sql.approval(repository, digest).await? else {
                    return Ok(None);
                };
                let message = match approval.state {
                    ApprovalState::Rejected => {
                        format!("this version was rejected: {}", approval.reason)
                    }
                    _ => format!(
                        "this version waits for approval by an owner of {} or an administrator",
                        repository.namespace()
                    ),
                };
                (Some(message), Some(approval.publisher))
            }
        };
        let is_revoked = publisher.is_none();
        Ok(message.map(|message| Self { why: Withheld { is_revoked, message }, publisher }))
    }

    /// The restrictions on a blob. It has none unless every manifest that names it is withheld.
    pub(super) async fn of_blob(
        sql: &mut Sql<'_>,
        repository: &Repository,
        blob: &Digest,
    ) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for manifest in sql.withheld_parents(repository, blob).await? {
            all.extend(Self::of(sql, repository, &manifest).await?);
        }
        Ok(all)
    }
}

/// Refuses to serve content, unless it has no restriction or the caller is exempt from one.
pub(super) fn require_served(permit: &Readable, restrictions: &[Restriction]) -> Result<()> {
    let is_publisher = |restriction: &Restriction| {
        let user = permit.user.as_ref();
        user.is_some_and(|user| restriction.publisher.as_deref() == Some(user.as_str()))
    };
    match restrictions.first() {
        Some(first) if !permit.by_manager && !restrictions.iter().any(is_publisher) => {
            Err(first.why.clone().into())
        }
        _ => Ok(()),
    }
}

impl Depot {
    /// Checks what needs no transaction: that a connector's config can be read, and that each of
    /// `archives` passes the archive rules. Returns the packages in each of those.
    pub(super) async fn inspect(
        &self,
        manifest: &Manifest,
        archives: &BTreeMap<Digest, u64>,
    ) -> Result<BTreeMap<Digest, Scan>> {
        if let Some(config) = artifact::own_config(manifest) {
            let read = |content: &mut dyn std::io::Read| {
                let mut bytes = Vec::new();
                content.read_to_end(&mut bytes).map(|_| check_config(&bytes).err())
            };
            // A config that needs an unknown feature is accepted, so that this registry can mirror
            // connectors that are newer than it is.
            if let Some(error @ ConfigError::Malformed(_)) =
                self.read_part(&config.digest, config.size, read).await??
            {
                return Err(Error::BadConfig(error));
            }
        }
        let mut scans = BTreeMap::new();
        for (digest, size) in archives {
            scans.insert(digest.clone(), self.scan_archive(digest, *size).await?);
        }
        Ok(scans)
    }

    pub(super) async fn scan_archive(&self, digest: &Digest, size: u64) -> Result<Scan> {
        let limits = self.settings.limits;
        let scanned =
            self.read_part(digest, size, move |layer| packages::scan(layer, &limits)).await?;
        scanned.map_err(|cause| Error::BadLayer { digest: digest.clone(), cause })
    }

    async fn read_part<T: Send + 'static>(
        &self,
        digest: &Digest,
        size: u64,
        work: impl FnOnce(&mut dyn std::io::Read) -> T + Send + 'static,
    ) -> Result<T> {
        let _slot = self.archive_checks.acquire().await;
        let blob = self.store.blob(digest, size).await?;
        Ok(blob.ok_or_else(|| Error::PartMissing(digest.clone()))?.read_with(work).await?)
    }

    /// Decides, in the transaction that stores `manifest`, whether it may be stored and whether it
    /// has to wait for approval. `connector` says whether it holds a connector.
    pub(super) async fn admit(
        &self,
        sql: &mut Sql<'_>,
        permit: &Writable,
        manifest: &Manifest,
        connector: bool,
        tag: Option<&Tag>,
    ) -> Result<()> {
        let (repository, digest) = (&permit.repository, manifest.digest());
        let rules = super::namespaces::require_undeleted(sql, &repository.namespace()).await?;
        let is_bundle = artifact::is_bundle(manifest);
        if !connector && !is_bundle {
            return Ok(());
        }

        let named = manifest.children().iter().chain(manifest.subject().filter(|_| is_bundle));
        for related in named.map(|descriptor| &descriptor.digest).chain([digest]) {
            if let Some(Restriction { why, .. }) = Restriction::of(sql, repository, related).await?
                && why.is_revoked
                && (tag == Some(&Tag::latest()) || !self.access.manages(sql, permit).await?)
                && !permit.is_for_caching()
            {
                return Err(why.into());
            }
        }
        let needs_job = rules.require_trusted_publishing && !permit.is_for_caching();
        if !rules.require_approval && !self.settings.refuse_malware && !needs_job {
            return Ok(());
        }
        let is_new = sql.manifest_summary(repository, digest).await?.is_none();
        let is_retagged = match tag {
            Some(tag) => !is_new && sql.tagged(repository, tag).await?.as_ref() != Some(digest),
            None => false,
        };
        if needs_job && (is_new || is_retagged) {
            require_job(sql, permit, manifest, is_new).await?;
        }
        if self.settings.refuse_malware && (is_new || is_retagged) {
            refuse_malware(sql, repository, manifest).await?;
        }
        if rules.require_approval && is_new {
            sql.await_approval(repository, digest, &permit.account.user).await?;
        } else if rules.require_approval
            && is_retagged
            && sql.withholding(repository, digest).await?.is_none()
            && !self.access.manages(sql, permit).await?
        {
            // Otherwise a publisher could release an old version with a known hole as the newest.
            let why = "this namespace requires approval, so only an owner can give a new tag to \
                       content that is already available";
            return Err(Error::Denied(why.to_owned()));
        }
        Ok(())
    }
}

/// Checks that a config can be read. Of one that would take too much memory, this checks the part
/// that the catalogue reads.
fn check_config(config: &[u8]) -> Result<(), ConfigError> {
    if json::tree_size(config) <= MAX_CONFIG_TREE {
        return Connector::from_config(config).map(drop);
    }
    let abridged = serde_json::from_slice::<&RawValue>(config)
        .and_then(|text| serde_json::to_vec(&json::abridged(text.get(), MAX_CONFIG_TREE)?.value));
    Connector::from_config(&abridged.map_err(ConfigError::Malformed)?).map(drop)
}

/// The archives of a manifest and of all the variants that it lists.
pub(super) async fn all_archives(
    sql: &mut Sql<'_>,
    repository: &Repository,
    root: &Manifest,
) -> Result<BTreeSet<Digest>> {
    let mut archives: BTreeSet<_> = artifact::archives(root).map(|l| l.digest.clone()).collect();
    for child in root.children() {
        for digest in sql.with_variants(repository, &child.digest).await? {
            let variant = sql.parsed_manifest(repository, &digest).await?;
            archives.extend(variant.iter().flat_map(artifact::archives).map(|l| l.digest.clone()));
        }
    }
    Ok(archives)
}

/// Refuses a manifest unless a trusted publisher's job pushes it, and jobs pushed all its variants.
async fn require_job(
    sql: &mut Sql<'_>,
    Writable { repository, account, .. }: &Writable,
    manifest: &Manifest,
    is_new: bool,
) -> Result<()> {
    let refuse = |why: &str| {
        let namespace = repository.namespace();
        Err(Error::Denied(format!("{namespace} requires trusted publishing, {why}")))
    };
    if account.build().is_none() {
        return refuse("so only a CI job that `namespace publisher list` shows can publish there");
    }
    let stored = manifest.children().iter().map(|child| &child.digest);
    for digest in stored.chain((!is_new).then(|| manifest.digest())) {
        if sql.build(repository, digest).await?.is_none() {
            return refuse(&format!(
                "but {digest} was not published that way: a person has already pushed the same \
                 files, so change something in them"
            ));
        }
    }
    Ok(())
}

async fn refuse_malware(
    sql: &mut Sql<'_>,
    repository: &Repository,
    manifest: &Manifest,
) -> Result<()> {
    let mut packages = BTreeSet::new();
    for layer in all_archives(sql, repository, manifest).await? {
        let installed = sql.scan(&layer).await?.unwrap_or_default().packages;
        packages.extend(installed.into_iter().map(|installed| installed.package));
    }
    let advisories = sql.advisories_about(&packages.iter().map(Package::key).collect()).await?;
    let found = findings(&packages, &advisories).into_iter().filter(|finding| finding.malware);
    match found.map(|finding| finding.to_string()).collect::<Vec<_>>() {
        none if none.is_empty() => Ok(()),
        found => Err(Error::Malware(found.join(", "))),
    }
}
