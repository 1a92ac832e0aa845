//! The documents from which each server builds its search index.

use mcpdepot_manifests::{Namespace, Repository, Username};

use super::catalogue::{Viewer, visible};
use super::namespaces::namespace_access;
use super::query::{from_json, parse, to_json, unsigned};
use super::{NamespaceAccess, Sql};
use crate::error::Result;
use crate::search::{Document, Traits};

/// A row of `search_documents`.
pub(crate) struct SearchRow {
    pub repository: Repository,
    pub revision: u64,
    /// `None` if the repository is no longer listed.
    pub document: Option<Document>,
    pub traits: Traits,
}

impl Sql<'_> {
    /// Replaces a repository's document. Writers of this table must exclude each other, so that its
    /// revisions become visible in order.
    pub(super) async fn set_search_document(
        &mut self,
        repository: &Repository,
        document: Option<&Document>,
        Traits { is_withdrawn, is_remote, is_confined }: &Traits,
    ) -> Result<()> {
        let json = document.map(to_json).transpose()?;
        let set = "INSERT INTO search_documents
                   VALUES ($1, (SELECT COALESCE(MAX(revision), 0) + 1 FROM search_documents), $2, $3, $4, $5)
                   ON CONFLICT (repository) DO UPDATE
                   SET revision = excluded.revision, document = $2, withdrawn = $3, remote = $4, confined = $5";
        self.send(set, &[repository, &json, is_withdrawn, is_remote, is_confined]).await
    }

    /// The next few rows that have changed since `revision`.
    pub(crate) async fn search_rows(&mut self, revision: u64) -> Result<Vec<SearchRow>> {
        let query = "SELECT repository, revision, document, withdrawn, remote, confined
                     FROM search_documents WHERE revision > $1 ORDER BY revision LIMIT 64";
        type Row = (String, i64, Option<String>, i64, i64, i64);
        let row = |(repository, revision, document, withdrawn, remote, confined): Row| {
            let [is_withdrawn, is_remote, is_confined] =
                [withdrawn, remote, confined].map(|n| n != 0);
            Ok(SearchRow {
                repository: parse(&repository)?,
                revision: unsigned(revision),
                document: document.as_deref().map(from_json).transpose()?,
                traits: Traits { is_withdrawn, is_remote, is_confined },
            })
        };
        self.all(query, &[&revision]).await?.into_iter().map(row).collect()
    }

    pub(crate) async fn search_document(&mut self, repository: &Repository) -> Result<Document> {
        let query =
            "SELECT document FROM search_documents WHERE repository = $1 AND document IS NOT NULL";
        let found = self.first(query, &[repository]).await?;
        found.map_or(Ok(Document::default()), |(json,): (String,)| from_json(&json))
    }

    /// The repositories that an earlier release listed, and that have no document yet.
    pub(crate) async fn without_search_document(&mut self) -> Result<Vec<Repository>> {
        self.column("SELECT repository FROM search_documents WHERE revision = 0", &[]).await
    }

    /// The namespaces that the user may be able to see.
    pub(crate) async fn visible_namespaces(
        &mut self,
        (user, admin): Viewer<'_>,
    ) -> Result<Vec<(Namespace, NamespaceAccess)>> {
        let query = visible!("n.name", "(SELECT 1) AS one", "n.name", "TRUE");
        let rows = self.all(query, &[&user.map(Username::as_str), &admin]).await?;
        let row = |(name, private, cached, role): (String, _, _, _)| {
            Ok((parse(&name)?, namespace_access(private, cached, role)?))
        };
        rows.into_iter().map(row).collect()
    }
}
