//! Trusted publishers, and the record of which CI job published a connector.

use std::collections::HashMap;

use mcpdepot_manifests::api::{Build, TrustedPublisher};
use mcpdepot_manifests::{Digest, Namespace, Repository};

use super::query::{from_json, parse, to_json};
use super::{Change, Sql};
use crate::error::Result;

impl Sql<'_> {
    pub(crate) async fn publishers(
        &mut self,
        namespace: &Namespace,
    ) -> Result<Vec<TrustedPublisher>> {
        let query = "SELECT id, rule FROM trusted_publishers WHERE namespace = $1 ORDER BY rule";
        let publisher = |(id, rule): (String, String)| {
            Ok(TrustedPublisher { id, namespace: namespace.clone(), rule: from_json(&rule)? })
        };
        self.all(query, &[namespace]).await?.into_iter().map(publisher).collect()
    }

    /// Adds a trusted publisher, or replaces the rule of the one with this id.
    pub(crate) async fn set_publisher(&mut self, publisher: &TrustedPublisher) -> Result<()> {
        let (TrustedPublisher { id, namespace, .. }, rule) = (publisher, to_json(&publisher.rule)?);
        self.record(
            Change::to_namespace("publisher.set", namespace).detail(format!("{id} {rule}")),
        );
        let upsert = "INSERT INTO trusted_publishers VALUES ($1, $2, $3)
                      ON CONFLICT (id) DO UPDATE SET rule = $3";
        self.send(upsert, &[id, namespace, &rule]).await
    }

    /// Removes a trusted publisher, and revokes the tokens of its jobs.
    pub(crate) async fn remove_publisher(&mut self, publisher: &TrustedPublisher) -> Result<()> {
        let TrustedPublisher { id, namespace, .. } = publisher;
        self.record(Change::to_namespace("publisher.remove", namespace).detail(id).narrowing(true));
        self.send("UPDATE tokens SET revoked = 1 WHERE parent = $1", &[id]).await?;
        self.send("DELETE FROM trusted_publishers WHERE id = $1", &[id]).await
    }

    /// Records the job that pushed a connector, unless the connector has been published before.
    pub(crate) async fn add_build(
        &mut self,
        repository: &Repository,
        digest: &Digest,
        build: &Build,
    ) -> Result<()> {
        let insert = "INSERT INTO builds SELECT $1, $2, $3 WHERE NOT EXISTS
                      (SELECT 1 FROM publications WHERE repository = $1 AND digest = $2)
                      ON CONFLICT (repository, digest) DO UPDATE SET build = $3";
        self.send(insert, &[repository, digest, &to_json(build)?]).await
    }

    pub(crate) async fn build(
        &mut self,
        repository: &Repository,
        digest: &Digest,
    ) -> Result<Option<Build>> {
        let query = "SELECT build FROM builds WHERE repository = $1 AND digest = $2";
        let found = self.column::<String>(query, &[repository, digest]).await?.pop();
        found.as_deref().map(from_json).transpose()
    }

    pub(crate) async fn builds(
        &mut self,
        repository: &Repository,
    ) -> Result<HashMap<Digest, Build>> {
        let query = "SELECT digest, build FROM builds WHERE repository = $1";
        let entry = |(digest, build): (String, String)| Ok((parse(&digest)?, from_json(&build)?));
        self.all(query, &[repository]).await?.into_iter().map(entry).collect()
    }
}
