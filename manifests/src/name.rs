//! The names of the OCI distribution API, as types that can only hold a valid one.

use std::fmt;

use crate::Digest;
use crate::validated::{NameError, name};

const PART: &str = r"[a-z0-9]+(?:(?:\.|_|__|-+)[a-z0-9]+)*";

name! {
    /// The first part of a repository's name, which owns it.
    Namespace, "namespace", PART, 255,
    "use lower-case letters and digits, joined by `.`, `_` or `-`"
}

name! {
    /// The name of an account on our registry.
    Username, "user name", PART, 64,
    "use up to 64 lower-case letters and digits, joined by `.`, `_` or `-`"
}

name! {
    /// The path of a repository within a registry, such as `acme/mcp/git`.
    Repository, "repository name", format!("{PART}(?:/{PART})*"), 255,
    "each part is lower-case letters and digits, joined by `.`, `_` or `-`, 255 characters in all"
}

name! {
    /// A name for a manifest within a repository.
    Tag, "tag", "[A-Za-z0-9_][A-Za-z0-9._-]*", 128,
    "use up to 128 letters, digits, `.`, `_` and `-`, not starting with `.` or `-`"
}

impl Repository {
    /// Its last part.
    pub fn name(&self) -> &str {
        self.0.rsplit_once('/').map_or(&self.0, |(_, last)| last)
    }

    /// The namespace that owns this repository.
    pub fn namespace(&self) -> Namespace {
        Namespace(self.0.split_once('/').map_or(&*self.0, |(first, _)| first).to_owned())
    }
}

impl Tag {
    /// The tag that a reference means when it has none.
    pub fn latest() -> Self {
        Self("latest".to_owned())
    }

    /// Reads a tag as people type it. A tag cannot hold `+`, so a version's is written `_`.
    pub fn from_typed(text: &str) -> Result<Self, NameError> {
        text.replace('+', "_").try_into()
    }

    /// Where a registry with no referrers API keeps the index of `subject`'s referrers.
    pub fn for_referrers_of(subject: &Digest) -> Self {
        Self(format!("{}-{:.64}", subject.algorithm().as_str(), subject.hex()))
    }

    /// The manifest that a tag is about, if it is such a tag, or with a suffix one of cosign 2's.
    pub fn subject(&self) -> Option<(Digest, Option<&str>)> {
        let (name, suffix) = self.0.split_once('.').unzip();
        Some((name.unwrap_or(&self.0).replacen('-', ":", 1).parse().ok()?, suffix))
    }
}

/// Which manifest of a repository is meant.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Selector {
    /// Whichever the tag points at now.
    Tag(Tag),
    /// Exactly this one.
    Digest(Digest),
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tag(tag) => tag.fmt(f),
            Self::Digest(digest) => digest.fmt(f),
        }
    }
}
