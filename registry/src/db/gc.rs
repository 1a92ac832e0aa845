//! The queries for garbage collection.

use mcpdepot_manifests::api::Time;
use mcpdepot_manifests::{Digest, Repository};

use super::query::{parse, parse_optional, unsigned};
use super::{PartKind, Sql};
use crate::error::Result;

/// A condition that holds if the manifest `m`, in the repository `$1` of the namespace `$3`, is a
/// root. A root must be kept: it has or waits for a tag, was ever published as a version, or was
/// touched after `$2`.
///
/// Copies of the upstream's manifests are roots too, because the upstream may be unreachable when
/// they are next needed.
macro_rules! is_root {
    () => {
        "(touched_at > $2
          OR (subject IS NULL AND EXISTS (SELECT 1 FROM namespaces WHERE name = $3 AND cached = 1))
          OR EXISTS (SELECT 1 FROM tags WHERE repository = $1 AND digest = m.digest)
          OR EXISTS (SELECT 1 FROM deferred_tags WHERE repository = $1 AND digest = m.digest)
          OR EXISTS (SELECT 1 FROM versions WHERE repository = $1 AND digest = m.digest))"
    };
}

/// A condition that holds if no repository links to a row of `blobs`, and no upload has pinned it.
macro_rules! is_unlinked {
    () => {
        " NOT EXISTS (SELECT 1 FROM links WHERE links.digest = blobs.digest)
          AND NOT EXISTS (SELECT 1 FROM uploads WHERE uploads.digest = blobs.digest) "
    };
}

type Pairs = Vec<(String, String)>;

fn digests(pairs: Pairs) -> Result<Vec<(Digest, Digest)>> {
    pairs.iter().map(|(from, to)| Ok((parse(from)?, parse(to)?))).collect()
}

fn sized(rows: Vec<(String, i64)>) -> Result<Vec<(Digest, u64)>> {
    rows.iter().map(|(digest, size)| Ok((parse(digest)?, unsigned(*size)))).collect()
}

impl Sql<'_> {
    pub(crate) async fn repositories(&mut self) -> Result<Vec<Repository>> {
        self.column("SELECT name FROM repositories ORDER BY name", &[]).await
    }

    /// The next page of repositories, each with a flag that says whether it may hold garbage. It
    /// may if it has an untagged manifest, or a blob that no manifest names, that has not been
    /// touched since `cutoff`.
    pub(crate) async fn gc_candidates(
        &mut self,
        after: &str,
        cutoff: Time,
    ) -> Result<Vec<(Repository, bool)>> {
        let query = "SELECT name, CAST(CASE WHEN
                     EXISTS (SELECT 1 FROM manifests m WHERE m.repository = r.name AND NOT EXISTS
                         (SELECT 1 FROM tags t WHERE t.repository = r.name AND t.digest = m.digest) AND m.touched_at <= $2)
                     OR EXISTS (SELECT 1 FROM links l WHERE l.repository = r.name AND NOT EXISTS
                         (SELECT 1 FROM manifest_parts p WHERE p.repository = r.name AND p.part = l.digest AND p.kind = 'blob')
                         AND l.touched_at <= $2)
                     THEN 1 ELSE 0 END AS BIGINT)
                     FROM repositories r WHERE name > $1 ORDER BY name LIMIT 100";
        let rows: Vec<(String, i64)> = self.all(query, &[&after, &cutoff]).await?;
        rows.into_iter()
            .map(|(name, is_candidate)| Ok((parse(&name)?, is_candidate != 0)))
            .collect()
    }

    pub(crate) async fn roots(
        &mut self,
        repository: &Repository,
        cutoff: Time,
    ) -> Result<Vec<Digest>> {
        let query =
            concat!("SELECT digest FROM manifests m WHERE repository = $1 AND ", is_root!());
        self.column(query, &[repository, &cutoff, &repository.namespace()]).await
    }

    /// Whether a manifest is a root, and its subject. Returns `None` if there is no such manifest.
    pub(crate) async fn root_and_subject(
        &mut self,
        repository: &Repository,
        digest: &Digest,
        cutoff: Time,
    ) -> Result<Option<(bool, Option<Digest>)>> {
        let query = concat!(
            "SELECT CAST(CASE WHEN ",
            is_root!(),
            " THEN 1 ELSE 0 END AS BIGINT), subject FROM manifests m WHERE repository = $1 AND digest = $4"
        );
        let row: Option<(i64, Option<String>)> =
            self.first(query, &[repository, &cutoff, &repository.namespace(), digest]).await?;
        row.map(|(is_root, subject)| Ok((is_root != 0, parse_optional(subject)?))).transpose()
    }

    /// All pairs of a manifest and one of its parts of the given kind.
    pub(crate) async fn part_edges(
        &mut self,
        repository: &Repository,
        kind: PartKind,
    ) -> Result<Vec<(Digest, Digest)>> {
        let query = "SELECT manifest, part FROM manifest_parts WHERE repository = $1 AND kind = $2";
        digests(self.all(query, &[repository, &kind.as_str()]).await?)
    }

    /// All pairs of a subject and one of its referrers.
    pub(crate) async fn referrer_edges(
        &mut self,
        repository: &Repository,
    ) -> Result<Vec<(Digest, Digest)>> {
        let query =
            "SELECT subject, digest FROM manifests WHERE repository = $1 AND subject IS NOT NULL";
        digests(self.all(query, &[repository]).await?)
    }

    /// The blobs of a repository whose grace period is over.
    pub(crate) async fn old_links(
        &mut self,
        repository: &Repository,
        cutoff: Time,
    ) -> Result<Vec<Digest>> {
        let query = "SELECT digest FROM links WHERE repository = $1 AND touched_at <= $2";
        self.column(query, &[repository, &cutoff]).await
    }

    /// Whether a link's grace period is over, and no manifest of the repository names its blob.
    pub(crate) async fn is_unused_link(
        &mut self,
        repository: &Repository,
        digest: &Digest,
        cutoff: Time,
    ) -> Result<bool> {
        let query = "SELECT 1 FROM links WHERE repository = $1 AND digest = $2 AND touched_at <= $3
                     AND NOT EXISTS (SELECT 1 FROM manifest_parts WHERE repository = $1 AND part = $2 AND kind = 'blob')";
        self.exists(query, &[repository, digest, &cutoff]).await
    }

    /// The next few links that pull-through caching has made, which must go for the rest to fit in
    /// `limit` bytes. They are the least recently used of those that were last used before `cutoff`.
    /// One that could never fit goes first. Small blobs stay, so that signatures can be checked while the upstream is down.
    pub(crate) async fn links_to_evict(
        &mut self,
        limit: u64,
        cutoff: Time,
    ) -> Result<Vec<(Repository, Digest)>> {
        let used =
            "SELECT CAST(COALESCE(SUM(used_bytes), 0) AS BIGINT) FROM namespaces WHERE cached = 1";
        let (mut excess, mut links) =
            (self.number(used, &[]).await?.saturating_sub(limit), Vec::new());
        if excess == 0 {
            return Ok(links);
        }
        let query = "SELECT repository, digest, size FROM links l JOIN blobs USING (digest)
                     JOIN namespaces n ON n.name = l.namespace
                     WHERE n.cached = 1 AND size > 16384 AND touched_at <= $1 
                     ORDER BY size > $2 DESC, touched_at LIMIT 1000";
        for (repository, digest, size) in
            self.all::<(String, String, i64)>(query, &[&cutoff, &limit]).await?
        {
            if excess > 0 {
                links.push((parse(&repository)?, parse(&digest)?));
                excess = excess.saturating_sub(unsigned(size));
            }
        }
        Ok(links)
    }

    /// A blob's size, if it has exactly `links` links.
    pub(crate) async fn size_if_linked(
        &mut self,
        digest: &Digest,
        links: u64,
    ) -> Result<Option<u64>> {
        let query = "SELECT size FROM blobs WHERE digest = $1
                     AND (SELECT COUNT(*) FROM links WHERE links.digest = $1) = $2";
        Ok(self.first(query, &[digest, &links]).await?.map(|(size,)| unsigned(size)))
    }

    /// The next page of blobs that no repository links to and no upload has pinned, with their
    /// sizes.
    pub(crate) async fn unlinked_blobs(&mut self, after: &str) -> Result<Vec<(Digest, u64)>> {
        let query = concat!(
            "SELECT digest, size FROM blobs WHERE digest > $1 AND",
            is_unlinked!(),
            "AND NOT (size = 0 AND damaged = 1 AND EXISTS (SELECT 1 FROM release_layers WHERE layer = blobs.digest))",
            "ORDER BY digest LIMIT 200"
        );
        sized(self.all(query, &[&after]).await?)
    }

    /// Marks a blob for deletion, unless it is in use or a backup is running. Uploads of it wait
    /// while the mark lasts, so its file can be deleted safely.
    pub(crate) async fn mark_for_deletion(&mut self, digest: &Digest, until: Time) -> Result<bool> {
        let update = concat!(
            "UPDATE blobs SET doomed_until = $2 WHERE digest = $1 AND",
            is_unlinked!(),
            "AND NOT EXISTS (SELECT 1 FROM holds WHERE expires_at > $3)"
        );
        self.execute(update, &[digest, &until, &Time::now()]).await
    }

    /// Removes a blob's row, provided that its deletion mark is still `until` and has not expired.
    ///
    /// An evicted layer keeps its row, as a damaged blob of size 0, for as long as a version has that
    /// layer. The row holds the list of its packages, which new advisories are compared with.
    pub(crate) async fn remove_blob(&mut self, digest: &Digest, until: Time) -> Result<()> {
        let keep = "UPDATE blobs SET size = 0, damaged = 1, doomed_until = 0
                    WHERE digest = $1 AND doomed_until = $2 AND doomed_until > $3
                    AND EXISTS (SELECT 1 FROM release_layers WHERE layer = $1)";
        self.send(keep, &[digest, &until, &Time::now()]).await?;
        let delete =
            "DELETE FROM blobs WHERE digest = $1 AND doomed_until = $2 AND doomed_until > $3";
        self.send(delete, &[digest, &until, &Time::now()]).await
    }

    /// Places or renews a hold, which stops garbage collection from deleting any blob's file until
    /// `expires_at`. A time in the past releases the hold.
    pub(crate) async fn hold(&mut self, id: &str, expires_at: Time) -> Result<()> {
        let upsert = "INSERT INTO holds (id, expires_at) VALUES ($1, $2)
                      ON CONFLICT (id) DO UPDATE SET expires_at = $2";
        self.send(upsert, &[&id, &expires_at]).await?;
        self.send("DELETE FROM holds WHERE expires_at <= $1", &[&Time::now()]).await
    }

    pub(crate) async fn is_held(&mut self) -> Result<bool> {
        self.exists("SELECT 1 FROM holds WHERE expires_at > $1 LIMIT 1", &[&Time::now()]).await
    }
}
