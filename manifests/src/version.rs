//! The version rules: which tags are versions, which one `latest` follows, and which one a
//! requirement selects.
//!
//! Semantic versioning ranks `1.0.0` and `1.0.0+x` the same, although their content may differ. So
//! build metadata never makes a version newer, and a requirement prefers the version without it.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use semver::{Op, Version, VersionReq};

use crate::Tag;

impl Tag {
    /// Parses the tag as a semantic version. Returns `None` for other tags, such as `1.2` and
    /// `v1.2.0`.
    pub fn version(&self) -> Option<Version> {
        self.as_str().replacen('_', "+", 1).parse().ok()
    }

    /// Text that sorts in the same order as stable versions do, or `None` for any other tag. The
    /// server stores it in its database, so its format must not change.
    pub fn stable_rank(&self) -> Option<String> {
        let Version { major, minor, patch, pre, .. } = self.version()?;
        pre.is_empty().then(|| format!("{major:020}.{minor:020}.{patch:020} {self}"))
    }

    /// The tag that `latest` follows: the highest version that is not a pre-release.
    pub fn highest_stable<'a>(tags: impl IntoIterator<Item = &'a Tag>) -> Option<&'a Tag> {
        tags.into_iter().filter_map(|tag| Some((tag.stable_rank()?, tag))).max().map(|(_, tag)| tag)
    }
}

/// Chooses the stable version among `good` to use in place of `bad`. A compatible version is
/// preferred, and then the next higher one. With no `bad` version, this is the highest.
pub fn nearest<'a>(good: impl IntoIterator<Item = &'a Tag>, bad: Option<&Tag>) -> Option<&'a Tag> {
    let Some(bad) = bad.and_then(Tag::version) else { return Tag::highest_stable(good) };
    let line = |version: &Version| (version.major, (version.major == 0).then_some(version.minor));
    let stable = good.into_iter().filter_map(|tag| Some((tag.version()?, tag)));
    let preference = |(version, _): &(Version, _)| {
        let higher = (*version > bad).then(|| std::cmp::Reverse(version.clone()));
        (line(version) == line(&bad), higher, version.clone())
    };
    stable.filter(|(version, _)| version.pre.is_empty()).max_by_key(preference).map(|(_, tag)| tag)
}

/// The word for a revoked version in [`Versions::refused`].
pub const REVOKED: &str = "revoked";

/// The versions of one repository.
#[derive(Debug, Default)]
pub struct Versions {
    /// Each version, with the reason why it was yanked, if it was.
    pub all: BTreeMap<Tag, Option<String>>,
    /// The versions that this machine would refuse, each with a word that says why.
    pub refused: BTreeMap<Tag, &'static str>,
}

impl Versions {
    /// Collects the `tags` that are versions. `yanked` maps each yanked tag to the reason.
    pub fn new(tags: Vec<Tag>, mut yanked: BTreeMap<Tag, String>) -> Self {
        let versions = tags.into_iter().filter(|tag| tag.version().is_some());
        let all = versions.map(|tag| (tag.clone(), yanked.remove(&tag))).collect();
        Self { all, refused: BTreeMap::new() }
    }

    /// The versions that are neither yanked nor refused.
    pub fn usable(&self) -> impl Iterator<Item = &Tag> {
        self.all.keys().filter(|tag| self.objection(tag).is_none())
    }

    fn objection(&self, tag: &Tag) -> Option<&'static str> {
        self.refused.get(tag).copied().or(self.yank_reason(tag).map(|_| "yanked"))
    }

    /// The reason why `tag` was yanked, if it was.
    pub fn yank_reason(&self, tag: &Tag) -> Option<&str> {
        self.all.get(tag)?.as_deref()
    }

    /// Each version as it is shown to the user, such as `1.2.0 (yanked)`, from newest to oldest.
    pub fn newest_first(&self) -> Vec<String> {
        let mut all: Vec<_> =
            self.all.keys().filter_map(|tag| Some((tag.version()?, self.objection(tag)))).collect();
        all.sort();
        let shown = |(version, objection): (Version, Option<_>)| match objection {
            Some(objection) => format!("{version} ({objection})"),
            None => version.to_string(),
        };
        all.into_iter().rev().map(shown).collect()
    }
}

/// The versions that a user asks for, written as in Cargo. The default is any stable version.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Requirement {
    range: VersionReq,
    /// The exact version, if the requirement spells one out after `=` or with build metadata.
    named: Option<Version>,
}

impl Requirement {
    /// A requirement that matches `version` and every later version that is compatible with it.
    pub fn compatible_with(version: &Version) -> Self {
        let Version { major, minor, patch, pre, .. } = version.clone();
        let caret = semver::Comparator {
            op: Op::Caret,
            major,
            minor: Some(minor),
            patch: Some(patch),
            pre,
        };
        Self { range: [caret].into_iter().collect(), named: None }
    }

    /// Whether `version` meets the requirement.
    pub fn matches(&self, version: &Version) -> bool {
        let only =
            self.named.as_ref().filter(|named| is_exact(&self.range) && !named.build.is_empty());
        self.range.matches(version) && only.is_none_or(|only| only == version)
    }

    /// Returns the highest of `tags` that meets the requirement. Among versions that differ only in
    /// build metadata, it prefers the one that the requirement names, then `current`, and then the
    /// one without build metadata.
    pub fn best<'a>(
        &self,
        tags: impl IntoIterator<Item = &'a Tag>,
        current: Option<&'a Tag>,
    ) -> Option<&'a Tag> {
        let matching =
            |tag: &'a Tag| Some((tag.version().filter(|version| self.matches(version))?, tag));
        let is_named = |version: &Version| self.named.as_ref() == Some(version);
        let preference = |version: &Version| {
            (is_named(version), version.build.is_empty(), version.build.clone())
        };
        let (version, tag) = tags.into_iter().filter_map(matching).max_by(|(a, _), (b, _)| {
            a.cmp_precedence(b).then_with(|| preference(a).cmp(&preference(b)))
        })?;
        let stays = |(current, _): &(Version, _)| {
            current.cmp_precedence(&version).is_eq() && !is_named(&version)
        };
        Some(current.and_then(matching).filter(stays).map_or(tag, |(_, current)| current))
    }
}

fn is_exact(range: &VersionReq) -> bool {
    matches!(&range.comparators[..], [only] if only.op == Op::Exact)
}

/// Whether both tags are versions, and `tag` is the higher one.
pub fn is_newer(tag: &Tag, than: &Tag) -> bool {
    tag.version().zip(than.version()).is_some_and(|(a, b)| a.cmp_precedence(&b).is_gt())
}

impl FromStr for Requirement {
    type Err = semver::Error;

    fn from_str(text: &str) -> Result<Self, semver::Error> {
        // A tag has `_` in place of `+`, and people may copy a version from a tag.
        let text = text.trim().trim_start_matches('v').replacen('_', "+", 1);
        let range = text.parse()?;
        let named = text.trim_start_matches(['=', '^', '~', ' ']).parse::<Version>().ok();
        let named = named.filter(|named| is_exact(&range) || !named.build.is_empty());
        Ok(Self { range, named })
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.named.as_ref().filter(|named| !named.build.is_empty()) {
            Some(named) => write!(f, "{}+{}", self.range, named.build),
            None => self.range.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn latest_follows_the_highest_stable_version_and_no_other_tag() {
        let tags = ["1.9.0", "1.10.0_b1", "2.0.0-rc.1", "v3.0.0", "4.0", "dev"];
        let tags = tags.map(|tag| tag.parse::<Tag>().unwrap());
        assert_eq!(Tag::highest_stable(&tags).unwrap().as_str(), "1.10.0_b1");
        assert_eq!(Tag::highest_stable(&tags[2..]), None);
    }

    #[test]
    fn the_nearest_version_is_compatible_if_possible_and_then_the_next_higher_one() {
        let cases = [
            ("1.0.0 1.2.0 1.3.0 2.0.0", "1.2.0"),
            ("0.9.0 1.0.0 1.0.1 1.2.0-rc.1 2.0.0", "1.0.1"),
            ("0.9.0 2.0.0 3.0.0", "2.0.0"),
            ("0.8.0 0.9.0 dev", "0.9.0"),
        ];
        for (good, expected) in cases {
            let good: Vec<Tag> = good.split(' ').map(|tag| tag.parse().unwrap()).collect();
            assert_eq!(nearest(&good, Some(&"1.1.0".parse().unwrap())).unwrap().as_str(), expected);
        }
    }
}
