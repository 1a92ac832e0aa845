//! The parser for references: `[scheme://][host[:port]/]namespace/mcp/name[:tag][@digest]`.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::text::is_absolute_path;
use crate::{Digest, NameError, Repository, Selector, Tag};

/// Why some text is not a reference.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReferenceError {
    /// The text is a local path.
    #[error("{0:?} is a local path, not a reference such as `acme/mcp/git:1.0.0`")]
    Path(String),
    /// The text starts with `npm:`, `pypi:` or `oci:`.
    #[error("{0:?} names a package or an OCI layout, not a reference such as `acme/mcp/git:1.0.0`")]
    Package(String),
    /// The text ends before the connector's name, as in `acme/mcp`.
    #[error("the connector's name is missing from {0:?}: write `namespace/mcp/name`")]
    NameMissing(String),
    /// The registry's address is malformed.
    #[error("the registry's address is not valid: write `host`, `host:port` or `http://host:port`")]
    Registry,
    /// The repository, the tag or the digest is malformed.
    #[error(transparent)]
    Name(#[from] NameError),
}

/// A registry's address: a host name, an optional port, and whether to use plain HTTP.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Registry {
    host: String,
    port: Option<u16>,
    plain_http: bool,
}

impl Registry {
    /// `host` or `host:port`.
    pub fn authority(&self) -> String {
        self.port.map_or_else(|| self.host.clone(), |port| format!("{}:{port}", self.host))
    }

    /// `http` or `https`.
    pub fn scheme(&self) -> &'static str {
        if self.plain_http { "http" } else { "https" }
    }

    /// Whether the registry is on this machine.
    pub fn is_loopback(&self) -> bool {
        let address = self.host.trim_matches(['[', ']']).parse::<IpAddr>();
        self.host == "localhost" || address.is_ok_and(|address| address.is_loopback())
    }

    /// The same address, over plain HTTP.
    pub fn insecure(self) -> Self {
        Self { plain_http: true, ..self }
    }

    /// The same registry with `localhost` replaced by `127.0.0.1`, so that a login stored for one
    /// of the two also works for the other.
    pub fn canonical(&self) -> Self {
        let host = if self.host == "localhost" { "127.0.0.1" } else { &self.host };
        Self { host: host.to_owned(), ..self.clone() }
    }
}

impl Default for Registry {
    fn default() -> Self {
        Self { host: "127.0.0.1".to_owned(), port: Some(5750), plain_http: true }
    }
}

impl FromStr for Registry {
    type Err = ReferenceError;

    fn from_str(text: &str) -> Result<Self, ReferenceError> {
        let text = text.trim().to_ascii_lowercase();
        let (plain_http, authority) = match text.split_once("://") {
            Some(("http", rest)) => (Some(true), rest),
            Some(("https", rest)) => (Some(false), rest),
            Some(_) => return Err(ReferenceError::Registry),
            None => (None, &*text),
        };
        let authority = authority.trim_end_matches('/');
        let (host, port) = match authority.rsplit_once(':') {
            Some((host, port)) if !port.ends_with(']') => {
                (host, Some(port.parse().map_err(|_| ReferenceError::Registry)?))
            }
            _ => (authority, None),
        };
        if !is_host(host) {
            return Err(ReferenceError::Registry);
        }
        let mut registry = Self { host: host.to_owned(), port, plain_http: false };
        registry.plain_http = plain_http.unwrap_or_else(|| registry.is_loopback());
        Ok(registry)
    }
}

fn is_host(host: &str) -> bool {
    let is_label = |label: &str| {
        label.starts_with(|c: char| c.is_ascii_alphanumeric())
            && label.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'))
    };
    match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(address) => address.parse::<Ipv6Addr>().is_ok(),
        None => host.split('.').all(is_label),
    }
}

/// Whether the first component of a reference without a scheme is a registry's address rather than
/// a namespace. For example, `ghcr.io`, `depot:5750` and `localhost` are, and `acme` is not.
fn looks_like_registry(part: &str) -> bool {
    !is_package(part) && (part.contains(['.', ':']) || part.eq_ignore_ascii_case("localhost"))
}

fn is_package(text: &str) -> bool {
    ["npm:", "pypi:", "oci:"].iter().any(|prefix| text.starts_with(prefix))
}

impl fmt::Display for Registry {
    /// Omits the scheme if the address parses back to the same registry without it. For example,
    /// `example.com` needs no scheme, but `http://example.com` and `https://depot` do.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let authority = self.authority();
        if self.plain_http != self.is_loopback() || !looks_like_registry(&authority) {
            write!(f, "{}://", self.scheme())?;
        }
        f.write_str(&authority)
    }
}

/// A connector's name, with an optional registry, tag and digest.
///
/// ```
/// # use mcpdepot_manifests::Reference;
/// let reference: Reference = "Acme/git:1.0.0+b1".parse()?;
/// assert_eq!(reference.to_string(), "acme/mcp/git:1.0.0_b1");
/// # Ok::<(), mcpdepot_manifests::ReferenceError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
#[non_exhaustive]
pub struct Reference {
    /// `None` stands for the user's default registry.
    pub registry: Option<Registry>,
    /// The repository's full name. A short name such as `git` is expanded to `library/mcp/git`.
    pub repository: Repository,
    /// The tag, if one was given.
    pub tag: Option<Tag>,
    /// The digest, if one was given. It takes precedence over the tag.
    pub digest: Option<Digest>,
}

impl Reference {
    /// Selects the manifest to fetch: by the digest if there is one, otherwise by the tag, which
    /// defaults to `latest`.
    pub fn selector(&self) -> Selector {
        match &self.digest {
            Some(digest) => Selector::Digest(digest.clone()),
            None => Selector::Tag(self.tag.clone().unwrap_or_else(Tag::latest)),
        }
    }
}

/// The reference to a repository on a registry, with no tag and no digest. This is not a method,
/// because the methods of [`Reference`] are part of the client's public API.
pub fn reference_to(registry: &Registry, repository: &Repository) -> Reference {
    Reference {
        registry: Some(registry.clone()),
        repository: repository.clone(),
        tag: None,
        digest: None,
    }
}

impl FromStr for Reference {
    type Err = ReferenceError;

    fn from_str(text: &str) -> Result<Self, ReferenceError> {
        let text = text.trim();
        let starts_like_a_path =
            ["./", "../", r".\", r"..\", "~"].iter().any(|p| text.starts_with(p));
        if matches!(text, "." | "..") || starts_like_a_path || is_absolute_path(text) {
            return Err(ReferenceError::Path(text.to_owned()));
        }
        if is_package(text) {
            return Err(ReferenceError::Package(text.to_owned()));
        }

        let scheme = text.find("://").map_or(0, |at| at + "://".len());
        let (registry, rest) = match text[scheme..].split_once('/') {
            Some((first, rest)) if scheme > 0 || looks_like_registry(first) => {
                (Some(text[..scheme + first.len()].parse()?), rest)
            }
            None if scheme > 0 => return Err(ReferenceError::NameMissing(text.to_owned())),
            _ => (None, text),
        };
        let (rest, digest) = match rest.split_once('@') {
            Some((rest, digest)) => {
                (rest, Some(digest.to_ascii_lowercase().replacen('-', ":", 1).parse()?))
            }
            None => (rest, None),
        };
        let (path, tag) = match rest.split_once(':') {
            Some((path, tag)) => (path, Some(Tag::from_typed(tag)?)),
            None => (rest, None),
        };

        let path = path.to_ascii_lowercase();
        let parts: Vec<&str> = path.split('/').collect();
        let repository = match parts[..] {
            [.., ""] => return Err(ReferenceError::NameMissing(text.to_owned())),
            _ if registry.is_some() => path.clone(),
            ["mcp"] | [_, "mcp"] => return Err(ReferenceError::NameMissing(text.to_owned())),
            [name] | ["mcp", name] => format!("library/mcp/{name}"),
            [namespace, name] => format!("{namespace}/mcp/{name}"),
            _ => path.clone(),
        };
        Ok(Self { registry, repository: repository.try_into()?, tag, digest })
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(registry) = &self.registry {
            write!(f, "{registry}/")?;
        }
        write!(f, "{}", self.repository)?;
        if let Some(tag) = &self.tag {
            write!(f, ":{tag}")?;
        }
        if let Some(digest) = &self.digest {
            write!(f, "@{digest}")?;
        }
        Ok(())
    }
}

/// Implements the conversions that let serde store a type as a string, using its `FromStr` and
/// `Display`.
macro_rules! stored_as_text {
    ($($type:ty),*) => {$(
        impl TryFrom<String> for $type {
            type Error = ReferenceError;

            fn try_from(text: String) -> Result<Self, ReferenceError> {
                text.parse()
            }
        }

        impl From<$type> for String {
            fn from(value: $type) -> Self {
                value.to_string()
            }
        }
    )*};
}
stored_as_text!(Registry, Reference);
