//! Removing from the target what the source no longer has.

use std::collections::BTreeSet;

use mcpdepot_manifests::{Digest, Selector};

use super::RepositoryPair;
use crate::mirror::error::Result;
use crate::oci::unless_absent;

impl RepositoryPair<'_> {
    /// Removes the tags and referrers that the target has and the source does not. Returns whether
    /// there were any.
    pub(super) async fn prune(&self) -> Result<bool> {
        let (from, to, name) = (&self.from.contents, &self.to.contents, &self.from.name);
        let only = self.run.options.target.subset().selection().0;
        let (gone, kept): (Vec<_>, Vec<_>) = to.tags.iter().partition(|(tag, _)| {
            let is_mirrored =
                only.map_or_else(|| self.run.includes(name, Some(tag)), |only| only == *tag);
            is_mirrored && !self.wanted.contains_key(tag) && !from.tags.contains_key(tag)
        });
        let kept = kept.iter().map(|(_, digest)| *digest);
        let mut needed: BTreeSet<Digest> =
            kept.chain(from.tags.values()).chain(&from.untagged).cloned().collect();
        let mut removals: Vec<_> =
            gone.iter().map(|(tag, digest)| (Selector::Tag((*tag).clone()), *digest)).collect();
        if self.run.includes(name, None) && self.from.endpoint.lists_everything() {
            let stale = to.referrers.iter().flat_map(|(subject, all)| {
                all.iter().filter(move |digest| {
                    !from.referrers.get(subject).is_some_and(|has| has.contains(digest))
                })
            });
            let mut stale = stale.chain(&to.untagged).filter(|digest| !needed.contains(digest));
            if self.to.endpoint.lists_everything() {
                removals.extend(stale.map(|digest| (Selector::Digest(digest.clone()), digest)));
            } else if stale.next().is_some() {
                self.run.warn_once(
                    "signatures that the source has deleted stay on the target, because it is not \
                     an mcpdepot registry",
                );
            }
        }
        if !removals.is_empty() && !self.to.endpoint.lists_everything() {
            self.add_children(&mut needed).await?;
        }
        for (selector, digest) in &removals {
            // Try to delete by digest first, because many registries cannot delete just a tag. Use
            // `selector` if the manifest is still needed or if that fails. An mcpdepot registry
            // refuses to delete a manifest that an index lists.
            let by_digest = Selector::Digest((*digest).clone());
            if !self.run.stats.dry_run
                && (needed.contains(digest) || self.to.endpoint.remove(&by_digest).await.is_err())
            {
                unless_absent(self.to.endpoint.remove(selector).await)?;
            }
            self.record_change(selector, "removed");
        }
        Ok(!removals.is_empty())
    }

    /// Adds to `manifests` every manifest that they list on the target, directly or through nested
    /// indexes.
    async fn add_children(&self, manifests: &mut BTreeSet<Digest>) -> Result<()> {
        let mut pending = Vec::from_iter(manifests.clone());
        while let Some(digest) = pending.pop() {
            let Some(found) = unless_absent(self.to.endpoint.manifest(&digest).await)? else {
                continue;
            };
            let children = found.children().iter().map(|child| child.digest.clone());
            pending.extend(children.filter(|child| manifests.insert(child.clone())));
        }
        Ok(())
    }
}
