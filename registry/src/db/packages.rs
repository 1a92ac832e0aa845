//! The packages in each layer, and the connectors that contain them.

use std::collections::BTreeSet;

use mcpdepot_manifests::advisory::{Finding, findings};
use mcpdepot_manifests::packages::{Package, Scan};
use mcpdepot_manifests::{Digest, Repository, Username};

use super::catalogue::visible;
use super::namespaces::namespace_access;
use super::query::{from_json, parse, to_json};
use super::withheld::is_approved;
use super::{NamespaceAccess, Sql, Viewer};
use crate::error::Result;

impl Sql<'_> {
    pub(crate) async fn is_scanned(&mut self, layer: &Digest) -> Result<bool> {
        self.exists("SELECT 1 FROM scans WHERE layer = $1", &[layer]).await
    }

    pub(crate) async fn scan(&mut self, layer: &Digest) -> Result<Option<Scan>> {
        let found = self.first("SELECT result FROM scans WHERE layer = $1", &[layer]).await?;
        found.map(|(json,): (String,)| from_json(&json)).transpose()
    }

    /// Like [`Self::scan`], but only if the repository has the layer. A manifest can name any digest.
    pub(crate) async fn linked_scan(
        &mut self,
        repository: &Repository,
        layer: &Digest,
    ) -> Result<Option<Scan>> {
        match self.link(repository, layer).await? {
            Some(_) => self.scan(layer).await,
            None => Ok(None),
        }
    }

    /// Stores what a layer contains. This does nothing if the layer has been collected meanwhile.
    pub(crate) async fn add_scan(&mut self, layer: &Digest, scan: &Scan) -> Result<()> {
        let insert = "INSERT INTO scans SELECT digest, $2 FROM blobs WHERE digest = $1 ON CONFLICT DO NOTHING";
        if !self.execute(insert, &[layer, &to_json(scan)?]).await? {
            return Ok(());
        }
        let packages = scan.packages.iter().map(|installed| &installed.package);
        let distinct: BTreeSet<_> =
            packages.map(|package| (package.key(), &package.version)).collect();
        let rows: Vec<_> =
            distinct.iter().map(|(key, version)| [layer as _, key as _, *version as _]).collect();
        self.insert_rows("INSERT INTO packages VALUES {}", &rows).await
    }

    /// The next few connectors that have to be examined, after those that are given.
    pub(crate) async fn unexamined(
        &mut self,
        after: Option<&(Repository, Digest)>,
    ) -> Result<Vec<(Repository, Digest)>> {
        let (repository, digest) = after.map_or(("", ""), |(r, d)| (r.as_str(), d.as_str()));
        let query =
            "SELECT repository, digest FROM unexamined WHERE (repository, digest) > ($1, $2)
                     ORDER BY repository, digest LIMIT 32";
        let rows: Vec<(String, String)> = self.all(query, &[&repository, &digest]).await?;
        rows.iter().map(|(repository, digest)| Ok((parse(repository)?, parse(digest)?))).collect()
    }

    /// Has every tagged connector of a repository examined again.
    pub(crate) async fn reexamine(&mut self, repository: &Repository) -> Result<()> {
        let insert = "INSERT INTO unexamined SELECT DISTINCT repository, digest
                      FROM tags JOIN manifests USING (repository, digest)
                      WHERE repository = $1 AND connector = 1 ON CONFLICT DO NOTHING";
        self.send(insert, &[repository]).await
    }

    /// Records a connector's layers, and takes it off the list of those to examine. Returns false
    /// if it was not on that list, because another server examined it or because it has been
    /// deleted.
    pub(crate) async fn set_examined(
        &mut self,
        (repository, digest): &(Repository, Digest),
        layers: &BTreeSet<Digest>,
    ) -> Result<bool> {
        let delete = "DELETE FROM unexamined WHERE repository = $1 AND digest = $2";
        if !self.execute(delete, &[repository, digest]).await? {
            return Ok(false);
        }
        let rows: Vec<_> =
            layers.iter().map(|layer| [repository as _, digest as _, layer as _]).collect();
        let insert = "INSERT INTO release_layers VALUES {} ON CONFLICT DO NOTHING";
        self.insert_rows(insert, &rows).await.map(|()| true)
    }

    /// What the advisories say about a connector that has been examined.
    pub(crate) async fn findings_in(
        &mut self,
        (repository, digest): &(Repository, Digest),
    ) -> Result<Vec<Finding>> {
        let query =
            "SELECT DISTINCT package, version FROM release_layers JOIN packages p USING (layer)
                     WHERE repository = $1 AND digest = $2
                     AND EXISTS (SELECT 1 FROM advisory_packages a WHERE a.package = p.package)";
        let rows: Vec<(String, String)> = self.all(query, &[repository, digest]).await?;
        let packages = Vec::from_iter(
            rows.iter().filter_map(|(key, version)| Package::from_key(key, version)),
        );
        let advisories =
            self.advisories_about(&packages.iter().map(Package::key).collect()).await?;
        Ok(findings(&packages, &advisories))
    }

    /// The versions of a package that any layer contains.
    pub(crate) async fn package_versions(&mut self, key: &str) -> Result<Vec<String>> {
        self.column("SELECT DISTINCT version FROM packages WHERE package = $1", &[&key]).await
    }

    /// Up to `limit` approved connectors that contain `package`, and that the user may be able to
    /// see.
    pub(crate) async fn dependents(
        &mut self,
        (user, admin): Viewer<'_>,
        package: &Package,
        limit: u64,
    ) -> Result<Vec<((Repository, Digest), NamespaceAccess)>> {
        let query = concat!(
            visible!(
                "DISTINCT l.repository, l.digest",
                "packages p JOIN release_layers l ON l.layer = p.layer
                 JOIN repositories r ON r.name = l.repository",
                "r.namespace",
                "p.package = $3 AND p.version = $4 AND"
            ),
            is_approved!("l.repository", "l.digest"),
            "ORDER BY l.repository, l.digest LIMIT $5"
        );
        let user = user.map(Username::as_str);
        let rows =
            self.all(query, &[&user, &admin, &package.key(), &package.version, &limit]).await?;
        let row = |(repository, digest, private, cached, role): (String, String, _, _, _)| {
            Ok(((parse(&repository)?, parse(&digest)?), namespace_access(private, cached, role)?))
        };
        rows.into_iter().map(row).collect()
    }
}
