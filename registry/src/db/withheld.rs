//! The manifests that are not served to everyone, because they are revoked or not approved.

use std::collections::BTreeSet;

use mcpdepot_manifests::{Digest, Repository};

use super::Sql;
use super::query::parse;
use crate::error::Result;

/// A condition that holds if the manifest `$digest` in `$repository` is served to everyone.
macro_rules! is_served {
    ($repository:literal, $digest:literal) => {
        concat!(
            " NOT EXISTS (SELECT 1 FROM withheld w WHERE w.repository = ",
            $repository,
            " AND w.digest = ",
            $digest,
            ") "
        )
    };
}

/// A condition that holds unless the manifest `$digest` in `$repository` lacks an approval.
macro_rules! is_approved {
    ($repository:literal, $digest:literal) => {
        concat!(
            " NOT EXISTS (SELECT 1 FROM withheld w WHERE w.cause = 'approval' AND w.repository = ",
            $repository,
            " AND w.digest = ",
            $digest,
            ") "
        )
    };
}

pub(super) use {is_approved, is_served};

/// One reason why a manifest is withheld.
#[derive(Clone, PartialEq)]
pub(crate) enum Withholding {
    /// The record for this digest revokes it.
    Revocation(Digest),
    Approval,
}

impl Withholding {
    pub(super) fn as_str(&self) -> &str {
        match self {
            Self::Revocation(digest) => digest.as_str(),
            Self::Approval => "approval",
        }
    }

    fn parse(cause: &str) -> Result<Self> {
        if cause == "approval" { Ok(Self::Approval) } else { parse(cause).map(Self::Revocation) }
    }
}

impl Sql<'_> {
    /// Why a manifest is withheld. A revocation comes before a missing approval.
    pub(crate) async fn withholding(
        &mut self,
        repository: &Repository,
        digest: &Digest,
    ) -> Result<Option<Withholding>> {
        let query = "SELECT cause FROM withheld WHERE repository = $1 AND digest = $2
                     ORDER BY cause DESC LIMIT 1";
        let row: Option<(String,)> = self.first(query, &[repository, digest]).await?;
        row.map(|(cause,)| Withholding::parse(&cause)).transpose()
    }

    /// The manifests that name a blob, if all of them are withheld. Otherwise the list is empty.
    pub(crate) async fn withheld_parents(
        &mut self,
        repository: &Repository,
        blob: &Digest,
    ) -> Result<Vec<Digest>> {
        let query = concat!(
            "SELECT DISTINCT h.digest FROM withheld h JOIN manifest_parts p
             ON p.repository = $1 AND p.manifest = h.digest AND p.kind = 'blob' AND p.part = $2
             WHERE h.repository = $1 AND NOT EXISTS (SELECT 1 FROM manifest_parts o
             WHERE o.repository = $1 AND o.part = $2 AND o.kind = 'blob' AND",
            is_served!("$1", "o.manifest"),
            ")"
        );
        self.column(query, &[repository, blob]).await
    }

    /// The manifests of a repository that have not been approved.
    pub(super) async fn unapproved(&mut self, repository: &Repository) -> Result<BTreeSet<Digest>> {
        let query = "SELECT digest FROM withheld JOIN manifests USING (repository, digest)
                     WHERE repository = $1 AND cause = 'approval'";
        Ok(self.column(query, &[repository]).await?.into_iter().collect())
    }

    pub(super) async fn withhold(
        &mut self,
        repository: &Repository,
        digest: &Digest,
        cause: &Withholding,
    ) -> Result<()> {
        let insert = "INSERT INTO withheld VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
        self.send(insert, &[repository, digest, &cause.as_str()]).await
    }
}
