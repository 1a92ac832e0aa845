//! An end of a mirror once it is open: its repositories, and what has changed there.

use std::collections::BTreeSet;
use std::sync::Arc;

use mcpdepot_manifests::api::{FEED_NOW, Feed, FeedItem};
use mcpdepot_manifests::{Namespace, Repository};

use super::error::Result;
use super::layout::{Layout, LayoutRepository};
use super::repository::MirrorRepository;
use crate::oci::{Connection, RemoteRepository, RepositoryAccess, unless_absent};
use crate::sys::blocking;

/// With more changes than this in a feed, which may never end, everything is compared instead.
const MAX_CHANGES: usize = 200_000;

#[derive(Clone)]
pub(super) enum Store {
    Registry(Box<Connection>),
    Layout(Arc<Layout>),
}

/// What has changed at a site since a mark.
#[derive(Default)]
pub(super) struct Changes {
    pub repositories: BTreeSet<Repository>,
    /// Those that may have come into view as a whole.
    pub namespaces: BTreeSet<Namespace>,
    /// The mark to go on from.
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

    /// Finishes a layout, and with `sweep` removes from it what nothing names.
    pub(super) async fn save(&self, sweep: bool) -> Result<()> {
        let Self::Layout(layout) = self.clone() else { return Ok(()) };
        blocking(move || layout.save(sweep)).await
    }

    /// A mark for the present; `None` for a registry that keeps no change feed.
    pub(super) async fn cursor(&self) -> Result<Option<String>> {
        Ok(self.changes_since(FEED_NOW).await?.map(|changed| changed.cursor))
    }

    /// `None` if it cannot tell, and anything may have changed.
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
