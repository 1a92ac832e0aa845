//! A version's variants, each of which may have its own access and tools, and how those of two
//! versions differ.

use std::ops::ControlFlow;

use mcpdepot_manifests::{Access, Digest, Tag, artifact, diff};

use super::artifact::{Artifact, Config};
use super::{Catalogue, shortened};
use crate::db::Release;
use crate::error::{Error, Result};

/// The name of a variant that is not for one platform.
const ANY_PLATFORM: &str = "any";
/// The most bytes of text that a comparison has.
const MAX_COMPARISON_SIZE: usize = 1 << 20;

/// The fields after `digest` tell variants apart. So they are not read for a version that has no index.
pub(crate) struct Variant {
    pub platform: String,
    pub digest: Digest,
    /// What it may access, in a phrase that follows its name.
    pub access: String,
    is_unconfined: bool,
    has_tools: bool,
}

pub(crate) struct Variants {
    /// This is never empty.
    pub known: Vec<Variant>,
    /// Whether there are no others, which could not be read.
    pub is_complete: bool,
}

impl Variants {
    /// Whether a variant other than the one that is shown might run unconfined.
    pub(crate) fn may_have_unconfined(&self) -> bool {
        !self.is_complete || self.known.iter().any(|variant| variant.is_unconfined)
    }

    pub(crate) fn differ_in_access(&self) -> bool {
        self.known.windows(2).any(|pair| pair[0].access != pair[1].access)
    }

    pub(crate) fn named(&self, platform: &str) -> Option<&Variant> {
        self.known.iter().find(|variant| variant.platform == platform)
    }

    /// The variant to show if the reader has chosen none, which is one with tools if there is any.
    pub(crate) fn usual(&self) -> &Variant {
        self.known.iter().find(|variant| variant.has_tools).unwrap_or(&self.known[0])
    }
}

/// How some variants differ from those of an earlier version.
pub(crate) struct Difference {
    pub platforms: Vec<String>,
    /// The ways in which the access has grown.
    pub wider: Vec<String>,
    pub lines: Vec<String>,
}

pub(crate) struct Comparison {
    pub differences: Vec<Difference>,
    pub has_variants: bool,
    /// Whether all of both versions' configs was compared, and every difference is listed.
    pub is_whole: bool,
}

impl Catalogue {
    pub(crate) async fn variants(&self, release: &Release) -> Result<Variants> {
        let mut known = Vec::new();
        let note = async |artifact: Artifact<'_>| {
            let mut variant = Variant {
                platform: artifact
                    .platform
                    .as_ref()
                    .map_or(ANY_PLATFORM.to_owned(), ToString::to_string),
                digest: artifact.manifest.digest().clone(),
                access: String::new(),
                is_unconfined: false,
                has_tools: false,
            };
            if variant.digest != release.digest {
                let _memory = self.reserve_memory([&artifact]).await;
                let connector = artifact.config_or_annotations().await?.connector;
                let access = Access::of(&connector);
                variant.access = shortened(&access.summary(), 10_000);
                variant.is_unconfined = access.permissions.is_none();
                variant.has_tools = connector.tools.is_some();
            }
            known.push(variant);
            Ok(ControlFlow::Continue(()))
        };
        let is_complete = self.each_variant(&release.repository, &release.digest, note).await?;
        if known.is_empty() {
            Err(no_such_version(&release.tag))
        } else {
            Ok(Variants { known, is_complete })
        }
    }

    pub(super) async fn variant<'a>(
        &'a self,
        release: &'a Release,
        variant: &Variant,
    ) -> Result<Artifact<'a>> {
        self.artifact(&release.repository, &variant.digest)
            .await?
            .ok_or_else(|| no_such_version(&release.tag))
    }

    /// Compares each variant of `to` with the one that its platform got from `from`.
    pub(crate) async fn compare(&self, from: &Release, to: &Release) -> Result<Comparison> {
        let (old, new) = (self.variants(from).await?, self.variants(to).await?);
        let (mut differences, mut size) = (Vec::<Difference>::new(), 0);
        let mut is_whole = old.is_complete && new.is_complete;
        for after in &new.known {
            let before =
                old.named(&after.platform).or(old.named(ANY_PLATFORM)).unwrap_or(old.usual());
            let pair = [self.variant(from, before).await?, self.variant(to, after).await?];
            let _memory = self.reserve_memory(&pair).await;
            let Config { connector: was, is_whole: was_whole } =
                pair[0].config_or_annotations().await?;
            let Config { connector: is, is_whole: is_read } =
                pair[1].config_or_annotations().await?;
            let mut wider = Access::of(&is).beyond(&Access::of(&was));
            let mut lines = diff::lines(&diff::connectors(&was, &is));
            lines.extend(changed_layers(&pair));
            if let Some(same) =
                differences.iter_mut().find(|other| other.lines == lines && other.wider == wider)
            {
                same.platforms.push(after.platform.clone());
                continue;
            }
            wider.iter_mut().for_each(|phrase| *phrase = shortened(phrase, 10_000));
            lines.retain(|line| {
                size += line.len();
                size <= MAX_COMPARISON_SIZE
            });
            is_whole &= was_whole && is_read && size <= MAX_COMPARISON_SIZE;
            differences.push(Difference { platforms: vec![after.platform.clone()], wider, lines });
        }
        for gone in old.known.iter().filter(|variant| new.named(&variant.platform).is_none()) {
            let (platforms, lines) =
                (vec![gone.platform.clone()], vec!["- this variant".to_owned()]);
            differences.push(Difference { platforms, wider: Vec::new(), lines });
        }
        differences
            .retain(|difference| !difference.lines.is_empty() || !difference.wider.is_empty());
        Ok(Comparison {
            differences,
            has_variants: old.known.len().max(new.known.len()) > 1,
            is_whole,
        })
    }
}

fn changed_layers(pair: &[Artifact<'_>; 2]) -> impl Iterator<Item = String> {
    let kinds = [(artifact::CODE, "its own files"), (artifact::DEPS, "its dependencies")];
    kinds.into_iter().filter_map(|(kind, what)| {
        let [before, after] = pair.each_ref().map(|one| {
            one.manifest
                .layers()
                .iter()
                .filter(move |layer| layer.media_type == kind)
                .map(|layer| &layer.digest)
        });
        before.ne(after).then(|| format!("~ {what}"))
    })
}

pub(super) fn no_such_version(tag: &Tag) -> Error {
    Error::NotFound(format!("version {tag} of this connector"))
}
