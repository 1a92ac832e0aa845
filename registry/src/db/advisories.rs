//! Advisories, and the findings that have been announced.

use std::collections::{BTreeMap, BTreeSet};

use mcpdepot_manifests::advisory::{Advisory, Finding};
use mcpdepot_manifests::api::{KnownAdvisories, Time};
use mcpdepot_manifests::packages::Ecosystem;
use mcpdepot_manifests::{Digest, Repository};

use super::query::{from_json, to_json};
use super::{Change, Sql};
use crate::error::Result;

impl Sql<'_> {
    /// Stores the advisories that are new or have changed, and returns their number. An older
    /// record never replaces a newer one. The connectors that contain their packages are examined
    /// again.
    pub(crate) async fn add_advisories(&mut self, advisories: &[Advisory]) -> Result<u64> {
        let mut by_age = Vec::from_iter(advisories);
        by_age.sort_by_key(|advisory| advisory.modified);
        let with_json = by_age.into_iter().map(|new| Ok((&new.id, (new, to_json(new)?))));
        let mut changed = with_json.collect::<Result<BTreeMap<_, _>>>()?;

        let query = "SELECT id, modified, record FROM advisories WHERE id IN ({})";
        let stored: Vec<(String, i64, String)> = self.among(query, changed.keys().copied()).await?;
        let mut replaced = Vec::new();
        for (id, modified, record) in &stored {
            match changed.get(id) {
                Some((new, json)) if new.modified.millis() >= *modified && json != record => {
                    replaced.push(id);
                }
                _ => drop(changed.remove(id)),
            }
        }
        self.among::<()>("DELETE FROM advisory_packages WHERE advisory IN ({})", replaced).await?;

        let upsert = "INSERT INTO advisories VALUES {} ON CONFLICT (id)
                      DO UPDATE SET modified = excluded.modified, record = excluded.record";
        let rows: Vec<_> = (changed.values())
            .map(|(new, json)| [&new.id as _, &new.modified as _, json as _])
            .collect();
        self.insert_rows(upsert, &rows).await?;
        let links: Vec<(String, &String)> = (changed.values())
            .flat_map(|(new, _)| new.keys().into_iter().map(|key| (key, &new.id)))
            .collect();
        let rows: Vec<_> = links.iter().map(|(key, id)| [key as _, *id as _]).collect();
        self.insert_rows("INSERT INTO advisory_packages VALUES {}", &rows).await?;

        let mark = "INSERT INTO unexamined SELECT DISTINCT repository, digest
                    FROM packages JOIN release_layers USING (layer) WHERE package IN ({})
                    ON CONFLICT DO NOTHING";
        self.among::<()>(mark, links.iter().map(|(key, _)| key)).await?;
        if !changed.is_empty() {
            let detail = format!("{} new or changed", changed.len());
            self.record(Change::new("advisories.import", "advisories").detail(detail));
        }
        Ok(changed.len() as u64)
    }

    /// The advisories about any version of the packages with these keys.
    pub(crate) async fn advisories_about(
        &mut self,
        keys: &BTreeSet<String>,
    ) -> Result<Vec<Advisory>> {
        let query = "SELECT id, record FROM advisories WHERE id IN
                     (SELECT advisory FROM advisory_packages WHERE package IN ({}))";
        let rows: BTreeMap<String, String> = self.among(query, keys).await?.into_iter().collect();
        rows.values().map(|record| from_json(record)).collect()
    }

    /// Like [`Self::advisories_about`], along with what all the stored advisories cover.
    pub(crate) async fn known_advisories(
        &mut self,
        keys: &BTreeSet<String>,
    ) -> Result<KnownAdvisories> {
        let mut ecosystems = BTreeSet::new();
        for ecosystem in Ecosystem::ALL {
            // `0` is the character after `/`.
            let [from, to] = ["/", "0"].map(|end| format!("{}{end}", ecosystem.purl_type()));
            let any =
                "SELECT 1 FROM advisory_packages WHERE package >= $1 AND package < $2 LIMIT 1";
            ecosystems.extend(self.exists(any, &[&from, &to]).await?.then_some(ecosystem));
        }
        let newest = "SELECT modified FROM advisories ORDER BY modified DESC LIMIT 1";
        let newest = self.first(newest, &[]).await?.map(|(at,)| Time::from_millis(at));
        Ok(KnownAdvisories { advisories: self.advisories_about(keys).await?, ecosystems, newest })
    }

    /// Logs a finding in a connector, unless it was logged before under any of its ids.
    pub(crate) async fn announce(
        &mut self,
        (repository, digest): &(Repository, Digest),
        finding: &Finding,
    ) -> Result<()> {
        let (purl, mut is_new) = (finding.package.purl(), true);
        for id in finding.ids() {
            let insert = "INSERT INTO findings VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
            is_new &= self.execute(insert, &[repository, digest, &purl, id]).await?;
        }
        if is_new {
            let change = self.change_to_version("finding.new", repository, digest).await?;
            self.record(change.detail(finding));
        }
        Ok(())
    }
}
