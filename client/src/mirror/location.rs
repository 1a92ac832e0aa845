//! Parsing a mirror's source, target and filters, and mapping the source's repository names to the
//! target's.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use globset::{Glob, GlobMatcher};
use mcpdepot_manifests::{Digest, Namespace, Reference, ReferenceError, Registry, Repository, Tag};

use super::MirrorError;

#[derive(Clone, Debug)]
pub(crate) enum Location {
    Registry(Registry, Subset),
    /// An OCI image layout: a folder, or a tar of one.
    Layout(PathBuf),
}

/// The part of a registry that a location refers to.
#[derive(Clone, Debug)]
pub(crate) enum Subset {
    All,
    Namespace(Namespace),
    Repository { name: Repository, tag: Option<Tag>, digest: Option<Digest> },
}

impl FromStr for Location {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let usage = || {
            "write HOST, HOST/NAMESPACE/, a reference that includes its registry, or oci:PATH"
                .to_owned()
        };
        if let Some(path) = text.strip_prefix("oci:") {
            return std::path::absolute(path).map(Self::Layout).map_err(|_| usage());
        }
        if text.ends_with(".tar") && !text.contains(':') {
            return Err(format!("write oci:{text}"));
        }
        // To reuse the reference parser, turn a registry or a namespace into a reference by
        // appending a dummy name.
        let path = text.split_once("://").map_or(text, |(_, rest)| rest);
        let is_prefix = text.ends_with('/') || !path.contains('/');
        let full =
            if is_prefix { format!("{}/x", text.trim_end_matches('/')) } else { text.to_owned() };
        let Reference { registry, repository, tag, digest, .. } =
            full.parse().map_err(|error| match error {
                ReferenceError::Path(_) => "write oci: before a path".to_owned(),
                other => other.to_string(),
            })?;
        let subset = match repository.as_str().matches('/').count() {
            _ if !is_prefix => Subset::Repository { name: repository, tag, digest },
            0 => Subset::All,
            1 => Subset::Namespace(repository.namespace()),
            _ => return Err(usage()),
        };
        Ok(Self::Registry(registry.ok_or_else(usage)?, subset))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Layout(path) => write!(f, "oci:{}", path.display()),
            Self::Registry(registry, Subset::All) => registry.fmt(f),
            Self::Registry(registry, Subset::Namespace(name)) => write!(f, "{registry}/{name}/"),
            Self::Registry(registry, Subset::Repository { name, tag, digest }) => {
                write!(f, "{registry}/{name}")?;
                tag.iter().try_for_each(|tag| write!(f, ":{tag}"))?;
                digest.iter().try_for_each(|digest| write!(f, "@{digest}"))
            }
        }
    }
}

impl Location {
    pub(super) fn subset(&self) -> &Subset {
        match self {
            Self::Registry(_, subset) => subset,
            Self::Layout(_) => &Subset::All,
        }
    }
}

impl Subset {
    /// Returns the tag and the digest that this subset names, if any.
    pub(super) fn selection(&self) -> (Option<&Tag>, Option<&Digest>) {
        match self {
            Self::Repository { tag, digest, .. } => (tag.as_ref(), digest.as_ref()),
            _ => (None, None),
        }
    }

    pub(super) fn contains(&self, repository: &Repository) -> bool {
        match self {
            Self::All => true,
            Self::Namespace(namespace) => repository.namespace() == *namespace,
            Self::Repository { name, .. } => name == repository,
        }
    }

    /// Returns the name that `repository`, which is in the subset `source`, gets in this target
    /// subset. For example, `acme/mcp/wiki`:
    /// - keeps its name if the target is a whole registry, or the namespace `acme`;
    /// - becomes `corp/mcp/wiki` in the namespace `corp`, if the source is a namespace or a
    ///   repository;
    /// - becomes `corp/acme/mcp/wiki` in the namespace `corp`, if the source is a whole registry;
    /// - gets the target's name if the target is a repository.
    pub(super) fn name_for(
        &self,
        repository: &Repository,
        source: &Self,
    ) -> Result<Repository, MirrorError> {
        let name = match (self, source) {
            (Self::Repository { name, .. }, _) => return Ok(name.clone()),
            _ if self.contains(repository) => return Ok(repository.clone()),
            (Self::Namespace(namespace), Self::All) => format!("{namespace}/{repository}"),
            (Self::Namespace(namespace), _) => {
                format!(
                    "{namespace}/{}",
                    repository
                        .as_str()
                        .split_once('/')
                        .map_or(repository.as_str(), |(_, rest)| rest)
                )
            }
            (Self::All, _) => repository.to_string(),
        };
        name.parse().map_err(MirrorError::Name)
    }
}

/// A pattern of the form `REPOSITORY[:TAG]`, in which `*` matches anything.
#[derive(Clone, Debug)]
pub(crate) struct Pattern {
    repository: GlobMatcher,
    tag: Option<GlobMatcher>,
}

impl FromStr for Pattern {
    type Err = globset::Error;

    fn from_str(text: &str) -> Result<Self, globset::Error> {
        let (repository, tag) =
            text.split_once(':').map_or((text, None), |(name, tag)| (name, Some(tag)));
        let glob = |text: &str| Glob::new(text).map(|glob| glob.compile_matcher());
        Ok(Self { repository: glob(repository)?, tag: tag.map(glob).transpose()? })
    }
}

/// Which of the source's names are mirrored.
#[derive(Clone, Debug, Default)]
pub(crate) struct Filter {
    pub include: Vec<Pattern>,
    pub exclude: Vec<Pattern>,
}

impl Filter {
    /// Whether the filter can include any tag of `repository`.
    pub(super) fn may_include(&self, repository: &Repository) -> bool {
        let names = |pattern: &Pattern| pattern.repository.is_match(repository.as_str());
        (self.include.is_empty() || self.include.iter().any(names))
            && !self.exclude.iter().any(|pattern| pattern.tag.is_none() && names(pattern))
    }

    /// Whether the filter includes `tag`. If `tag` is `None`, this returns whether it includes the
    /// repository's untagged manifests.
    pub(super) fn includes(&self, repository: &Repository, tag: Option<&Tag>) -> bool {
        let names = |pattern: &Pattern| {
            pattern.repository.is_match(repository.as_str())
                && pattern
                    .tag
                    .as_ref()
                    .is_none_or(|glob| tag.is_some_and(|tag| glob.is_match(tag.as_str())))
        };
        (self.include.is_empty() || self.include.iter().any(names))
            && !self.exclude.iter().any(names)
    }
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (sign, patterns) in [('+', &self.include), ('-', &self.exclude)] {
            for Pattern { repository, tag } in patterns {
                write!(f, " {sign}{}", repository.glob())?;
                tag.iter().try_for_each(|tag| write!(f, ":{}", tag.glob()))?;
            }
        }
        Ok(())
    }
}
