//! The documents and vectors from which each server builds its search index.

use mcpdepot_manifests::{Digest, Namespace, Repository, Username};

use super::catalogue::{Viewer, visible};
use super::namespaces::namespace_access;
use super::query::{from_json, parse, to_json, unsigned};
use super::{NamespaceAccess, Sql};
use crate::error::Result;
use crate::search::{Document, Traits, Vectors};

/// A row of `search_documents`.
pub(crate) struct SearchRow {
    pub repository: Repository,
    pub revision: u64,
    /// `None` if the repository is no longer listed.
    pub document: Option<Document>,
    pub traits: Traits,
    pub vectors: Option<Vectors>,
}

/// Writers of `search_documents` must exclude each other, so that revisions become visible in order.
macro_rules! next_revision {
    () => {
        "(SELECT COALESCE(MAX(revision), 0) + 1 FROM search_documents)"
    };
}

impl Sql<'_> {
    /// Replaces a repository's document. Its vectors are kept if the text is the same.
    pub(super) async fn set_search_document(
        &mut self,
        repository: &Repository,
        document: Option<&Document>,
        Traits { is_withdrawn, is_remote, is_confined }: &Traits,
    ) -> Result<()> {
        let json = document.map(to_json).transpose()?;
        let forget = "DELETE FROM embeddings WHERE repository = $1 AND NOT EXISTS
                      (SELECT 1 FROM search_documents WHERE repository = $1 AND document = $2)";
        self.send(forget, &[repository, &json]).await?;
        let set = concat!(
            "INSERT INTO search_documents VALUES ($1, ",
            next_revision!(),
            ", $2, $3, $4, $5) ON CONFLICT (repository) DO UPDATE
             SET revision = excluded.revision, document = $2, withdrawn = $3, remote = $4, confined = $5"
        );
        self.send(set, &[repository, &json, is_withdrawn, is_remote, is_confined]).await
    }

    /// Stores the vectors of a document, unless that has changed since `revision`.
    pub(crate) async fn set_vectors(
        &mut self,
        (repository, revision): (&Repository, u64),
        model: &Digest,
        vectors: &Vectors,
    ) -> Result<()> {
        let announce = concat!(
            "UPDATE search_documents SET revision = ",
            next_revision!(),
            " WHERE repository = $1 AND revision = $2"
        );
        if self.execute(announce, &[repository, &revision]).await? {
            let set = "INSERT INTO embeddings VALUES ($1, $2, $3)
                       ON CONFLICT (repository, model) DO UPDATE SET vectors = $3";
            self.send(set, &[repository, model, &vectors.to_base64()]).await?;
        }
        Ok(())
    }

    /// The next few rows that have changed since `revision`, with the vectors that `model` made.
    pub(crate) async fn search_rows(
        &mut self,
        revision: u64,
        model: Option<Digest>,
    ) -> Result<Vec<SearchRow>> {
        let query = "SELECT d.repository, revision, document, withdrawn, remote, confined, vectors
                     FROM search_documents d LEFT JOIN embeddings e ON e.repository = d.repository AND model = $2
                     WHERE revision > $1 ORDER BY revision LIMIT 32";
        type Row = (String, i64, Option<String>, i64, i64, i64, Option<String>);
        let row = |(repository, revision, document, withdrawn, remote, confined, vectors): Row| {
            let [is_withdrawn, is_remote, is_confined] =
                [withdrawn, remote, confined].map(|n| n != 0);
            let document: Option<Document> = document.as_deref().map(from_json).transpose()?;
            let tools = document.as_ref().map_or(0, |document| document.tools.len());
            Ok(SearchRow {
                repository: parse(&repository)?,
                revision: unsigned(revision),
                document,
                traits: Traits { is_withdrawn, is_remote, is_confined },
                vectors: vectors.and_then(|text| Vectors::from_base64(&text, tools)),
            })
        };
        self.all(query, &[&revision, &model]).await?.into_iter().map(row).collect()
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
