//! What an mcpdepot registry does by itself in a push, and the client has to do for any other:
//! keeping a version from being replaced, and moving `latest`.

use mcpdepot_manifests::oci::Manifest;
use mcpdepot_manifests::{Digest, Selector, Tag};

use super::error::{PublishError, Result};
use crate::config::Reporter;
use crate::oci::{OciError, RemoteRepository};

/// Returns `tag`, unless it already points to `root`: a registry with immutable tags refuses even
/// the same content. Fails if it is a version that has other content.
pub(super) async fn tag_to_set<'a>(
    remote: &RemoteRepository,
    tag: Option<&'a Tag>,
    root: &Manifest,
) -> Result<Option<&'a Tag>> {
    let Some(name) = tag.filter(|_| !remote.connection.is_ours()) else { return Ok(tag) };
    match current(remote, name).await? {
        Some(digest) if digest == *root.digest() => Ok(None),
        Some(digest) if name.version().is_some() => {
            let cause = format!("the version {name} already exists with other content ({digest})");
            Err(PublishError::VersionTaken { cause, file: None })
        }
        _ => Ok(tag),
    }
}

/// Points `latest` to `root`, if `tag` is the highest stable version. A refusal is only a warning,
/// because the version itself has been published.
pub(super) async fn move_latest(
    remote: &RemoteRepository,
    tag: &Tag,
    root: &Manifest,
    reporter: &Reporter,
) -> Result<()> {
    if remote.connection.is_ours() || tag.stable_rank().is_none() {
        return Ok(());
    }
    let moved = async {
        let (tags, latest) = (remote.tags().await?, Tag::latest());
        if Tag::highest_stable(tags.iter().chain([tag])) == Some(tag)
            && current(remote, &latest).await?.as_ref() != Some(root.digest())
        {
            remote.put_manifest(root, Some(&latest)).await?;
        }
        Ok(())
    };
    match moved.await {
        Err(OciError::Registry(refusal)) if refusal.is_refusal() => {
            reporter.warn(&format!(
                "{tag} is published, but `latest` was not moved to it, so name the version when \
                 you pull: {refusal}"
            ));
            Ok(())
        }
        moved => Ok(moved?),
    }
}

/// Some registries answer 401 or 403 for a tag that does not exist. If the login is really at
/// fault, the push that follows says so.
async fn current(remote: &RemoteRepository, tag: &Tag) -> Result<Option<Digest>, OciError> {
    match remote.digest_of(&Selector::Tag(tag.clone())).await {
        Err(OciError::Registry(error)) if error.is_missing_or_forbidden() => Ok(None),
        found => found,
    }
}
