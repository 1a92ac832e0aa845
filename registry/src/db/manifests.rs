//! Manifests, and what each is made of.

use mcpdepot_manifests::api::Time;
use mcpdepot_manifests::oci::{Descriptor, Manifest};
use mcpdepot_manifests::{Digest, Repository, Selector};

use super::query::{from_json, parse, undecodable, unsigned};
use super::withheld::is_served;
use super::{Change, Sql};
use crate::error::Result;

/// A manifest as it is served.
pub(crate) struct StoredManifest {
    pub digest: Digest,
    pub media_type: String,
    pub content: String,
    pub touched_at: Time,
}

/// What a manifest can be made of.
#[derive(Clone, Copy)]
pub(crate) enum PartKind {
    Blob,
    Manifest,
}

impl PartKind {
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Blob => "blob",
            Self::Manifest => "manifest",
        }
    }
}

impl Sql<'_> {
    pub(crate) async fn manifest(
        &mut self,
        repository: &Repository,
        selector: &Selector,
    ) -> Result<Option<StoredManifest>> {
        let query = match selector {
            Selector::Digest(_) => {
                "SELECT digest, media_type, content, touched_at FROM manifests
                 WHERE repository = $1 AND digest = $2"
            }
            Selector::Tag(_) => {
                "SELECT digest, media_type, content, touched_at
                 FROM tags JOIN manifests USING (repository, digest)
                 WHERE repository = $1 AND name = $2"
            }
        };
        let row = self.first(query, &[repository, &selector.to_string()]).await?;
        let stored = |(digest, media_type, content, touched_at): (String, _, _, _)| {
            let (digest, touched_at) = (parse(&digest)?, Time::from_millis(touched_at));
            Ok(StoredManifest { digest, media_type, content, touched_at })
        };
        row.map(stored).transpose()
    }

    /// A manifest's size, and whether it holds a connector.
    pub(crate) async fn manifest_summary(
        &mut self,
        repository: &Repository,
        digest: &Digest,
    ) -> Result<Option<(u64, bool)>> {
        let query = "SELECT size, connector FROM manifests WHERE repository = $1 AND digest = $2";
        let row: Option<(i64, i64)> = self.first(query, &[repository, digest]).await?;
        Ok(row.map(|(size, connector)| (unsigned(size), connector != 0)))
    }

    /// Stores a manifest and the list of its parts. Storing it again restarts its grace period, and
    /// repairs its content if that was damaged. Returns whether it is new, in which case the caller
    /// must charge the namespace for it.
    pub(crate) async fn add_manifest(
        &mut self,
        repository: &Repository,
        manifest: &Manifest,
        connector: bool,
    ) -> Result<bool> {
        let (digest, content, now) = (manifest.digest(), manifest.as_str(), Time::now());
        self.record(Change::to_content("manifest.push", repository, digest));
        let update = "UPDATE manifests SET content = $3, touched_at = $4
                      WHERE repository = $1 AND digest = $2";
        if self.execute(update, &[repository, digest, &content, &now]).await? {
            return Ok(false);
        }

        let (media_type, size) = (manifest.media_type(), content.len() as i64);
        let subject = manifest.subject().map(|subject| subject.digest.as_str());
        let descriptor = subject.map(|_| serde_json::to_string(&manifest.descriptor()));
        let descriptor = descriptor.transpose().map_err(undecodable)?;
        self.send(
            "INSERT INTO manifests (repository, digest, media_type, size, connector, subject,
                                    descriptor, content, touched_at)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)",
            &[
                repository,
                digest,
                &media_type,
                &size,
                &connector,
                &subject,
                &descriptor,
                &content,
                &now,
            ],
        )
        .await?;

        // A non-distributable layer does not have to be stored here. It is listed anyway, so that
        // garbage collection keeps it if it is.
        let blobs = manifest.config().into_iter().chain(manifest.layers());
        let children = manifest.children().iter().map(|child| (PartKind::Manifest, child));
        for (kind, part) in blobs.map(|blob| (PartKind::Blob, blob)).chain(children) {
            let insert = "INSERT INTO manifest_parts (repository, manifest, kind, part)
                          VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
            self.send(insert, &[repository, digest, &kind.as_str(), &part.digest]).await?;
        }
        Ok(true)
    }

    /// Removes a manifest that no tag points at.
    pub(crate) async fn remove_manifest(
        &mut self,
        repository: &Repository,
        digest: &Digest,
    ) -> Result<()> {
        let delete = "DELETE FROM manifests WHERE repository = $1 AND digest = $2 RETURNING size";
        let size = self.number(delete, &[repository, digest]).await?;
        self.record(Change::to_content("manifest.delete", repository, digest));
        self.charge(&repository.namespace(), -size.cast_signed()).await.map(drop)
    }

    /// The blobs and manifests that a manifest names.
    pub(crate) async fn parts(
        &mut self,
        repository: &Repository,
        digest: &Digest,
    ) -> Result<Vec<Digest>> {
        let query = "SELECT part FROM manifest_parts WHERE repository = $1 AND manifest = $2";
        self.column(query, &[repository, digest]).await
    }

    /// A manifest, followed by all the manifests that it lists, directly or through nested indexes.
    pub(crate) async fn with_variants(
        &mut self,
        repository: &Repository,
        digest: &Digest,
    ) -> Result<Vec<Digest>> {
        let query = "WITH RECURSIVE below (part) AS (
                         SELECT part FROM manifest_parts WHERE repository = $1 AND manifest = $2 AND kind = 'manifest'
                         UNION SELECT p.part FROM below b JOIN manifest_parts p
                         ON p.repository = $1 AND p.manifest = b.part AND p.kind = 'manifest')
                     SELECT part FROM below";
        Ok([digest.clone()]
            .into_iter()
            .chain(self.column(query, &[repository, digest]).await?)
            .collect())
    }

    /// Parses a stored manifest. Returns `None` if there is none, or if it is damaged.
    pub(crate) async fn parsed_manifest(
        &mut self,
        repository: &Repository,
        digest: &Digest,
    ) -> Result<Option<Manifest>> {
        let stored = self.manifest(repository, &Selector::Digest(digest.clone())).await?;
        Ok(stored.and_then(|stored| {
            Manifest::parse(stored.content, Some(&stored.media_type), digest.algorithm()).ok()
        }))
    }

    /// The manifests that name `part`.
    pub(crate) async fn parents(
        &mut self,
        repository: &Repository,
        kind: PartKind,
        part: &Digest,
    ) -> Result<Vec<Digest>> {
        let query =
            "SELECT manifest FROM manifest_parts WHERE repository = $1 AND part = $2 AND kind = $3";
        self.column(query, &[repository, part, &kind.as_str()]).await
    }

    /// The next few manifests whose subject is `subject`, in order of digest. Those that are
    /// withheld are left out.
    pub(crate) async fn referrers(
        &mut self,
        repository: &Repository,
        subject: &Digest,
        after: &str,
    ) -> Result<Vec<Descriptor>> {
        let query = concat!(
            "SELECT descriptor FROM manifests m WHERE repository = $1 AND subject = $2 AND digest > $3 AND",
            is_served!("$1", "m.digest"),
            "ORDER BY digest LIMIT 16"
        );
        let rows: Vec<String> = self.column(query, &[repository, subject, &after]).await?;
        rows.iter().map(|json| from_json(json)).collect()
    }

    /// Every manifest whose subject is `subject`, even one that is withheld.
    pub(crate) async fn all_referrers(
        &mut self,
        repository: &Repository,
        subject: &Digest,
    ) -> Result<Vec<Descriptor>> {
        let query = "SELECT descriptor FROM manifests WHERE repository = $1 AND subject = $2";
        let rows: Vec<String> = self.column(query, &[repository, subject]).await?;
        rows.iter().map(|json| from_json(json)).collect()
    }

    pub(crate) async fn manifest_digests(
        &mut self,
        repository: &Repository,
    ) -> Result<Vec<Digest>> {
        self.column("SELECT digest FROM manifests WHERE repository = $1", &[repository]).await
    }
}
