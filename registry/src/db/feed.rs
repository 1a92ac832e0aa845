//! The queries for mirrors: what has changed, and what a repository holds.

use mcpdepot_manifests::api::{Contents, FeedItem, Time};
use mcpdepot_manifests::{Digest, Repository, Username};

use super::namespaces::namespace_access;
use super::query::{parse, parse_optional};
use super::{NamespaceAccess, Sql};
use crate::error::Result;

/// A change to content or to who can see it, with the user's access to the namespace where it
/// happened.
pub(crate) struct FeedRow {
    pub sequence: i64,
    pub item: FeedItem,
    pub access: NamespaceAccess,
}

type Text = Option<String>;
type Columns = (i64, i64, String, String, String, Text, Text, i64, i64, Text);

macro_rules! select_feed {
    ($rest:literal) => {
        concat!(
            "SELECT c.sequence, c.at, c.action, c.subject, c.namespace, c.tag, c.digest,
                    n.private, n.cached, m.role
             FROM changes c JOIN namespaces n ON n.name = c.namespace
             LEFT JOIN roles m ON m.namespace = n.name AND m.username = $1
             WHERE (n.private = 0 OR n.cached = 1 OR m.role IS NOT NULL OR $2 = 1)
             AND (c.action IN ('manifest.push', 'manifest.delete', 'tag.set', 'tag.delete',
                               'version.yank', 'version.unyank', 'version.revoke', 'version.unrevoke',
                               'version.approve', 'namespace.public')
                  OR (c.action = 'member.set' AND n.private = 1)) AND ",
            $rest
        )
    };
}

fn row(
    (sequence, at, action, subject, namespace, tag, digest, private, cached, role): Columns,
) -> Result<FeedRow> {
    let item = FeedItem {
        at: Time::from_millis(at),
        action,
        namespace: parse(&namespace)?,
        repository: parse_optional(digest.is_some().then_some(subject))?,
        tag: parse_optional(tag)?,
        digest: parse_optional(digest)?,
    };
    Ok(FeedRow { sequence, item, access: namespace_access(private, cached, role)? })
}

impl Sql<'_> {
    /// The next page of changes that a user may be able to see: those after `from`, or those before
    /// it if `backwards` is set.
    pub(crate) async fn feed(
        &mut self,
        (user, admin): super::Viewer<'_>,
        from: i64,
        backwards: bool,
    ) -> Result<Vec<FeedRow>> {
        let query = match backwards {
            false => select_feed!("c.sequence > $3 ORDER BY c.sequence LIMIT 1000"),
            true => select_feed!("c.sequence < $3 ORDER BY c.sequence DESC LIMIT 20"),
        };
        self.all(query, &[&user.map(Username::as_str), &admin, &from])
            .await?
            .into_iter()
            .map(row)
            .collect()
    }

    pub(crate) async fn has_change(&mut self, sequence: i64, at: Time) -> Result<bool> {
        self.exists("SELECT 1 FROM changes WHERE sequence = $1 AND at = $2", &[&sequence, &at])
            .await
    }

    pub(crate) async fn contents(&mut self, repository: &Repository) -> Result<Contents> {
        let mut contents = Contents::default();
        let tags = "SELECT t.name, t.digest, v.yank_reason FROM tags t
                    LEFT JOIN versions v ON v.repository = t.repository AND v.tag = t.name
                    WHERE t.repository = $1";
        for (tag, digest, reason) in self.all::<(String, String, Text)>(tags, &[repository]).await?
        {
            contents.tags.insert(parse(&tag)?, parse(&digest)?);
            if let Some(reason) = reason {
                contents.yanked.insert(parse(&tag)?, reason);
            }
        }
        let untagged = "SELECT digest FROM versions v JOIN manifests USING (repository, digest)
                        WHERE repository = $1
                        AND NOT EXISTS (SELECT 1 FROM tags WHERE repository = $1 AND digest = v.digest)";
        contents.untagged.extend(self.column::<Digest>(untagged, &[repository]).await?);
        for (subject, referrer) in self.referrer_edges(repository).await? {
            contents.referrers.entry(subject).or_default().insert(referrer);
        }

        for digest in self.unapproved(repository).await? {
            let tags = self.tags_of(repository, &digest).await?;
            for tag in &tags {
                contents.tags.remove(tag);
                contents.yanked.remove(tag);
            }
            contents.untagged.remove(&digest);
            contents.unapproved.insert(digest, tags.into_iter().collect());
        }
        for referrers in contents.referrers.values_mut() {
            referrers.retain(|referrer| !contents.unapproved.contains_key(referrer));
        }
        Ok(contents)
    }
}
