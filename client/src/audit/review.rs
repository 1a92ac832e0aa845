//! Gathers what an approver needs to see about a version that waits.

use mcpdepot_manifests::advisory::Finding;
use mcpdepot_manifests::api::Waiting;
use mcpdepot_manifests::connector::Platform;
use mcpdepot_manifests::diff::{self, Change};
use mcpdepot_manifests::{Access, Digest, Reference, Registry, reference_to};
use serde::Serialize;

use super::error::Result;
use super::{AuditOptions, Auditor};
use crate::cache::Cache;
use crate::config::Explain;
use crate::pull::{compare_unpacked, unified_diff};

/// A version that waits, compared with its baseline.
#[derive(Serialize)]
pub(crate) struct Review {
    #[serde(flatten)]
    pub waiting: Waiting,
    /// The version, by its digest.
    pub reference: Reference,
    /// Every variant is compared, because each may have other code.
    pub variants: Vec<VariantReview>,
    /// This is `None` if the registry has no advisories.
    pub findings: Option<Vec<ReviewedFinding>>,
    /// What could not be compared with the advisories.
    pub unchecked: Vec<String>,
    /// Why the comparison failed, if it did.
    pub error: Option<String>,
}

#[derive(Serialize)]
pub(crate) struct VariantReview {
    pub platform: Option<String>,
    /// What the variant may access, in words.
    pub access: String,
    pub changes: Vec<Change>,
    /// The changed lines of its own files, if they were asked for.
    pub patch: Option<String>,
}

#[derive(Serialize)]
pub(crate) struct ReviewedFinding {
    #[serde(flatten)]
    pub finding: Finding,
    /// Whether the baseline does not have this finding.
    pub is_new: bool,
}

impl Auditor {
    /// Compares a version that waits in `registry` with its baseline.
    pub(crate) async fn review(
        &self,
        registry: &Registry,
        waiting: Waiting,
        with_patch: bool,
    ) -> Review {
        let reference = with_digest(&reference_to(registry, &waiting.repository), &waiting.digest);
        let mut review = Review {
            waiting,
            reference,
            variants: Vec::new(),
            findings: None,
            unchecked: Vec::new(),
            error: None,
        };
        if !review.waiting.is_bundle
            && let Err(error) = self.fill_review(&mut review, with_patch).await
        {
            review.error = Some(error.full_message());
        }
        review
    }

    async fn fill_review(&self, review: &mut Review, with_patch: bool) -> Result<()> {
        let new = &review.reference;
        let old = review.waiting.baseline.clone().map(|tag| {
            let mut old = new.clone();
            (old.tag, old.digest) = (Some(tag), None);
            old
        });
        let old_variants = match &old {
            Some(old) => self.puller.variants(old).await?,
            None => Vec::new(),
        };
        for (platform, digest) in self.puller.variants(new).await? {
            let same =
                diff::variant_on(platform.as_ref(), &old_variants, |(label, _)| label.as_ref());
            let before = same.or(old_variants.first()).map(|(_, digest)| with_digest(new, digest));
            review.variants.push(
                self.compare_variant(before, with_digest(new, &digest), platform, with_patch)
                    .await?,
            );
        }

        let both =
            [new].into_iter().chain(&old).map(|reference| (String::new(), reference.clone()));
        let mut audits = self.audit(both.collect(), &AuditOptions::default()).await?.into_iter();
        let (Some(audited), baseline) = (audits.next(), audits.next()) else { return Ok(()) };
        let known = baseline.map(|baseline| baseline.findings).unwrap_or_default();
        let reviewed = audited.findings.into_iter().map(|judged| ReviewedFinding {
            is_new: !known.iter().any(|old| old.finding.is_same_problem(&judged.finding)),
            finding: judged.finding,
        });
        review.findings = audited.advisories.map(|_| reviewed.collect());
        (review.unchecked, review.error) = (Vec::from_iter(audited.unchecked), audited.error);
        Ok(())
    }

    async fn compare_variant(
        &self,
        before: Option<Reference>,
        after: Reference,
        platform: Option<Platform>,
        with_patch: bool,
    ) -> Result<VariantReview> {
        let before = match before {
            Some(before) => Some(self.puller.inspect(&before).await?),
            None => None,
        };
        let (after, cache) = (self.puller.inspect(&after).await?, Cache::open(&self.config).await?);
        let limit = self.config.settings.limits.document_size();
        let access =
            match (after.connector.origin(), Access::of(&after.connector).grants_in_words()) {
                (Some(origin), _) => format!("it connects to {origin}"),
                (None, Some(grants)) => format!("confined: {grants}"),
                (None, None) => "unconfined: all the user's files and the network".to_owned(),
            };
        Ok(VariantReview {
            platform: platform.map(|platform| platform.to_string()),
            access,
            changes: compare_unpacked(&cache, before.as_ref(), &after)?,
            patch: with_patch
                .then(|| unified_diff(&cache, limit, before.as_ref(), &after))
                .transpose()?,
        })
    }
}

fn with_digest(reference: &Reference, digest: &Digest) -> Reference {
    let mut reference = reference.clone();
    reference.digest = Some(digest.clone());
    reference
}
