//! Mirroring: copying from a source to a target, each of which is a registry, a part of a registry
//! or an OCI layout. It uses the same graph copy as publishing and pulling.

mod error;
mod follow;
mod layout;
mod location;
mod progress;
mod renewal;
mod repository;
mod stats;
mod store;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError};

use futures_util::{StreamExt, stream};
use mcpdepot_manifests::api::Time;
use mcpdepot_manifests::{Namespace, Reference, Repository, Tag};

pub(crate) use self::error::MirrorError;
use self::error::Result;
use self::layout::Layout;
use self::location::Subset;
pub(crate) use self::location::{Filter, Location, Pattern};
use self::progress::Progress;
use self::repository::RepositoryPair;
use self::stats::Stats;
pub(crate) use self::stats::Summary;
use self::store::Store;
use crate::config::{Config, Explain};
use crate::oci::{Connection, Credential, Registries};

/// Each repository uploads up to four blobs at once. This limit keeps the total below the number of
/// uploads that an mcpdepot registry lets one user have open.
const PARALLEL_REPOSITORIES: usize = 16;

/// What to mirror, and how.
pub(crate) struct MirrorOptions {
    pub source: Location,
    pub target: Location,
    /// Credentials for the source and the target, in that order, to use in place of saved logins.
    pub logins: [Option<Credential>; 2],
    pub filter: Filter,
    pub dry_run: bool,
    pub prune: bool,
    /// Whether content that may be private is allowed to become public on the target.
    pub public: bool,
    /// Compare everything, instead of only what the change feeds report.
    pub full: bool,
}

/// A configured mirror, which can be run repeatedly.
pub(crate) struct Mirror<'a> {
    config: &'a Config,
    registries: &'a Registries,
    options: MirrorOptions,
    /// The connections to the source and the target. They are reused until a run has a failure.
    connections: [Option<Connection>; 2],
    /// Whether the source has a change feed, so that a run which finds nothing new is cheap.
    has_feed: bool,
    has_run: bool,
    warned: Mutex<BTreeSet<&'static str>>,
}

/// One run of a [`Mirror`].
struct Run<'a> {
    config: &'a Config,
    options: &'a MirrorOptions,
    source: Store,
    target: Store,
    stats: &'a Stats,
    /// Whether the same process has made a run before, as under `--follow`.
    is_repeat: bool,
    /// The target's namespaces that have already passed [`Run::check_visibility`].
    checked_namespaces: tokio::sync::Mutex<BTreeSet<Namespace>>,
    warned: &'a Mutex<BTreeSet<&'static str>>,
}

impl<'a> Mirror<'a> {
    pub(crate) fn new(
        config: &'a Config,
        registries: &'a Registries,
        options: MirrorOptions,
    ) -> Self {
        Self {
            config,
            registries,
            options,
            connections: [None, None],
            has_feed: true,
            has_run: false,
            warned: Mutex::default(),
        }
    }

    pub(crate) async fn run(&mut self) -> Result<Summary> {
        let [from, to] = std::mem::take(&mut self.connections);
        let (options, [source_login, target_login]) = (&self.options, &self.options.logins);
        let source = self.open(&options.source, from, source_login, None).await?;
        let target = self.open(&options.target, to, target_login, Some(!options.dry_run)).await?;
        let (stats, checked_namespaces) = (Stats::new(options.dry_run), Default::default());
        let run = Run {
            config: self.config,
            options,
            source,
            target,
            stats: &stats,
            is_repeat: self.has_run,
            checked_namespaces,
            warned: &self.warned,
        };
        let (progress, compared_any) = run.copy_all().await?;
        if !options.dry_run {
            run.target.save(options.prune).await?;
            run.save_progress(progress, compared_any).await?;
        }

        let summary = std::mem::take(&mut *run.stats.summary());
        self.has_feed = !matches!(&run.source, Store::Registry(source) if !source.is_ours());
        self.connections = [run.source, run.target].map(|store| match store {
            Store::Registry(connection) if summary.failures.is_empty() => Some(*connection),
            _ => None,
        });
        (self.options.full, self.has_run) = (false, true);
        Ok(summary)
    }

    /// Copies each of `references` to the target, ignoring the source in the options. If the target
    /// is a layout, it is saved once, at the end.
    pub(crate) async fn copy_each(
        mut self,
        references: impl Iterator<Item = Reference>,
    ) -> Result<Summary> {
        let (stats, writing) = (Stats::new(self.options.dry_run), Some(!self.options.dry_run));
        let target =
            self.open(&self.options.target, None, &self.options.logins[1], writing).await?;
        for reference in references {
            let Reference { registry, repository: name, tag, digest, .. } = reference.clone();
            self.options.source = Location::Registry(
                registry.unwrap_or_default(),
                Subset::Repository { name, tag, digest },
            );
            let copied = async {
                let (options, target) = (&self.options, target.clone());
                let source = self.open(&options.source, None, &options.logins[0], None).await?;
                let (config, checked_namespaces, warned) =
                    (self.config, Default::default(), &self.warned);
                Run {
                    config,
                    options,
                    source,
                    target,
                    stats: &stats,
                    is_repeat: false,
                    checked_namespaces,
                    warned,
                }
                .copy_all()
                .await
            };
            if let Err(error) = copied.await {
                stats.summary().failures.insert(reference.to_string(), error.full_message());
            }
        }
        if !self.options.dry_run {
            target.save(false).await?;
        }
        Ok(std::mem::take(&mut *stats.summary()))
    }

    /// Opens the source or the target. `writing` is `None` for the source. For the target it is
    /// `Some(true)`, or `Some(false)` in a dry run.
    async fn open(
        &self,
        location: &Location,
        existing: Option<Connection>,
        login: &Option<Credential>,
        writing: Option<bool>,
    ) -> Result<Store> {
        let config = self.config;
        let connection = match (location, existing) {
            (Location::Layout(path), _)
                if path
                    .extension()
                    .is_some_and(|extension| extension == "gz" || extension == "tgz") =>
            {
                return Err(MirrorError::Compressed);
            }
            (Location::Layout(path), _) if writing.is_none() && !path.exists() => {
                return Err(MirrorError::NotLayout(path.clone()));
            }
            (Location::Layout(path), _) => {
                return Ok(Store::Layout(Arc::new(Layout::open(
                    path,
                    writing == Some(true),
                    config.settings.limits,
                )?)));
            }
            (_, Some(existing)) => self.registries.renewed(existing).await?,
            (Location::Registry(registry, _), None) if login.is_some() => {
                self.registries
                    .connect_with(&config.registry(Some(registry)), login.clone())
                    .await?
            }
            (Location::Registry(registry, _), None) => {
                self.registries.connect(&config.registry(Some(registry))).await?
            }
        };
        Ok(Store::Registry(Box::new(connection)))
    }
}

impl Run<'_> {
    /// Mirrors every repository that may have changed. Returns the new progress, and whether this
    /// run did a full comparison or compared at least one repository.
    async fn copy_all(&self) -> Result<(Progress, bool)> {
        self.assign_unnamed_entries()?;
        let mut progress = self.load_progress();
        let freshness = self.freshness(&progress).await?;
        let (repositories_to_check, is_all) = self.repositories_to_check(&mut progress).await?;
        let name = |name: &Repository| {
            self.options.target.subset().name_for(name, self.options.source.subset())
        };
        let mut pairs = repositories_to_check
            .iter()
            .map(|from| Ok((from.clone(), name(from)?)))
            .collect::<Result<BTreeMap<_, _>>>()?;
        let mut taken = BTreeSet::new();
        if let Some(name) = pairs.values().find(|name| !taken.insert(*name)) {
            return Err(MirrorError::NameCollision(name.clone()));
        } else if is_all && pairs.is_empty() {
            self.warn_once(
                "the source shows nothing that matches; listing private repositories needs a login",
            );
        } else if is_all && self.options.prune {
            self.add_orphans(&mut pairs).await?;
        }

        let mirror_one = |(from, to): (Repository, Repository)| async move {
            let succeeded = match RepositoryPair::read(self, &from, &to).await {
                Ok(pair) => pair.reconcile().await,
                Err(error) => {
                    self.fail(from.to_string(), &error);
                    false
                }
            };
            (from, to, succeeded)
        };
        let mut compared_any = is_all || !pairs.is_empty();
        if let Some(freshness) = freshness.as_ref().filter(|_| !is_all) {
            let unchanged =
                progress.repositories.iter().filter(|(from, _)| !pairs.contains_key(from));
            if let Err(error) = self.renew(freshness, unchanged.collect()).await {
                self.fail("the origin's times".to_owned(), &error);
            }
            // A layout's cursor changes along with its times.
            compared_any |= matches!(self.target, Store::Layout(_));
        }
        if is_all || freshness.is_some() {
            progress.renewed_at = Some(Time::now());
        }
        let mut outcomes =
            stream::iter(pairs).map(mirror_one).buffer_unordered(PARALLEL_REPOSITORIES);
        progress.unfinished.clear();
        while let Some((from, to, succeeded)) = outcomes.next().await {
            progress.unfinished.extend((!succeeded).then(|| from.clone()));
            progress.repositories.insert(from, to);
        }
        Ok((progress, compared_any))
    }

    /// Chooses a repository for the entries of a source layout that name none. A layout that
    /// another tool wrote holds one repository, and does not record its name.
    fn assign_unnamed_entries(&self) -> Result<()> {
        let Store::Layout(layout) = &self.source else { return Ok(()) };
        match (&layout.repositories()[..], self.options.target.subset()) {
            ([None, Some(name)], _) | ([None], Subset::Repository { name, .. }) => {
                layout.assign_unnamed_entries(name)
            }
            ([None], _) => return Err(MirrorError::Unnamed),
            ([None, ..], _) => self
                .warn_once("some entries of the layout name no repository, so they are not copied"),
            _ => {}
        }
        Ok(())
    }

    /// Adds the repositories that only the target has, in the namespaces that are mirrored.
    async fn add_orphans(&self, pairs: &mut BTreeMap<Repository, Repository>) -> Result<()> {
        let (source, target) = (self.options.source.subset(), self.options.target.subset());
        if matches!(source, Subset::Repository { .. })
            || matches!(target, Subset::Repository { .. })
        {
            return Ok(());
        }
        let namespaces: BTreeSet<Namespace> = pairs.keys().map(Repository::namespace).collect();
        for on_target in self.target.repositories().await? {
            // Work out the repository's name on the source. It is the same name, or that name with
            // the target's namespace removed or replaced by the source's.
            let rest = on_target.as_str().split_once('/').map_or("", |(_, rest)| rest);
            let guesses = [on_target.to_string(), rest.to_owned()]
                .into_iter()
                .chain(namespaces.iter().take(1).map(|n| format!("{n}/{rest}")));
            let is_match = |name: &Repository| {
                namespaces.contains(&name.namespace())
                    && self.may_include(name)
                    && target.name_for(name, source).is_ok_and(|n| n == on_target)
            };
            if let Some(name) = guesses.filter_map(|name| name.parse().ok()).find(is_match) {
                pairs.entry(name).or_insert(on_target);
            }
        }
        Ok(())
    }

    fn may_include(&self, repository: &Repository) -> bool {
        self.options.source.subset().contains(repository)
            && self.options.filter.may_include(repository)
    }

    /// Whether the source's `tag` is mirrored. If `tag` is `None`, this returns whether the
    /// repository's untagged manifests are.
    fn includes(&self, repository: &Repository, tag: Option<&Tag>) -> bool {
        let named = match self.options.source.subset().selection() {
            (None, None) => true,
            (only, _) => only.is_some() && only == tag,
        };
        named && self.options.filter.includes(repository, tag)
    }

    /// Makes sure that copying to `target` cannot make private content public, and creates a
    /// private namespace if necessary. Call this before writing to `target`. It also warns if the
    /// repository is being renamed.
    async fn check_visibility(&self, source: &Repository, target: &Repository) -> Result<()> {
        if source != target {
            self.warn_once(
                "connectors are being renamed, so their signatures will not verify under the new \
                 names",
            );
        }
        let was_public =
            matches!(&self.source, Store::Registry(source) if source.credential().is_none());
        let (Store::Registry(connection), false) =
            (&self.target, was_public || self.options.public)
        else {
            return Ok(());
        };
        let (namespace, mut checked_namespaces) =
            (target.namespace(), self.checked_namespaces.lock().await);
        if !connection.is_ours() {
            self.warn_once(
                "the content may be private, and mcpdepot cannot tell who can read it on the \
                 target, which is not an mcpdepot registry",
            );
        } else if !checked_namespaces.contains(&namespace) {
            match connection.find_namespace(&namespace).await? {
                Some(details) if !details.private => {
                    return Err(MirrorError::WouldExpose(namespace));
                }
                None if !self.options.dry_run && connection.ensure_private(&namespace).await? => {
                    self.config.reporter.note(&format!(
                        "Created the private namespace {namespace}. With --public, it would have \
                         been public."
                    ));
                }
                _ => {}
            }
            checked_namespaces.insert(namespace);
        }
        Ok(())
    }

    fn fail(&self, name: String, error: &MirrorError) {
        self.stats.summary().failures.insert(name, error.full_message());
    }

    fn warn_once(&self, warning: &'static str) {
        if self.warned.lock().unwrap_or_else(PoisonError::into_inner).insert(warning) {
            self.config.reporter.warn(warning);
        }
    }
}
