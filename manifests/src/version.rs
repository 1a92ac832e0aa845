//! Choosing among a connector's versions.
//!
//! Semantic versioning ranks `1.0.0` and `1.0.0+x` alike, although they are different content. So
//! build metadata never makes a version newer, and is chosen only when the user names it.

use std::fmt;
use std::str::FromStr;

use semver::{Op, Version, VersionReq};

use crate::Tag;

/// The versions that a user asks for, written as in Cargo. The default is any stable version.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Requirement {
    range: VersionReq,
    /// The one version that was spelled out after `=`, or with build metadata.
    named: Option<Version>,
}

impl Requirement {
    /// `version` and all that are compatible with it.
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

    /// Whether `version` meets it.
    pub fn matches(&self, version: &Version) -> bool {
        let only =
            self.named.as_ref().filter(|named| is_exact(&self.range) && !named.build.is_empty());
        self.range.matches(version) && only.is_none_or(|only| only == version)
    }

    /// The highest of `tags` that meets it. Of those that differ only in build metadata, it is the
    /// one that was named, else `current`, else the one with none.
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
        // A tag cannot hold `+`, so people also see it, and copy it, as `_`.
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
