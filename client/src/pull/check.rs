//! The check that a published connector passes before it is pulled or started: the policy, the
//! revocations and the trust rules. Nothing produces a [`Pulled`](super::Pulled) to start without
//! it.

use mcpdepot_manifests::oci::Manifest;
use mcpdepot_manifests::status::Status;
use mcpdepot_manifests::{Digest, Reference};
use tokio::time::Instant;

use super::error::{PullError, Result};
use super::origin::{PullSource, Resolved};
use super::status::{KnownStatus, Refresh};
use super::{PullOptions, Puller};
use crate::trust::{Policy, TrustRule};

/// What a connector is checked against.
pub(super) struct Check {
    policy: Policy,
    known: KnownStatus,
}

impl Puller {
    /// Reads the policy, and refreshes the revocations. The start of a cached connector refreshes
    /// them only if they are due, and waits no longer than `start_deadline`.
    pub(super) async fn prepare_check(
        &self,
        reference: &Reference,
        options: &PullOptions,
        start_deadline: Instant,
    ) -> Result<Check> {
        let policy = Policy::load()?;
        policy.check_registry(&self.config.registry(reference.registry.as_ref()))?;
        let is_quick = options.is_start && self.own_source(reference).await?.is_cached()?;
        let how = if is_quick { Refresh::IfDue(start_deadline) } else { Refresh::Now };
        let known = self.refresh(reference, &policy, how).await?;
        // This gives the reason even if the manifest has been deleted.
        if !is_quick && let Some(digest) = &reference.digest {
            refuse_revoked(&known.status, digest)?;
        }
        Ok(Check { policy, known })
    }
}

impl PullSource<'_> {
    /// Checks a resolved connector. `more` are trust rules to check besides those of its namespace.
    pub(super) async fn check(
        &self,
        check: &Check,
        resolved: &Resolved,
        more: &[TrustRule],
    ) -> Result<()> {
        let Check { policy, known } = check;
        let judge = |status: &Status| {
            let chain = resolved.indexes.iter().chain([&resolved.manifest]);
            chain.map(Manifest::digest).try_for_each(|digest| refuse_revoked(status, digest))?;
            policy.check_revocation_age(status)?;
            Ok(policy.check_release_age(status, &resolved.digest)?)
        };
        // Content is never taken from a source without asking it for its revocations. And before
        // refusing, ask again, since the reason may no longer hold.
        let verdict: Result<()> = judge(&known.status);
        let again = match self.contacted() {
            Some(source) if !known.answered.contains(source) => Some(Refresh::From(source)),
            _ => verdict.is_err().then_some(Refresh::Now),
        };
        match again {
            Some(how) => judge(&self.puller.refresh(&self.reference, policy, how).await?.status)?,
            None => verdict?,
        }
        let rules: Vec<_> = policy.trust_rules().chain(more.iter().cloned()).collect();
        self.check_trust(&resolved.digest, &rules).await
    }
}

fn refuse_revoked(status: &Status, manifest: &Digest) -> Result<()> {
    match status.revocation_of(manifest) {
        Some((digest, record)) => Err(PullError::Revoked(record.describe(digest))),
        None => Ok(()),
    }
}
