//! Approvals, and the tags that wait for one.

use mcpdepot_manifests::api::Time;
use mcpdepot_manifests::{Digest, Repository, Tag, Username};

use super::catalogue::visible;
use super::namespaces::namespace_access;
use super::query::parse;
use super::{Change, NamespaceAccess, Sql, Viewer, Withholding};
use crate::error::Result;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ApprovalState {
    Waiting,
    Approved,
    Rejected,
}

/// A manifest that was pushed to a namespace which requires approval.
pub(crate) struct Approval {
    pub repository: Repository,
    pub digest: Digest,
    pub state: ApprovalState,
    pub publisher: String,
    pub pushed_at: Time,
    /// Why it was rejected, if it was.
    pub reason: String,
}

type Columns = (String, String, String, String, i64, String);

fn approval(
    (repository, digest, state, publisher, pushed_at, reason): Columns,
) -> Result<Approval> {
    let state = match &*state {
        "approved" => ApprovalState::Approved,
        "waiting" => ApprovalState::Waiting,
        _ => ApprovalState::Rejected,
    };
    let (repository, digest) = (parse(&repository)?, parse(&digest)?);
    Ok(Approval {
        repository,
        digest,
        state,
        publisher,
        pushed_at: Time::from_millis(pushed_at),
        reason,
    })
}

impl Sql<'_> {
    pub(crate) async fn approval(
        &mut self,
        repository: &Repository,
        digest: &Digest,
    ) -> Result<Option<Approval>> {
        let query = "SELECT repository, digest, state, publisher, pushed_at, reason FROM approvals
                     WHERE repository = $1 AND digest = $2";
        self.first(query, &[repository, digest]).await?.map(approval).transpose()
    }

    /// Makes a manifest wait for approval, unless it has waited before.
    pub(crate) async fn await_approval(
        &mut self,
        repository: &Repository,
        digest: &Digest,
        publisher: &Username,
    ) -> Result<()> {
        let insert =
            "INSERT INTO approvals VALUES ($1, $2, 'waiting', $3, $4, '') ON CONFLICT DO NOTHING";
        if self.execute(insert, &[repository, digest, publisher, &Time::now()]).await? {
            self.withhold(repository, digest, &Withholding::Approval).await?;
        }
        Ok(())
    }

    /// Approves or rejects `manifests`, the first of which is the one that was asked for.
    pub(crate) async fn decide(
        &mut self,
        repository: &Repository,
        manifests: &[Digest],
        approved: bool,
        reason: &str,
    ) -> Result<()> {
        let Some(root) = manifests.first() else { return Ok(()) };
        let (state, action) =
            if approved { ("approved", "version.approve") } else { ("rejected", "version.reject") };
        let change = self.change_to_version(action, repository, root).await?;
        self.record(change.detail(reason));
        for digest in manifests {
            let update = "UPDATE approvals SET state = $3, reason = $4 WHERE repository = $1 AND digest = $2";
            self.send(update, &[repository, digest, &state, &reason]).await?;
            if approved {
                let release = "DELETE FROM withheld WHERE repository = $1 AND digest = $2 AND cause = 'approval'";
                self.send(release, &[repository, digest]).await?;
            }
        }
        Ok(())
    }

    /// The stored manifests that wait and that the user may be able to see, the oldest first. The
    /// variants of an index that waits are left out.
    pub(crate) async fn waiting(
        &mut self,
        (user, admin): Viewer<'_>,
    ) -> Result<Vec<(Approval, NamespaceAccess)>> {
        let query = visible!(
            "a.repository, a.digest, a.state, a.publisher, a.pushed_at, a.reason",
            "approvals a JOIN manifests f ON f.repository = a.repository AND f.digest = a.digest
             JOIN repositories r ON r.name = a.repository",
            "r.namespace",
            "a.state = 'waiting' AND ($2 = 1 OR m.role = 'owner' OR a.publisher = $1)
             AND NOT EXISTS (SELECT 1 FROM manifest_parts p JOIN approvals o
                 ON o.repository = p.repository AND o.digest = p.manifest AND o.state = 'waiting'
                 WHERE p.repository = a.repository AND p.part = a.digest AND p.kind = 'manifest')
             ORDER BY a.pushed_at, a.digest"
        );
        let row = |(repository, digest, state, publisher, at, reason, private, cached, role)| {
            let columns = (repository, digest, state, publisher, at, reason);
            Ok((approval(columns)?, namespace_access(private, cached, role)?))
        };
        self.all(query, &[&user.map(Username::as_str), &admin])
            .await?
            .into_iter()
            .map(row)
            .collect()
    }

    /// Arranges for `tag` to move to `digest` when that is approved. `None` cancels such a move.
    pub(crate) async fn defer_tag(
        &mut self,
        repository: &Repository,
        tag: &Tag,
        digest: Option<&Digest>,
    ) -> Result<()> {
        let delete = "DELETE FROM deferred_tags WHERE repository = $1 AND name = $2";
        self.send(delete, &[repository, tag]).await?;
        let Some(digest) = digest else { return Ok(()) };
        self.record(Change::to_content("tag.defer", repository, digest).tag(tag));
        self.send("INSERT INTO deferred_tags VALUES ($1, $2, $3)", &[repository, tag, digest]).await
    }

    pub(crate) async fn deferred_tags(
        &mut self,
        repository: &Repository,
        digest: &Digest,
    ) -> Result<Vec<Tag>> {
        let query = "SELECT name FROM deferred_tags WHERE repository = $1 AND digest = $2";
        self.column(query, &[repository, digest]).await
    }
}
