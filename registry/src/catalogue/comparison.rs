//! How two versions differ, on each platform.

use mcpdepot_manifests::oci::Manifest;
use mcpdepot_manifests::{Access, Digest, artifact, diff};

use super::Catalogue;
use super::artifact::Artifact;
use super::variants::{MAX_CONFIG_BYTES, MAX_PHRASE_LENGTH};
use crate::db::Release;
use crate::error::Result;
use crate::search::shortened;

/// The most bytes of text that a comparison has.
const MAX_TEXT_SIZE: usize = 1 << 20;

/// What has changed on some platforms.
#[derive(Default)]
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
    text_size: usize,
    config_bytes: u64,
}

impl Comparison {
    fn add(&mut self, platform: String, mut new: Difference) {
        let is_same =
            |other: &&mut Difference| other.lines == new.lines && other.wider == new.wider;
        if let Some(same) = self.differences.iter_mut().find(is_same) {
            same.platforms.push(platform);
        } else if !new.lines.is_empty() || !new.wider.is_empty() {
            new.lines.retain(|line| {
                self.text_size += line.len();
                self.text_size <= MAX_TEXT_SIZE
            });
            self.is_whole &= self.text_size <= MAX_TEXT_SIZE;
            self.differences.push(Difference { platforms: vec![platform], ..new });
        }
    }
}

impl Catalogue {
    /// For each platform that either version names, compares the variants that a client gets there.
    pub(crate) async fn compare(&self, from: &Release, to: &Release) -> Result<Comparison> {
        let (old, new) = (self.variants(from).await?, self.variants(to).await?);
        let dropped = old.known.iter().filter(|variant| new.named(&variant.name()).is_none());
        let named: Vec<_> = new.known.iter().chain(dropped).collect();
        let mut comparison = Comparison {
            differences: Vec::new(),
            has_variants: named.len() > 1,
            is_whole: old.is_complete && new.is_complete,
            text_size: 0,
            config_bytes: 0,
        };
        for variant in named {
            let (platform, mut difference) = (variant.platform.as_ref(), Difference::default());
            let before = old.on(platform);
            match new.on(platform) {
                None => difference.lines.push("- this platform".to_owned()),
                Some(after) => {
                    let nearest = before.unwrap_or(old.usual());
                    let pair = [self.variant(from, nearest).await?, self.variant(to, after).await?];
                    difference = self.difference(&pair, &mut comparison).await?;
                    difference.lines.extend(before.is_none().then(|| "+ this platform".to_owned()));
                }
            }
            comparison.add(variant.name(), difference);
        }
        Ok(comparison)
    }

    async fn difference(
        &self,
        pair: &[Artifact<'_>; 2],
        comparison: &mut Comparison,
    ) -> Result<Difference> {
        let [before, after] = pair;
        if comparison.config_bytes >= 2 * MAX_CONFIG_BYTES {
            comparison.is_whole = false;
            return Ok(Difference::default());
        }
        let sizes = pair.iter().map(Artifact::config_size);
        comparison.config_bytes = sizes.fold(comparison.config_bytes, u64::saturating_add);
        let _memory = self.reserve_memory(pair).await;
        let (old, new) =
            (before.config_or_annotations().await?, after.config_or_annotations().await?);
        comparison.is_whole &= old.is_whole && new.is_whole;

        let mut lines = diff::lines(&diff::connectors(&old.connector, &new.connector));
        let parts = layers(&before.manifest).into_iter().zip(layers(&after.manifest));
        lines.extend(
            parts.filter(|(old, new)| old != new).map(|((what, _), _)| format!("~ {what}")),
        );
        let wider = Access::of(&new.connector).beyond(&Access::of(&old.connector));
        let wider = wider.iter().map(|phrase| shortened(phrase, MAX_PHRASE_LENGTH)).collect();
        Ok(Difference { platforms: Vec::new(), wider, lines })
    }
}

fn layers(manifest: &Manifest) -> [(&'static str, Vec<&Digest>); 2] {
    [
        ("its own files", artifact::code_layers(manifest).map(|layer| &layer.digest).collect()),
        ("its dependencies", artifact::deps_layers(manifest).map(|layer| &layer.digest).collect()),
    ]
}
