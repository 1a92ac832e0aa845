//! A mirror's saved progress, which lets its next run check only what has changed since.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use mcpdepot_manifests::api::Time;
use mcpdepot_manifests::{Digest, Repository};
use serde::{Deserialize, Serialize};

use super::error::Result;
use super::location::Subset;
use super::store::Store;
use super::{MirrorError, Run};
use crate::config::state_file;
use crate::oci::RepositoryAccess;
use crate::sys::atomic;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Progress {
    source: Option<String>,
    target: Option<String>,
    /// Whether the source's deletions have been applied to the target, up to the `source` cursor.
    pruned: bool,
    /// Each repository that has been mirrored, with its name on the target.
    pub repositories: BTreeMap<Repository, Repository>,
    /// The repositories that the next run must check again, because something failed in them or
    /// because the source is a pull-through cache.
    pub unfinished: BTreeSet<Repository>,
    /// When the target was last given the origin's times. If this is missing, the progress was
    /// saved by a release that did not carry revocations, so everything has to be compared again.
    pub renewed_at: Option<Time>,
}

impl Run<'_> {
    /// Returns the path of the progress file. The path depends on the source's login, because a
    /// different login may see different repositories.
    fn progress_file(&self) -> PathBuf {
        let login = match &self.source {
            Store::Registry(connection) => {
                connection.credential().map(|login| login.lasting_secret())
            }
            Store::Layout(_) => None,
        };
        let name = format!(
            "{} {} {login:?}{}",
            self.options.source, self.options.target, self.options.filter
        );
        self.config.home.mirrors().join(Digest::of(name.as_bytes()).hex()).with_extension("json")
    }

    /// Loads the saved progress. If the file is missing or unreadable, the mirror starts from the
    /// beginning, which only costs time.
    pub(super) fn load_progress(&self) -> Progress {
        state_file::read(&self.progress_file()).ok().flatten().unwrap_or_default()
    }

    /// Returns the repositories that may differ, and whether that is a full listing of the source.
    /// This also advances the source's cursor in `progress`. The cursor is taken before the
    /// repositories are read, so the next run sees any change that is made in the meantime.
    pub(super) async fn repositories_to_check(
        &self,
        progress: &mut Progress,
    ) -> Result<(BTreeSet<Repository>, bool)> {
        let cursor = progress
            .source
            .as_deref()
            .filter(|_| progress.renewed_at.is_some())
            .filter(|_| !self.options.full && (progress.pruned || !self.options.prune));
        let changed =
            if let Some(cursor) = cursor { self.source.changes_since(cursor).await? } else { None };
        let is_ours = matches!(&self.source, Store::Registry(source) if source.is_ours());
        if self.options.prune && is_ours && cursor.is_some() && changed.is_none() {
            return Err(MirrorError::PruneAfterLostHistory);
        }
        let changed_on_target =
            if changed.is_some() { self.changed_on_target(progress).await? } else { None };
        let Some((changed, mut repositories_to_check)) = changed.zip(changed_on_target) else {
            (progress.source, progress.pruned) = (self.source.cursor().await?, self.options.prune);
            let listed = self.listed().await?;
            // Prune a repository that has disappeared only if its namespace is still listed. If the
            // entire namespace has disappeared, it may just have been made private.
            let shown: BTreeSet<_> = listed.iter().map(Repository::namespace).collect();
            let known = progress.repositories.keys().cloned();
            let gone = known.filter(|name| self.options.prune && shown.contains(&name.namespace()));
            return Ok((listed.into_iter().chain(gone).collect(), true));
        };
        if !changed.namespaces.is_empty() {
            repositories_to_check.extend(
                self.listed()
                    .await?
                    .into_iter()
                    .filter(|name| changed.namespaces.contains(&name.namespace())),
            );
        }
        repositories_to_check.extend(
            changed
                .repositories
                .into_iter()
                .filter(|name| self.may_include(name))
                .chain(progress.unfinished.clone()),
        );
        progress.pruned &= self.options.prune || repositories_to_check.is_empty();
        progress.source = Some(changed.cursor);
        Ok((repositories_to_check, false))
    }

    async fn listed(&self) -> Result<Vec<Repository>> {
        let mut names = match self.options.source.subset() {
            Subset::Repository { name, .. } => vec![name.clone()],
            _ => self.source.repositories().await?,
        };
        names.retain(|name| self.may_include(name));
        Ok(names)
    }

    /// Returns the source's names for the repositories that someone else has changed on the target,
    /// or `None` if any of them may have changed.
    async fn changed_on_target(
        &self,
        progress: &mut Progress,
    ) -> Result<Option<BTreeSet<Repository>>> {
        let Some(cursor) = &progress.target else {
            // A registry other than mcpdepot has no change feed. All we can check is that it has
            // not been emptied, by listing one repository that was mirrored to it.
            let mut mirrored = progress
                .repositories
                .iter()
                .filter(|(from, _)| !progress.unfinished.contains(from));
            let Some((_, name)) = mirrored.next() else { return Ok(Some(BTreeSet::new())) };
            return Ok(self
                .target
                .endpoint(name, RepositoryAccess::Pull)?
                .contents(&|_| false)
                .await
                .is_ok()
                .then(BTreeSet::new));
        };
        let Some(changed) = self.target.changes_since(cursor).await? else { return Ok(None) };
        let touched = progress
            .repositories
            .iter()
            .filter(|(_, on_target)| changed.repositories.contains(on_target));
        let touched = touched.map(|(name, _)| name.clone()).collect();
        progress.target = Some(changed.cursor);
        Ok(Some(touched))
    }

    pub(super) async fn save_progress(
        &self,
        mut progress: Progress,
        compared_any: bool,
    ) -> Result<()> {
        if compared_any {
            progress.target = self.target.cursor().await?;
        }
        if progress != self.load_progress() {
            atomic::write(&self.progress_file(), &state_file::encode(&progress)?)?;
        }
        Ok(())
    }
}
