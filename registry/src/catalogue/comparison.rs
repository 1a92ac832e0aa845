//! How two versions differ, on each platform.

use std::collections::BTreeSet;

use mcpdepot_manifests::diff::Named;
use mcpdepot_manifests::escape::revealed;
use mcpdepot_manifests::packages::PackageInventory;
use mcpdepot_manifests::{Access, diff};

use super::Catalogue;
use super::artifact::Artifact;
use super::files::FileComparison;
use super::variants::{MAX_CONFIG_BYTES, MAX_PHRASE_LENGTH};
use crate::db::Release;
use crate::error::Result;
use crate::search::shortened;

/// The most bytes of text that a comparison has.
const MAX_TEXT_SIZE: usize = 1 << 20;
/// Roughly how much is read to learn of one package.
const BYTES_FOR_EACH_PACKAGE: u64 = 200;
const UNLISTED_FILES: &str = "(some of its files could not be compared here)";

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
    /// What the newer version may access, with one phrase for each way in which its variants differ.
    pub access: BTreeSet<String>,
    /// Whether `access` covers every variant.
    pub knows_all_access: bool,
    pub has_variants: bool,
    /// Whether all of both versions was compared, and every difference is listed.
    pub is_whole: bool,
    text_size: usize,
    bytes_read: u64,
}

impl Comparison {
    fn new(platforms: usize, is_whole: bool) -> Self {
        let (differences, has_variants) = (Vec::new(), platforms > 1);
        Self {
            differences,
            access: BTreeSet::new(),
            knows_all_access: is_whole,
            has_variants,
            is_whole,
            text_size: 0,
            bytes_read: 0,
        }
    }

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
    /// Compares each new variant with the old one for its platform. If a platform has lost its
    /// variant, this compares that with the one that a client now gets there.
    pub(crate) async fn compare(&self, from: &Release, to: &Release) -> Result<Comparison> {
        let (old, new) = (self.variants(from).await?, self.variants(to).await?);
        let dropped = old.known.iter().filter(|variant| new.named(&variant.name()).is_none());
        let own = new.known.iter().map(|variant| (variant, Some(variant)));
        let named: Vec<_> = own
            .chain(dropped.map(|variant| (variant, new.on(variant.platform.as_ref()))))
            .collect();
        let mut comparison = Comparison::new(named.len(), old.is_complete && new.is_complete);
        let mut files = FileComparison::new(self, &to.repository);
        for (variant, after) in named {
            let (platform, mut difference) = (variant.platform.as_ref(), Difference::default());
            let before = old.on(platform);
            match after {
                None => difference.lines.push("- this platform is no longer supported".to_owned()),
                Some(after) => {
                    let nearest = self.variant(from, before.unwrap_or(&old.known[0])).await?;
                    let after = self.variant(to, after).await?;
                    difference = self
                        .difference(Some(&nearest), &after, &mut comparison, &mut files)
                        .await?;
                    if before.is_none() {
                        let other = old.known[0].name();
                        let line =
                            format!("+ this platform is new, so it is compared with {other}");
                        difference.lines.insert(0, line);
                    }
                }
            }
            comparison.add(variant.name(), difference);
        }
        Ok(comparison)
    }

    /// Lists all that a connector's first version has, as additions.
    pub(crate) async fn additions(&self, first: &Release) -> Result<Comparison> {
        let variants = self.variants(first).await?;
        let mut comparison = Comparison::new(variants.known.len(), variants.is_complete);
        let mut files = FileComparison::new(self, &first.repository);
        for variant in &variants.known {
            let artifact = self.variant(first, variant).await?;
            let difference = self.difference(None, &artifact, &mut comparison, &mut files).await?;
            comparison.add(variant.name(), difference);
        }
        Ok(comparison)
    }

    async fn difference(
        &self,
        before: Option<&Artifact<'_>>,
        after: &Artifact<'_>,
        comparison: &mut Comparison,
        files: &mut FileComparison<'_>,
    ) -> Result<Difference> {
        if comparison.bytes_read >= 2 * MAX_CONFIG_BYTES {
            (comparison.is_whole, comparison.knows_all_access) = (false, false);
            return Ok(Difference::default());
        }
        let both = || before.into_iter().chain([after]);
        comparison.bytes_read =
            both().map(Artifact::config_size).fold(comparison.bytes_read, u64::saturating_add);
        let old_packages = self.dependencies(before, comparison).await?;
        let new_packages = self.dependencies(Some(after), comparison).await?;
        let packages = old_packages.zip(new_packages);
        let same_versions = packages.as_ref().is_none_or(|(old, new)| old == new);
        let files = files.compare([before, Some(after)], same_versions).await?;
        comparison.is_whole &= packages.is_some() && files.is_whole;

        let _memory = self.reserve_memory(both()).await;
        let new = after.config_or_annotations().await?;
        comparison.is_whole &= new.is_whole;
        comparison.knows_all_access &= new.is_whole;
        let access = Access::of(&new.connector);
        comparison.access.insert(shortened(&revealed(&access.summary()), MAX_PHRASE_LENGTH));
        let (mut changes, wider) = match before {
            None => (diff::additions(&new.connector), Vec::new()),
            Some(before) => {
                let old = before.config_or_annotations().await?;
                comparison.is_whole &= old.is_whole;
                let wider = access.beyond(&Access::of(&old.connector));
                (diff::connectors(&old.connector, &new.connector), wider)
            }
        };
        changes
            .extend(packages.iter().flat_map(|(old, new)| diff::compare("dependency", old, new)));
        changes.extend(files.changes);
        let mut lines = diff::lines(&changes);
        lines.extend((!files.is_whole).then(|| UNLISTED_FILES.to_owned()));
        let wider =
            wider.iter().map(|text| shortened(&revealed(text), MAX_PHRASE_LENGTH)).collect();
        Ok(Difference { platforms: Vec::new(), wider, lines })
    }

    /// The versions of each package that a variant has installed, if they are all known.
    async fn dependencies(
        &self,
        variant: Option<&Artifact<'_>>,
        comparison: &mut Comparison,
    ) -> Result<Option<Named>> {
        let Some(variant) = variant else { return Ok(Some(Named::new())) };
        let (_slot, mut inventory) =
            (self.inventories.acquire().await, PackageInventory::default());
        if !self.add_packages(variant, &mut inventory).await? {
            return Ok(None);
        }
        comparison.bytes_read += inventory.packages.len() as u64 * BYTES_FOR_EACH_PACKAGE;
        let copies = inventory.packages.into_values().flatten();
        let named =
            copies.filter_map(|it| diff::dependency_at(&it.path, || Some(it.package.version)));
        Ok(Some(diff::versions_by_name(named)))
    }
}
