//! The change log, which writes append to. The audit log, the change feed and the catalogue all
//! read it.

use std::net::IpAddr;

use mcpdepot_manifests::api::{self, ChangeFilter, Time};
use mcpdepot_manifests::{Digest, Namespace, Repository, Tag};

use super::query::parse_optional;
use super::{Dialect, Sql};
use crate::error::Result;

/// Who a write is logged under.
#[derive(Clone, Copy)]
pub(crate) struct Actor<'a> {
    /// A user, or a part of the server in brackets.
    pub name: &'a str,
    /// The id of the user's token.
    pub token: Option<&'a str>,
    pub address: Option<IpAddr>,
}

impl<'a> From<&'a str> for Actor<'a> {
    fn from(name: &'a str) -> Self {
        Self { name, token: None, address: None }
    }
}

/// Something that a transaction did.
pub(crate) struct Change {
    action: &'static str,
    subject: String,
    namespace: Option<Namespace>,
    tag: Option<Tag>,
    digest: Option<Digest>,
    detail: Option<String>,
    /// Whether the change takes a permission away from someone.
    pub(super) narrows_access: bool,
}

impl Change {
    /// A change to a user, a token, a key or the registry as a whole.
    pub(crate) fn new(action: &'static str, subject: impl ToString) -> Self {
        let subject = subject.to_string();
        Self {
            action,
            subject,
            namespace: None,
            tag: None,
            digest: None,
            detail: None,
            narrows_access: false,
        }
    }

    pub(super) fn to_namespace(action: &'static str, namespace: &Namespace) -> Self {
        Self { namespace: Some(namespace.clone()), ..Self::new(action, namespace) }
    }

    pub(super) fn to_content(
        action: &'static str,
        repository: &Repository,
        digest: &Digest,
    ) -> Self {
        let (namespace, digest) = (Some(repository.namespace()), Some(digest.clone()));
        Self { namespace, digest, ..Self::new(action, repository) }
    }

    /// The repository whose content changed, or `None` for any other kind of change.
    pub(super) fn repository(&self) -> Option<&str> {
        self.digest.as_ref().map(|_| self.subject.as_str())
    }

    pub(super) fn narrowing(self, narrows_access: bool) -> Self {
        Self { narrows_access, ..self }
    }

    pub(super) fn tag(self, tag: &Tag) -> Self {
        Self { tag: Some(tag.clone()), ..self }
    }

    pub(crate) fn detail(self, detail: impl ToString) -> Self {
        Self { detail: Some(detail.to_string()).filter(|detail| !detail.is_empty()), ..self }
    }
}

impl Sql<'_> {
    /// Adds `change` to the log when the transaction commits.
    pub(crate) fn record(&mut self, change: Change) {
        self.changes.push(change);
    }

    /// A change to a manifest, labelled with its version if it has one.
    pub(super) async fn change_to_version(
        &mut self,
        action: &'static str,
        repository: &Repository,
        digest: &Digest,
    ) -> Result<Change> {
        let tag = self.versions_of(repository, digest).await?.pop().map(|(tag, _)| tag);
        Ok(Change { tag, ..Change::to_content(action, repository, digest) })
    }

    pub(super) async fn append_changes(&mut self, actor: Actor<'_>) -> Result<()> {
        let (changes, address) =
            (std::mem::take(&mut self.changes), actor.address.map(|a| a.to_string()));
        macro_rules! insert_as {
            ($sequence:literal) => {
                concat!(
                    "INSERT INTO changes
                         (sequence, at, actor, action, subject, namespace, tag, digest, detail, token, address)
                     VALUES (", $sequence, ", $1, $2, $3, $4, $5, $6, $7, $8, $9, $10)"
                )
            };
        }
        let insert = match self.dialect {
            Dialect::Sqlite => insert_as!("(SELECT COALESCE(MAX(sequence), 0) + 1 FROM changes)"),
            Dialect::Postgres => insert_as!("next_change()"),
        };
        for Change { action, subject, namespace, tag, digest, detail, .. } in &changes {
            self.send(
                insert,
                &[
                    &Time::now(),
                    &actor.name,
                    action,
                    subject,
                    namespace,
                    tag,
                    digest,
                    detail,
                    &actor.token,
                    &address,
                ],
            )
            .await?;
        }
        self.changes = changes;
        Ok(())
    }

    /// Up to `limit` changes that match, the newest first.
    pub(crate) async fn changes(
        &mut self,
        filter: &ChangeFilter,
        limit: u64,
    ) -> Result<Vec<api::Change>> {
        let rows = self
            .all(
                "SELECT sequence, at, actor, action, subject, tag, digest, detail, token, address FROM changes
             WHERE sequence < $1 AND ($2 IS NULL OR actor = $2) AND ($3 IS NULL OR namespace = $3)
             AND ($5 IS NULL OR action = $5 OR substr(action, 1, length($5) + 1) = $5 || '.')
             ORDER BY sequence DESC LIMIT $4",
                &[&filter.before.unwrap_or(i64::MAX), &filter.actor, &filter.namespace, &limit, &filter.action],
            )
            .await?;
        let change =
            |(sequence, at, actor, action, subject, tag, digest, detail, token, address)| {
                let (at, tag, digest) =
                    (Time::from_millis(at), parse_optional(tag)?, parse_optional(digest)?);
                Ok(api::Change {
                    sequence,
                    at,
                    actor,
                    token,
                    address,
                    action,
                    subject,
                    tag,
                    digest,
                    detail,
                })
            };
        rows.into_iter().map(change).collect()
    }
}
