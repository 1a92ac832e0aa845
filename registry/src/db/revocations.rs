//! What a repository's status is made of: revocations, times of publication, and how fresh a
//! mirrored repository is.

use std::collections::BTreeMap;

use mcpdepot_manifests::api::Time;
use mcpdepot_manifests::status::Revocation;
use mcpdepot_manifests::{Digest, Repository, Username};

use super::catalogue::visible;
use super::namespaces::namespace_access;
use super::query::{from_json, parse, to_json};
use super::withheld::is_approved;
use super::{NamespaceAccess, Sql, Viewer, Withholding};
use crate::error::Result;

/// Joins a repository `r` to its row `d` in `mirrored`. A repository with a publication of its own is
/// its own origin, unless its time is unknown: a publisher's `mirror` makes such publications.
macro_rules! join_mirrored {
    () => {
        " LEFT JOIN mirrored d ON d.repository = r.name AND (d.as_of IS NULL
          OR EXISTS (SELECT 1 FROM namespaces WHERE name = r.namespace AND cached = 1)
          OR NOT EXISTS (SELECT 1 FROM publications WHERE repository = r.name AND carried = 0)) "
    };
}

impl Sql<'_> {
    pub(crate) async fn revocations(
        &mut self,
        repository: &Repository,
    ) -> Result<BTreeMap<Digest, Revocation>> {
        let query = "SELECT digest, record FROM revocations WHERE repository = $1";
        let rows: Vec<(String, String)> = self.all(query, &[repository]).await?;
        rows.iter().map(|(digest, record)| Ok((parse(digest)?, from_json(record)?))).collect()
    }

    /// Whether `digest` is revoked by a decision that was made here.
    pub(crate) async fn is_own_revocation(
        &mut self,
        repository: &Repository,
        digest: &Digest,
    ) -> Result<bool> {
        let query = "SELECT 1 FROM revocations WHERE repository = $1 AND digest = $2 AND own = 1";
        self.exists(query, &[repository, digest]).await
    }

    /// Stores the newest record for `digest`, and withholds or releases the manifests that it
    /// names. `is_own` says that the record was made here, and not brought by a mirror.
    pub(crate) async fn set_revocation(
        &mut self,
        repository: &Repository,
        digest: &Digest,
        record: &Revocation,
        is_own: bool,
    ) -> Result<()> {
        let action = if record.revoked { "version.revoke" } else { "version.unrevoke" };
        let change = self.change_to_version(action, repository, digest).await?;
        self.record(change.detail(&record.reason).narrowing(record.revoked));
        let upsert = "INSERT INTO revocations VALUES ($1, $2, $3, $4)
                      ON CONFLICT (repository, digest) DO UPDATE SET record = $3, own = $4";
        let is_own = is_own && record.revoked;
        self.send(upsert, &[repository, digest, &to_json(record)?, &is_own]).await?;
        let release = "DELETE FROM withheld WHERE repository = $1 AND cause = $2";
        self.send(release, &[repository, digest]).await?;
        let cause = Withholding::Revocation(digest.clone());
        for manifest in record.variants.iter().chain([digest]).filter(|_| record.revoked) {
            self.withhold(repository, manifest, &cause).await?;
        }
        Ok(())
    }

    /// The newest `limit` times of publication, for the connectors that are still stored.
    pub(crate) async fn publications(
        &mut self,
        repository: &Repository,
        limit: u64,
    ) -> Result<BTreeMap<Digest, Time>> {
        let query = concat!(
            "SELECT p.digest, published_at FROM publications p JOIN manifests m
             ON m.repository = p.repository AND m.digest = p.digest WHERE p.repository = $1 AND",
            is_approved!("$1", "p.digest"),
            "ORDER BY published_at DESC, p.digest LIMIT $2"
        );
        let rows: Vec<(String, i64)> = self.all(query, &[repository, &limit]).await?;
        rows.iter().map(|(digest, at)| Ok((parse(digest)?, Time::from_millis(*at)))).collect()
    }

    /// Whether any connector was published to this repository here, and not brought by a mirror.
    pub(crate) async fn has_own_publication(&mut self, repository: &Repository) -> Result<bool> {
        let query = "SELECT 1 FROM publications WHERE repository = $1 AND carried = 0 LIMIT 1";
        self.exists(query, &[repository]).await
    }

    pub(crate) async fn carry_publications(
        &mut self,
        repository: &Repository,
        times: &BTreeMap<Digest, Time>,
    ) -> Result<()> {
        let upsert = "INSERT INTO publications VALUES {} ON CONFLICT (repository, digest)
                      DO UPDATE SET published_at = excluded.published_at, carried = 1
                      WHERE publications.published_at <> excluded.published_at OR publications.carried = 0";
        let rows: Vec<_> = times
            .iter()
            .map(|(digest, at)| [repository as _, digest as _, at as _, &true as _])
            .collect();
        self.insert_rows(upsert, &rows).await
    }

    /// Returns `None` if this registry is the repository's origin. Otherwise returns the time that
    /// the origin last gave, if one is known.
    pub(crate) async fn mirrored_as_of(
        &mut self,
        repository: &Repository,
    ) -> Result<Option<Option<Time>>> {
        let query = concat!(
            "SELECT d.as_of FROM repositories r JOIN namespaces n ON n.name = r.namespace",
            join_mirrored!(),
            "WHERE r.name = $1 AND (n.cached = 1 OR d.repository IS NOT NULL)"
        );
        let row: Option<(Option<i64>,)> = self.first(query, &[repository]).await?;
        Ok(row.map(|(as_of,)| as_of.map(Time::from_millis)))
    }

    /// Every repository that the user may be able to see, with its [`Self::mirrored_as_of`].
    pub(crate) async fn all_freshness(
        &mut self,
        (user, admin): Viewer<'_>,
    ) -> Result<Vec<((Repository, Option<Option<Time>>), NamespaceAccess)>> {
        let query = visible!(
            "r.name, d.repository, d.as_of",
            concat!("repositories r", join_mirrored!()),
            "r.namespace",
            "TRUE"
        );
        let row = |(name, marked, as_of, private, cached, role): (
            String,
            Option<String>,
            Option<i64>,
            _,
            _,
            _,
        )| {
            let access = namespace_access(private, cached, role)?;
            let is_mirrored = access.cached || marked.is_some();
            Ok(((parse(&name)?, is_mirrored.then(|| as_of.map(Time::from_millis))), access))
        };
        self.all(query, &[&user.map(Username::as_str), &admin])
            .await?
            .into_iter()
            .map(row)
            .collect()
    }

    /// Marks a repository as mirrored. Its time never moves back.
    pub(crate) async fn set_mirrored(
        &mut self,
        repository: &Repository,
        as_of: Option<Time>,
    ) -> Result<()> {
        let upsert = "INSERT INTO mirrored SELECT name, $2 FROM repositories WHERE name = $1
                      ON CONFLICT (repository) DO UPDATE SET as_of = $2
                      WHERE mirrored.as_of IS NULL OR mirrored.as_of < $2";
        self.send(upsert, &[repository, &as_of]).await
    }
}
