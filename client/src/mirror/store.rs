//! An end of a mirror once it is open: its repositories, and what has changed there.

use std::collections::BTreeSet;
use std::sync::Arc;

use mcpdepot_manifests::api::{FEED_NOW, Feed, FeedItem};
use mcpdepot_manifests::{Namespace, Repository};

use super::layout::{InLayout, Layout};
use super::repository::Shelf;
use crate::error::Result;
use crate::oci::{Access, Connection, Remote, unless_absent};
use crate::sys::blocking;

/// With more changes than this in a feed, which may never end, everything is compared instead.
const MAX_CHANGES: usize = 200_000;

#[derive(Clone)]
pub(super) enum Site {
    Registry(Box<Connection>),
    Layout(Arc<Layout>),
}

/// What has changed at a site since a mark.
#[derive(Default)]
pub(super) struct News {
    pub repositories: BTreeSet<Repository>,
    /// Those that may have come into view as a whole.
    pub namespaces: BTreeSet<Namespace>,
    /// The mark to go on from.
    pub mark: String,
}

impl Site {
    pub(super) fn shelf(&self, repository: &Repository, access: Access) -> Result<Box<dyn Shelf>> {
        Ok(match self {
            Self::Registry(connection) => {
                Box::new(Remote::new((**connection).clone(), repository, access)?)
            }
            Self::Layout(layout) => {
                Box::new(InLayout { layout: Arc::clone(layout), repository: repository.clone() })
            }
        })
    }

    pub(super) async fn repositories(&self) -> Result<Vec<Repository>> {
        match self {
            Self::Registry(connection) => connection.catalog().await,
            Self::Layout(layout) => Ok(layout.repositories().into_iter().flatten().collect()),
        }
    }

    /// Finishes a layout, and with `sweep` removes from it what nothing names.
    pub(super) async fn save(&self, sweep: bool) -> Result<()> {
        let Self::Layout(layout) = self.clone() else { return Ok(()) };
        blocking(move || layout.save(sweep)).await
    }

    /// A mark for the present; `None` for a registry that keeps no change feed.
    pub(super) async fn mark(&self) -> Result<Option<String>> {
        Ok(self.news(FEED_NOW).await?.map(|news| news.mark))
    }

    /// `None` if it cannot tell, and anything may have changed.
    pub(super) async fn news(&self, mark: &str) -> Result<Option<News>> {
        let (mut news, mut seen) = (News { mark: mark.to_owned(), ..News::default() }, 0);
        match self {
            Self::Layout(layout) => {
                news.mark = layout.fingerprint();
                Ok([FEED_NOW, &news.mark].contains(&mark).then_some(news))
            }
            Self::Registry(connection) if !connection.is_ours() => Ok(None),
            Self::Registry(connection) => loop {
                let page = connection.get("changes", &[("after", &news.mark)]).await;
                let Some(Feed { changes, cursor, more }) = unless_absent(page)? else {
                    return Ok(None);
                };
                seen += changes.len().max(1);
                if seen > MAX_CHANGES {
                    return Ok(None);
                }
                for FeedItem { namespace, repository, .. } in changes {
                    match repository {
                        Some(repository) => news.repositories.insert(repository),
                        None => news.namespaces.insert(namespace),
                    };
                }
                if std::mem::replace(&mut news.mark, cursor) == news.mark || !more {
                    return Ok(Some(news));
                }
            },
        }
    }
}
