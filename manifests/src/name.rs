//! The names that the OCI distribution API uses, as types that can hold only valid values.

use std::fmt;

use crate::Digest;
use crate::validated::{NameError, name};

const PART: &str = r"[a-z0-9]+(?:(?:\.|_|__|-+)[a-z0-9]+)*";

name! {
    /// The first part of a repository's name, such as `acme`. A namespace owns its repositories.
    Namespace, "namespace", PART, 255,
    "use lower-case letters and digits, joined by `.`, `_` or `-`"
}

name! {
    /// The name of an account on an mcpdepot registry.
    Username, "user name", PART, 64,
    "use up to 64 lower-case letters and digits, joined by `.`, `_` or `-`"
}

name! {
    /// The name of a group of users. It is free text, because identity providers choose it.
    Group, "group name", r"[^\s\p{Cc}](?:\P{Cc}*[^\s\p{Cc}])?", 255,
    "use one line of up to 255 bytes, with no space at either end"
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
    /// The last part of the path, such as `git` in `acme/mcp/git`.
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

    /// Parses a tag that a user typed. A tag cannot contain `+`, so each `+` is replaced with `_`.
    pub fn from_typed(text: &str) -> Result<Self, NameError> {
        text.replace('+', "_").try_into()
    }

    /// The tag under which a registry with no referrers API stores the index of `subject`'s
    /// referrers.
    pub fn for_referrers_of(subject: &Digest) -> Self {
        Self(format!("{}-{:.64}", subject.algorithm().as_str(), subject.hex()))
    }

    /// If the tag is derived from a digest, returns that digest and the tag's suffix. The tag of a
    /// referrers index, `sha256-…`, has no suffix. The tags of cosign 2 have one, as in
    /// `sha256-….sig`.
    pub fn subject(&self) -> Option<(Digest, Option<&str>)> {
        let (name, suffix) = self.0.split_once('.').unzip();
        Some((name.unwrap_or(&self.0).replacen('-', ":", 1).parse().ok()?, suffix))
    }
}

/// Identifies a manifest within a repository.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Selector {
    /// The manifest that the tag currently points to.
    Tag(Tag),
    /// The manifest with this digest.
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
