//! Carrying a repository's revocations, and the origin's times, to the target.

use std::collections::BTreeSet;

use mcpdepot_manifests::status::Status;
use mcpdepot_manifests::{Digest, Selector};

use super::RepositoryPair;
use crate::mirror::error::{MirrorError, Result};
use crate::oci::{FromRegistry, RegistryError};

const TIMES_NOT_TAKEN: &str = "the target has not taken the origin's times, which a policy's ages count from; \
                               that needs an owner's token, and a repository that has only mirrored content";

impl RepositoryPair<'_> {
    /// Whether the source has revoked `digest`. Revoked content is not copied, but what is already
    /// on the target stays there.
    pub(super) fn is_revoked(&self, digest: &Digest) -> bool {
        let is_revoked =
            self.status.as_ref().is_some_and(|status| status.revocation_of(digest).is_some());
        if is_revoked && self.run.options.source.subset().selection() != (None, None) {
            self.run.warn_once(
                "a version that was asked for is revoked, so only its revocation is copied",
            );
        }
        is_revoked
    }

    /// Merges the source's status into the target's. It fails only if a record could not be
    /// carried.
    pub(super) async fn copy_status(&mut self) -> Result<()> {
        let Some(mut status) = self.status.clone() else { return Ok(()) };
        let tagged = self.wanted.values().map(|(_, digest)| digest);
        let copied: BTreeSet<_> = tagged.chain(&self.from.contents.untagged).collect();
        status.mirrored = true;
        status.published.retain(|digest, _| copied.contains(digest));
        if status.revocations.is_empty() && copied.is_empty() {
            return Ok(());
        }

        let mut on_target = Status::default();
        if !status.revocations.is_empty() {
            on_target = match self.to.endpoint.status().await {
                Err(error)
                    if error
                        .registry_error()
                        .is_some_and(RegistryError::is_missing_or_forbidden) =>
                {
                    None
                }
                found => found?,
            }
            .unwrap_or_default();
        }
        let changed = on_target.merge(&status);
        match self.write_status(&status).await {
            Ok(true) => {}
            Ok(false) => self.run.warn_once(TIMES_NOT_TAKEN),
            Err(error) if !changed.is_empty() => return Err(error),
            // Copying the content reports this.
            Err(MirrorError::WouldExpose(_)) => {}
            Err(_) => {
                self.run.warn_once(
                    "the target has refused the origin's times, which a policy's ages count from",
                );
                self.failed = true;
            }
        }
        let is_undo = |digest: &Digest| !status.revocations[digest].revoked;
        let mut kept = Status::default();
        if changed.iter().any(is_undo) && !self.run.stats.dry_run {
            kept = self.to.endpoint.status().await?.unwrap_or_default();
        }
        for digest in changed {
            let record = &status.revocations[&digest];
            if !record.revoked && kept.revocation_of(&digest).is_some() {
                self.run
                    .warn_once("the source has undone a revocation, but the target keeps its own");
                continue;
            }
            let name =
                record.versions.first().cloned().map_or(Selector::Digest(digest), Selector::Tag);
            self.record_change(&name, if record.revoked { "revoked" } else { "restored" });
        }
        Ok(())
    }

    async fn write_status(&self, status: &Status) -> Result<bool> {
        // Content that is already on the target gets its revocations, whoever can see it there.
        if self.to.contents.tags.is_empty() {
            self.run.check_visibility(&self.from.name, &self.to.name).await?;
        }
        Ok(self.run.stats.dry_run || self.to.endpoint.merge_status(status).await?)
    }
}
