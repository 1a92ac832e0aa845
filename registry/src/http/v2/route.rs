//! Parsing a `/v2/` path. A repository's name may contain words such as `blobs` or `manifests`, so
//! the path is read from the right.

use mcpdepot_manifests::Repository;
use percent_encoding::percent_decode_str;

use crate::error::{Error, Result};

#[derive(Debug, PartialEq)]
pub(super) enum Route {
    Ping,
    Catalog,
    In(Repository, Resource),
}

/// What a request addresses within a repository. Digests, tags and ids are still text here, so that
/// they are validated only after the caller's rights have been checked.
#[derive(Debug, PartialEq)]
pub(super) enum Resource {
    Manifest(String),
    Blob(String),
    Uploads,
    Upload(String),
    Tags,
    Referrers(String),
}

impl Route {
    pub(super) fn parse(path: &str) -> Result<Self> {
        let path = path.strip_prefix("/v2").unwrap_or(path);
        let path = path.strip_prefix('/').unwrap_or(path);
        let parts: Vec<&str> = path.split('/').collect();
        let decoded = |part: &str| percent_decode_str(part).decode_utf8_lossy().into_owned();
        let (name, resource) = match &parts[..] {
            [""] => return Ok(Self::Ping),
            ["_catalog"] => return Ok(Self::Catalog),
            [name @ .., "blobs", "uploads"] | [name @ .., "blobs", "uploads", ""] => {
                (name, Resource::Uploads)
            }
            [name @ .., "blobs", "uploads", id] => (name, Resource::Upload(decoded(id))),
            [name @ .., "blobs", digest] => (name, Resource::Blob(decoded(digest))),
            [name @ .., "manifests", which] => (name, Resource::Manifest(decoded(which))),
            [name @ .., "referrers", digest] => (name, Resource::Referrers(decoded(digest))),
            [name @ .., "tags", "list"] => (name, Resource::Tags),
            _ => return Err(Error::NotFound("such route".to_owned())),
        };
        Ok(Self::In(name.join("/").try_into().map_err(Error::BadName)?, resource))
    }

    /// The route's label in the metrics.
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Ping => "/v2/",
            Self::Catalog => "/v2/_catalog",
            Self::In(_, Resource::Manifest(_)) => "/v2/{name}/manifests",
            Self::In(_, Resource::Blob(_)) => "/v2/{name}/blobs",
            Self::In(_, Resource::Uploads | Resource::Upload(_)) => "/v2/{name}/blobs/uploads",
            Self::In(_, Resource::Tags) => "/v2/{name}/tags",
            Self::In(_, Resource::Referrers(_)) => "/v2/{name}/referrers",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_hold_the_words_of_the_api() {
        for (path, name, resource) in [
            ("a/blobs/manifests/tags/list", "a/blobs/manifests", Resource::Tags),
            ("tags/list/manifests/list", "tags/list", Resource::Manifest("list".into())),
            ("manifests/blobs/uploads/", "manifests", Resource::Uploads),
            (
                "blobs/uploads/blobs/sha256%3Aab",
                "blobs/uploads",
                Resource::Blob("sha256:ab".into()),
            ),
        ] {
            let route = Route::parse(&format!("/v2/{path}")).unwrap();
            assert_eq!(route, Route::In(name.parse().unwrap(), resource));
        }
    }
}
