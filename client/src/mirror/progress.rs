//! Where a mirror has got to, so that its next run need look only at what has changed since.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use mcpdepot_manifests::{Digest, Repository};
use serde::{Deserialize, Serialize};

use super::location::Part;
use super::store::Site;
use super::{MirrorError, Run};
use crate::config::state_file;
use crate::error::Result;
use crate::oci::Access;
use crate::sys::atomic;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Progress {
    source: Option<String>,
    target: Option<String>,
    /// Whether deletions were passed on up to that point.
    pruned: bool,
    /// Each repository that has been mirrored, with its name on the target.
    pub repositories: BTreeMap<Repository, Repository>,
    /// Those in which something failed.
    pub unfinished: BTreeSet<Repository>,
}

impl Run<'_> {
    /// Another login may see other things, so it starts afresh.
    fn progress_file(&self) -> PathBuf {
        let login = match &self.source {
            Site::Registry(connection) => {
                connection.credential().map(|login| login.secret.expose())
            }
            Site::Layout(_) => None,
        };
        let name =
            format!("{} {} {login:?}{}", self.plan.source, self.plan.target, self.plan.filter);
        self.client.home.mirrors().join(Digest::of(name.as_bytes()).hex()).with_extension("json")
    }

    /// Losing it costs only time.
    pub(super) fn load_progress(&self) -> Progress {
        state_file::read(&self.progress_file()).ok().flatten().unwrap_or_default()
    }

    /// The repositories that may differ, and whether that is all of them. The source's mark in
    /// `progress` moves to before they are read.
    pub(super) async fn due(
        &self,
        progress: &mut Progress,
    ) -> Result<(BTreeSet<Repository>, bool)> {
        let mark = progress
            .source
            .as_deref()
            .filter(|_| !self.plan.full && (progress.pruned || !self.plan.prune));
        let news = if let Some(mark) = mark { self.source.news(mark).await? } else { None };
        let is_ours = matches!(&self.source, Site::Registry(source) if source.is_ours());
        if self.plan.prune && is_ours && mark.is_some() && news.is_none() {
            return Err(MirrorError::PruneByStranger.into());
        }
        let disturbed = if news.is_some() { self.disturbed(progress).await? } else { None };
        let Some((news, mut due)) = news.zip(disturbed) else {
            (progress.source, progress.pruned) = (self.source.mark().await?, self.plan.prune);
            let listed = self.listed().await?;
            // A namespace that is out of sight altogether may only have been made private.
            let shown: BTreeSet<_> = listed.iter().map(Repository::namespace).collect();
            let known = progress.repositories.keys().cloned();
            let gone = known.filter(|name| self.plan.prune && shown.contains(&name.namespace()));
            return Ok((listed.into_iter().chain(gone).collect(), true));
        };
        if !news.namespaces.is_empty() {
            due.extend(
                self.listed()
                    .await?
                    .into_iter()
                    .filter(|name| news.namespaces.contains(&name.namespace())),
            );
        }
        due.extend(
            news.repositories
                .into_iter()
                .filter(|name| self.may_take(name))
                .chain(progress.unfinished.clone()),
        );
        progress.pruned &= self.plan.prune || due.is_empty();
        progress.source = Some(news.mark);
        Ok((due, false))
    }

    async fn listed(&self) -> Result<Vec<Repository>> {
        let mut names = match self.plan.source.part() {
            Part::Repository { name, .. } => vec![name.clone()],
            _ => self.source.repositories().await?,
        };
        names.retain(|name| self.may_take(name));
        Ok(names)
    }

    /// The repositories that someone else has changed on the target; `None` if it may be any.
    async fn disturbed(&self, progress: &mut Progress) -> Result<Option<BTreeSet<Repository>>> {
        let Some(mark) = &progress.target else {
            // Another kind of registry can only be seen not to have been emptied.
            let mut mirrored = progress
                .repositories
                .iter()
                .filter(|(from, _)| !progress.unfinished.contains(from));
            let Some((_, name)) = mirrored.next() else { return Ok(Some(BTreeSet::new())) };
            return Ok(self
                .target
                .shelf(name, Access::Pull)?
                .contents(&|_| false)
                .await
                .is_ok()
                .then(BTreeSet::new));
        };
        let Some(news) = self.target.news(mark).await? else { return Ok(None) };
        let touched =
            progress.repositories.iter().filter(|(_, there)| news.repositories.contains(there));
        let touched = touched.map(|(name, _)| name.clone()).collect();
        progress.target = Some(news.mark);
        Ok(Some(touched))
    }

    pub(super) async fn save_progress(&self, mut progress: Progress, looked: bool) -> Result<()> {
        if looked {
            progress.target = self.target.mark().await?;
        }
        if progress != self.load_progress() {
            atomic::write(&self.progress_file(), &state_file::encode(&progress)?)?;
        }
        Ok(())
    }
}
