//! An opened source or target, which can list its repositories and what has changed in them.

use std::collections::BTreeSet;
use std::sync::Arc;

use mcpdepot_manifests::api::{FEED_NOW, Feed, FeedItem};
use mcpdepot_manifests::{Namespace, Repository};

use super::error::Result;
use super::layout::{Layout, LayoutRepository};
use super::repository::MirrorRepository;
use crate::oci::{Connection, RemoteRepository, RepositoryAccess, unless_absent};
use crate::sys::blocking;

/// If a feed has more changes than this, the mirror stops reading it and compares everything.
/// Without a limit, a feed might never end.
const MAX_CHANGES: usize = 200_000;

#[derive(Clone)]
pub(super) enum Store {
    Registry(Box<Connection>),
    Layout(Arc<Layout>),
}

/// What has changed in a store since a cursor.
#[derive(Default)]
pub(super) struct Changes {
    pub repositories: BTreeSet<Repository>,
    /// The namespaces that changed as a whole, so that all their repositories may have become
    /// visible.
    pub namespaces: BTreeSet<Namespace>,
    /// The cursor to continue from.
    pub cursor: String,
}

impl Store {
    pub(super) fn endpoint(
        &self,
        repository: &Repository,
        access: RepositoryAccess,
    ) -> Result<Box<dyn MirrorRepository>> {
        Ok(match self {
            Self::Registry(connection) => {
                Box::new(RemoteRepository::new((**connection).clone(), repository, access)?)
            }
            Self::Layout(layout) => Box::new(LayoutRepository {
                layout: Arc::clone(layout),
                repository: repository.clone(),
            }),
        })
    }

    pub(super) async fn repositories(&self) -> Result<Vec<Repository>> {
        match self {
            Self::Registry(connection) => Ok(connection.catalog().await?),
            Self::Layout(layout) => Ok(layout.repositories().into_iter().flatten().collect()),
        }
    }

    /// Saves the store if it is a layout. With `sweep`, this also deletes its unreferenced blobs.
    pub(super) async fn save(&self, sweep: bool) -> Result<()> {
        let Self::Layout(layout) = self.clone() else { return Ok(()) };
        blocking(move || layout.save(sweep)).await
    }

    /// Returns a cursor for the store's current state, or `None` for a registry with no change
    /// feed.
    pub(super) async fn cursor(&self) -> Result<Option<String>> {
        Ok(self.changes_since(FEED_NOW).await?.map(|changed| changed.cursor))
    }

    /// Returns the changes since `cursor`. Returns `None` if the store cannot list them, in which
    /// case anything may have changed.
    pub(super) async fn changes_since(&self, cursor: &str) -> Result<Option<Changes>> {
        let (mut changed, mut seen) =
            (Changes { cursor: cursor.to_owned(), ..Changes::default() }, 0);
        match self {
            Self::Layout(layout) => {
                changed.cursor = layout.fingerprint();
                Ok([FEED_NOW, &changed.cursor].contains(&cursor).then_some(changed))
            }
            Self::Registry(connection) if !connection.is_ours() => Ok(None),
            Self::Registry(connection) => loop {
                let page = connection.get("changes", &[("after", &changed.cursor)]).await;
                let Some(Feed { changes, cursor, more }) = unless_absent(page)? else {
                    return Ok(None);
                };
                seen += changes.len().max(1);
                if seen > MAX_CHANGES {
                    return Ok(None);
                }
                for FeedItem { namespace, repository, .. } in changes {
                    match repository {
                        Some(repository) => changed.repositories.insert(repository),
                        None => changed.namespaces.insert(namespace),
                    };
                }
                if std::mem::replace(&mut changed.cursor, cursor) == changed.cursor || !more {
                    return Ok(Some(changed));
                }
            },
        }
    }
}
