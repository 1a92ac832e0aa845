//! A version's variants, each of which may have its own access and tools.

use std::ops::ControlFlow;

use mcpdepot_manifests::connector::Platform;
use mcpdepot_manifests::{Access, Digest, Tag, diff};

use super::Catalogue;
use super::artifact::Artifact;
use crate::db::Release;
use crate::error::{Error, Result};
use crate::search::shortened;

/// Once a request has read this many bytes of one version's configs, it reads no more of them.
pub(super) const MAX_CONFIG_BYTES: u64 = 8 << 20;
/// The most characters in a description of access.
pub(super) const MAX_PHRASE_LENGTH: usize = 10_000;

pub(crate) struct Variant {
    pub(super) platform: Option<Platform>,
    pub digest: Digest,
    /// This is `None` for a version that has no index, since there is nothing to tell apart.
    traits: Option<Traits>,
}

struct Traits {
    access: String,
    /// The hash of `access` before it was shortened.
    access_hash: Digest,
    is_confined: bool,
    has_tools: bool,
}

impl Variant {
    pub(crate) fn name(&self) -> String {
        self.platform.as_ref().map_or("any".to_owned(), ToString::to_string)
    }

    /// What it may access, in a phrase such as `runs confined: no network`.
    pub(crate) fn access(&self) -> &str {
        self.traits.as_ref().map_or("", |traits| &traits.access)
    }
}

pub(crate) struct Variants {
    /// In the order of the index. This is never empty.
    pub known: Vec<Variant>,
    /// Whether there are no others, which could not be read.
    pub is_complete: bool,
}

impl Variants {
    fn traits(&self) -> impl Iterator<Item = &Traits> {
        self.known.iter().filter_map(|variant| variant.traits.as_ref())
    }

    /// Whether a variant other than the one that is shown might run unconfined.
    pub(crate) fn may_have_unconfined(&self) -> bool {
        !self.is_complete || self.traits().any(|traits| !traits.is_confined)
    }

    pub(crate) fn differ_in_access(&self) -> bool {
        self.traits().zip(self.traits().skip(1)).any(|(a, b)| a.access_hash != b.access_hash)
    }

    pub(crate) fn named(&self, name: &str) -> Option<&Variant> {
        self.known.iter().find(|variant| variant.name() == name)
    }

    /// The variant to show if the reader has chosen none, which is one with tools if there is any.
    pub(crate) fn usual(&self) -> &Variant {
        let has_tools = |variant: &&Variant| variant.traits.as_ref().is_some_and(|it| it.has_tools);
        self.known.iter().find(has_tools).unwrap_or(&self.known[0])
    }

    /// The variant that a client gets on `platform`. `None` stands for all other platforms.
    pub(super) fn on(&self, platform: Option<&Platform>) -> Option<&Variant> {
        diff::variant_on(platform, &self.known, |variant| variant.platform.as_ref())
    }
}

impl Catalogue {
    pub(crate) async fn variants(&self, release: &Release) -> Result<Variants> {
        let (mut known, mut bytes, mut has_read_all) = (Vec::new(), 0_u64, true);
        let note = async |artifact: Artifact<'_>| {
            let (digest, mut traits) = (artifact.manifest.digest().clone(), None);
            if digest != release.digest {
                let _memory = self.reserve_memory([&artifact]).await;
                let config = artifact.config_or_annotations().await?;
                let access = Access::of(&config.connector);
                let summary = access.summary();
                traits = Some(Traits {
                    access: shortened(&summary, MAX_PHRASE_LENGTH),
                    access_hash: Digest::of(summary.as_bytes()),
                    is_confined: access.permissions.is_some(),
                    has_tools: config.connector.tools.is_some(),
                });
                has_read_all &= config.is_whole;
            }
            bytes = bytes.saturating_add(artifact.config_size());
            known.push(Variant { platform: artifact.platform, digest, traits });
            Ok(if bytes < MAX_CONFIG_BYTES {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            })
        };
        let has_seen_all = self.each_variant(&release.repository, &release.digest, note).await?;
        if known.is_empty() {
            return Err(no_such_version(&release.tag));
        }
        Ok(Variants { known, is_complete: has_seen_all && has_read_all })
    }

    pub(super) async fn variant<'a>(
        &'a self,
        release: &'a Release,
        variant: &Variant,
    ) -> Result<Artifact<'a>> {
        let artifact = self.artifact(&release.repository, &variant.digest).await?;
        artifact.ok_or_else(|| no_such_version(&release.tag))
    }
}

pub(super) fn no_such_version(tag: &Tag) -> Error {
    Error::NotFound(format!("version {tag} of this connector"))
}
