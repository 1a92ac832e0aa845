//! The record of who fetched each manifest.

use std::net::IpAddr;

use mcpdepot_manifests::api::{Pull, Time};
use mcpdepot_manifests::{Digest, Repository, Username};

use super::Sql;
use super::query::unsigned;
use crate::error::Result;

/// Who fetched which manifest.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Puller {
    pub repository: Repository,
    pub digest: Digest,
    pub user: Option<Username>,
    /// The id of the user's token.
    pub token: Option<String>,
    pub address: IpAddr,
}

pub(crate) struct PullCount {
    pub first_at: Time,
    pub last_at: Time,
    pub count: u64,
}

impl Sql<'_> {
    pub(crate) async fn log_pulls(&mut self, who: &Puller, pulls: &PullCount) -> Result<()> {
        let upsert = "INSERT INTO pull_log VALUES ($1, $2, COALESCE($3, ''), COALESCE($4, ''), $5, $6, $7, $8)
                      ON CONFLICT (repository, digest, username, token, address)
                      DO UPDATE SET count = pull_log.count + $8,
                      last_at = CASE WHEN pull_log.last_at > $7 THEN pull_log.last_at ELSE $7 END";
        let (
            Puller { repository, digest, user, token, address },
            PullCount { first_at, last_at, count },
        ) = (who, pulls);
        self.send(
            upsert,
            &[repository, digest, user, token, &address.to_string(), first_at, last_at, count],
        )
        .await
    }

    /// Up to `limit` of those who have fetched a manifest or one of its variants since `since`, the
    /// most recent first.
    pub(crate) async fn pulls(
        &mut self,
        repository: &Repository,
        digest: &Digest,
        since: Time,
        limit: u64,
    ) -> Result<Vec<Pull>> {
        let query = "SELECT NULLIF(username, ''), NULLIF(token, ''), address, MIN(first_at), MAX(last_at), MAX(count)
                     FROM pull_log WHERE repository = $1 AND last_at >= $3 AND (digest = $2 OR digest IN
                     (SELECT part FROM manifest_parts WHERE repository = $1 AND manifest = $2 AND kind = 'manifest'))
                     GROUP BY username, token, address ORDER BY MAX(last_at) DESC LIMIT $4";
        let pull = |(user, token, address, first_at, last_at, count)| Pull {
            user,
            token,
            address,
            first_at: Time::from_millis(first_at),
            last_at: Time::from_millis(last_at),
            count: unsigned(count),
        };
        Ok(self
            .all(query, &[repository, digest, &since, &limit])
            .await?
            .into_iter()
            .map(pull)
            .collect())
    }

    pub(crate) async fn has_pulls_before(&mut self, time: Time) -> Result<bool> {
        self.exists("SELECT 1 FROM pull_log WHERE last_at < $1 LIMIT 1", &[&time]).await
    }

    pub(crate) async fn forget_pulls_before(&mut self, time: Time) -> Result<()> {
        self.send("DELETE FROM pull_log WHERE last_at < $1", &[&time]).await
    }
}
