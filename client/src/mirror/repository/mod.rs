//! Making one repository on the target match one repository on the source.

mod endpoint;
mod prune;
mod status;

use std::collections::{BTreeMap, BTreeSet};

use mcpdepot_manifests::api::Contents;
use mcpdepot_manifests::graph::{self, Copier, Target};
use mcpdepot_manifests::oci::{Descriptor, Manifest};
use mcpdepot_manifests::status::{Status, tag as status_tag};
use mcpdepot_manifests::{Digest, Repository, Selector, Tag};

pub(super) use self::endpoint::MirrorRepository;
use super::Run;
use super::error::{MirrorError, Result};
use super::stats::CountingTarget;
use crate::mirror::location::Subset;
use crate::oci::{FromRegistry, RegistryError, RepositoryAccess};

/// One side of the comparison.
struct Side {
    name: Repository,
    endpoint: Box<dyn MirrorRepository>,
    contents: Contents,
    /// Whether each manifest's referrers must be requested, because `contents` may lack some.
    query_referrers: bool,
}

impl Side {
    /// Lists the repository's contents.
    ///
    /// A registry without the referrers API keeps referrers under `sha256-…` tags. Those tags are
    /// read as lists of referrers and are not copied as tags, so that the source and the target can
    /// each store referrers in their own way.
    async fn read(
        name: &Repository,
        endpoint: Box<dyn MirrorRepository>,
        means_empty: impl Fn(&RegistryError) -> bool,
        wanted: &(dyn Fn(&Tag) -> bool + Sync),
    ) -> Result<Self> {
        let mut contents = match endpoint
            .contents(&|tag| tag.subject().is_some() || wanted(tag))
            .await
        {
            Err(error) if error.registry_error().is_some_and(means_empty) => Contents::default(),
            contents => contents?,
        };
        contents.tags.remove(&status_tag());
        for (tag, digest) in contents.tags.clone() {
            if let Some((subject, None)) = tag.subject()
                && let index = endpoint.manifest(&digest).await?
                && index.is_index()
            {
                contents.tags.remove(&tag);
                contents
                    .referrers
                    .entry(subject)
                    .or_default()
                    .extend(index.children().iter().map(|r| r.digest.clone()));
            }
        }
        Ok(Self {
            name: name.clone(),
            query_referrers: !endpoint.lists_everything() || contents.partial,
            endpoint,
            contents,
        })
    }

    async fn referrers(&mut self, subject: &Digest) -> Result<BTreeSet<Digest>> {
        let mut all = self.contents.referrers.get(subject).cloned().unwrap_or_default();
        if self.query_referrers {
            let more = self.endpoint.more_referrers(subject).await?;
            self.query_referrers = more.is_some();
            all.extend(more.into_iter().flatten());
        }
        Ok(all)
    }

    /// Returns the tags under which cosign 2 stores its signatures and attestations of `subject`.
    fn attachments(&self, subject: &Digest) -> Vec<(Tag, Digest)> {
        let from = self.contents.tags.range(Tag::for_referrers_of(subject)..);
        let about = from.take_while(|(tag, _)| tag.subject().is_some_and(|(of, _)| of == *subject));
        about.map(|(tag, digest)| (tag.clone(), digest.clone())).collect()
    }
}

pub(super) struct RepositoryPair<'a> {
    run: &'a Run<'a>,
    from: Side,
    to: Side,
    /// The source's revocations and times.
    status: Option<Status>,
    /// The tags that the target should have, each with the source's tag and digest.
    wanted: BTreeMap<Tag, (Tag, Digest)>,
    /// The manifests that are known to be on the target, along with everything attached to them.
    done: BTreeSet<Digest>,
    failed: bool,
}

impl<'a> RepositoryPair<'a> {
    pub(super) async fn read(
        run: &'a Run<'a>,
        source: &Repository,
        target: &Repository,
    ) -> Result<Self> {
        let (only, digest) = run.options.source.subset().selection();
        let renamed = run.options.target.subset().selection().0;
        let includes = |tag: &Tag| run.includes(source, Some(tag));
        // A missing repository counts as deleted only if the source registry itself confirms that
        // it is gone. If the user named that repository as the source, it is an error instead.
        let endpoint = run.source.endpoint(source, RepositoryAccess::Pull)?;
        let is_named = matches!(run.options.source.subset(), Subset::Repository { .. });
        let is_gone = |error: &RegistryError| !is_named && error.is_unknown_name();
        let mut from = Side::read(source, endpoint, is_gone, &includes).await?;
        let status = from.endpoint.status().await?;
        // A version that was revoked and then deleted still has a revocation to copy.
        let mut records = status.iter().flat_map(|status| status.revocations.values());
        let has_record = records.any(|record| only.is_none_or(|tag| record.versions.contains(tag)));
        let Contents { tags, untagged, partial, unapproved, .. } = &from.contents;
        let is_asked_for = |(own, tags): (&Digest, &BTreeSet<Tag>)| {
            digest.map_or(only.is_some_and(|tag| tags.contains(tag)), |digest| digest == own)
        };
        if *partial && run.options.prune {
            return Err(MirrorError::PruneByCache);
        } else if unapproved.iter().any(is_asked_for) {
            return Err(MirrorError::NotApproved);
        } else if is_named
            && digest.is_none()
            && tags.is_empty()
            && untagged.is_empty()
            && !has_record
        {
            return Err(only.map_or(MirrorError::Empty, |tag| MirrorError::NoSuchTag(tag.clone())));
        }
        let access =
            if run.stats.dry_run { RepositoryAccess::Pull } else { RepositoryAccess::Push };
        let mut to = Side::read(
            target,
            run.target.endpoint(target, access)?,
            RegistryError::is_missing_or_forbidden,
            &|tag| run.options.prune || renamed == Some(tag) || includes(tag),
        )
        .await?;

        // What waits for approval on the target has been copied already.
        for (digest, tags) in std::mem::take(&mut to.contents.unapproved) {
            to.contents.tags.extend(tags.into_iter().map(|tag| (tag, digest.clone())));
        }

        let mut tags: BTreeMap<Tag, Digest> = from.contents.tags.clone();
        tags.retain(|tag, _| includes(tag) && !(tag.subject().is_some() && only.is_none()));
        from.contents.untagged.retain(|_| run.includes(source, None));
        match (only.or(renamed), digest) {
            (Some(tag), Some(digest)) => tags = [(tag.clone(), digest.clone())].into(),
            (None, Some(digest)) => from.contents.untagged = [digest.clone()].into(),
            (Some(tag), None) if only.is_none() => {
                return Err(MirrorError::SourceNeedsTag(tag.clone()));
            }
            (Some(tag), None) if !tags.contains_key(tag) && !has_record => {
                return Err(MirrorError::NoSuchTag(tag.clone()));
            }
            _ => {}
        }
        let wanted = tags
            .into_iter()
            .map(|(tag, digest)| (renamed.unwrap_or(&tag).clone(), (tag, digest)))
            .collect();
        Ok(Self { run, from, to, status, wanted, done: BTreeSet::new(), failed: false })
    }

    /// Updates the target repository to match the source. If one tag fails, the others are still
    /// copied.
    ///
    /// Returns whether later runs can skip the repository until a change feed reports it. This is
    /// false after a failure. It is also false if the source is a pull-through cache, whose feed
    /// may not report a change.
    pub(super) async fn reconcile(mut self) -> bool {
        // Revocations go first, so that they arrive even if the run is interrupted.
        let outcome = self.copy_status().await;
        self.record_failure(" (its revocations)", outcome);

        let mut order: Vec<(Tag, (Tag, Digest))> = self.wanted.clone().into_iter().collect();
        order.retain(|(_, (_, digest))| !self.is_revoked(digest));
        // An mcpdepot registry moves `latest` by itself when versions change, so copy that tag
        // last.
        let latest =
            order.iter().position(|(tag, _)| *tag == Tag::latest()).map(|at| order.remove(at));
        let (mut broken, mut moved) = (BTreeSet::new(), false);
        for (tag, (from_tag, digest)) in &order {
            let outcome = self.copy_tag(tag, from_tag, digest).await;
            moved |= outcome.as_ref().is_ok_and(|changed| *changed);
            broken.extend(outcome.is_err().then_some(digest));
            self.record_failure(&format!(":{from_tag}"), outcome.map(drop));
        }
        let mut untagged = self.from.contents.untagged.clone();
        untagged.retain(|digest| !self.is_revoked(digest));
        for digest in untagged {
            let outcome = self.copy_untagged(&digest).await;
            self.record_failure(&format!("@{digest}"), outcome);
        }
        if self.run.options.prune {
            let outcome = self.prune().await;
            moved |= outcome.as_ref().is_ok_and(|changed| *changed);
            self.record_failure("", outcome.map(drop));
        }
        if let Some((tag, (from_tag, digest))) =
            latest.filter(|(_, (_, digest))| !broken.contains(digest))
        {
            let outcome = async {
                if moved && !self.run.stats.dry_run && self.to.endpoint.lists_everything() {
                    self.to.contents.tags = self.to.endpoint.contents(&|_| true).await?.tags;
                }
                self.copy_tag(&tag, &from_tag, &digest).await.map(drop)
            };
            let outcome = outcome.await;
            self.record_failure(&format!(":{from_tag}"), outcome);
        }
        !self.failed && !self.from.contents.partial
    }

    fn record_failure(&mut self, suffix: &str, outcome: Result<()>) {
        match outcome {
            Ok(()) => {}
            Err(error) if error.withheld().is_some_and(|why| why.is_revoked) => {
                self.run.warn_once(
                    "a version is not copied, because it or one of its variants is revoked",
                );
            }
            Err(error) => {
                self.failed = true;
                self.run.fail(format!("{}{suffix}", self.from.name), &error);
            }
        }
    }

    fn record_change(&self, selector: &Selector, what: &'static str) {
        let separator = if matches!(selector, Selector::Tag(_)) { ':' } else { '@' };
        self.run
            .stats
            .summary()
            .changes
            .entry(format!("{}{separator}{selector}", self.to.name))
            .or_insert(what);
    }

    fn target(&self) -> CountingTarget<'_> {
        CountingTarget {
            stats: self.run.stats,
            endpoint: &*self.to.endpoint,
            repository: &self.to.name,
        }
    }

    /// Copies one tag and its yank status. Returns whether either of them changed on the target.
    async fn copy_tag(&mut self, tag: &Tag, from_tag: &Tag, digest: &Digest) -> Result<bool> {
        let on_target = self.to.contents.tags.get(tag).cloned();
        if let Some(other) =
            on_target.clone().filter(|on_target| on_target != digest && tag.version().is_some())
        {
            return Err(MirrorError::VersionDiffers {
                source_has: digest.clone(),
                target_has: other,
            });
        }
        let (selector, is_on_target) =
            (Selector::Tag(tag.clone()), on_target.as_ref() == Some(digest));
        let check_attachments = self.run.options.full || self.may_lack_attachments();
        if !is_on_target && !check_attachments && !self.done.contains(digest) {
            // There are no attachments to copy before the tag is set, so upload the manifest and
            // its tag in one request.
            self.copy_graph(&self.from.endpoint.manifest(digest).await?, Some(tag)).await?;
            self.done.insert(digest.clone());
            self.record_change(&selector, "copied");
        } else if !is_on_target || check_attachments {
            let root = self.from.endpoint.manifest(digest).await?;
            let attached = self.copy_with_referrers(&root, is_on_target).await?;
            if !is_on_target {
                self.run.check_visibility(&self.from.name, &self.to.name).await?;
                self.target().put_manifest(&root, Some(tag)).await?;
                self.record_change(&selector, "copied");
            } else if attached {
                self.record_change(&selector, "attached");
            }
        }

        let reason = self.from.contents.yanked.get(from_tag);
        let differs = self.from.endpoint.lists_everything()
            && tag.version().is_some()
            && reason != self.to.contents.yanked.get(tag);
        if differs && !self.to.endpoint.lists_everything() {
            self.run.warn_once("the target cannot record that a version is yanked");
        } else if differs {
            if !self.run.stats.dry_run {
                self.to.endpoint.set_yank(tag, reason.map(String::as_str)).await?;
            }
            self.record_change(&selector, if reason.is_some() { "yanked" } else { "restored" });
        }
        Ok(!is_on_target || differs)
    }

    async fn copy_untagged(&mut self, digest: &Digest) -> Result<()> {
        let is_on_target = self.to.endpoint.manifest(digest).await.is_ok();
        let root = self.from.endpoint.manifest(digest).await?;
        if self.copy_with_referrers(&root, is_on_target).await? || !is_on_target {
            self.record_change(
                &Selector::Digest(digest.clone()),
                if is_on_target { "attached" } else { "copied" },
            );
        }
        if !self.run.stats.dry_run {
            self.to.endpoint.keep(&root).await;
        }
        Ok(())
    }

    /// Whether the target may lack a signature or another attachment that the source has. This is
    /// false if the two lists of contents show that the target already has them all.
    fn may_lack_attachments(&self) -> bool {
        let (from, to) = (&self.from.contents, &self.to.contents);
        self.from.query_referrers
            || from.referrers.iter().any(|(subject, all)| {
                to.referrers.get(subject).is_none_or(|has| !all.is_subset(has))
            })
            || from
                .tags
                .iter()
                .any(|(tag, digest)| tag.subject().is_some() && to.tags.get(tag) != Some(digest))
    }

    /// Copies `root`, unless it is already on the target. Then copies everything that is attached
    /// to `root` or to any manifest under it. Returns whether any attachment was new to the target.
    async fn copy_with_referrers(&mut self, root: &Manifest, is_on_target: bool) -> Result<bool> {
        if self.done.contains(root.digest()) {
            return Ok(false);
        } else if !is_on_target || self.run.options.full {
            self.copy_graph(root, None).await?;
        }
        let (mut seen, mut pending, mut attached) =
            (BTreeSet::new(), vec![(root.clone(), 1)], false);
        while let Some((manifest, depth)) = pending.pop() {
            let (subject, limits) = (manifest.digest(), &self.run.config.settings.limits);
            for child in
                manifest.children().iter().filter(|child| seen.insert(child.digest.clone()))
            {
                pending.push((
                    graph::child(&*self.from.endpoint, child, depth, limits).await?,
                    depth + 1,
                ));
            }
            let referrers = self.from.referrers(subject).await?;
            let has = if referrers.is_empty() {
                BTreeSet::new()
            } else {
                self.to.referrers(subject).await?
            };
            for digest in referrers.into_iter().filter(|digest| seen.insert(digest.clone())) {
                let referrer = self.from.endpoint.manifest(&digest).await?;
                if !has.contains(&digest) || self.run.options.full {
                    self.copy_graph(&referrer, None).await?;
                    attached |= !has.contains(&digest);
                }
                pending.push((referrer, depth));
            }
            for (tag, digest) in self.from.attachments(subject) {
                if self.to.contents.tags.get(&tag) != Some(&digest) {
                    self.copy_graph(&self.from.endpoint.manifest(&digest).await?, Some(&tag))
                        .await?;
                    attached = true;
                }
            }
        }
        self.done.insert(root.digest().clone());
        Ok(attached)
    }

    async fn copy_graph(&self, root: &Manifest, tag: Option<&Tag>) -> Result<()> {
        let config = self.run.config;
        self.run.check_visibility(&self.from.name, &self.to.name).await?;
        let progress = &|blob: &Descriptor, position| config.reporter.transfer(blob, position);
        let copier = Copier {
            source: &*self.from.endpoint,
            target: &self.target(),
            limits: &config.settings.limits,
            progress,
        };
        copier.copy(root, tag).await.map(drop)
    }
}
