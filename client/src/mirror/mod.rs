//! Mirroring: the one graph copy, between any two of a registry, a part of one, and an OCI layout.

mod layout;
mod location;
mod progress;
mod repository;
mod store;
mod tally;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use futures_util::{StreamExt, stream};
use mcpdepot_manifests::archive::Item;
use mcpdepot_manifests::{Digest, NameError, Namespace, Reference, Repository, Tag};

use self::layout::Layout;
use self::location::Part;
pub(crate) use self::location::{End, Filter, Pattern};
use self::progress::Progress;
use self::repository::Pair;
use self::store::Site;
pub(crate) use self::tally::Summary;
use self::tally::Tally;
use crate::client::Client;
use crate::error::{Fault, Result};
use crate::oci::{Connection, Credential};
use crate::publish::find_namespace;

/// With four blobs each, they stay below the number of uploads that our server lets a user open.
const PARALLEL_REPOSITORIES: usize = 16;

#[derive(Debug, thiserror::Error)]
pub(crate) enum MirrorError {
    #[error("the target has this version as {target_has}, and not {source_has}; it was left alone")]
    VersionDiffers { source_has: Digest, target_has: Digest },
    #[error(
        "the target's namespace {0} is public, and this may be private; --public copies it even so"
    )]
    WouldExpose(Namespace),
    #[error("the source has no tag {0}")]
    NoSuchTag(Tag),
    #[error(
        "the source has no such repository, or nothing in it; a namespace is written HOST/NAME/"
    )]
    Empty,
    #[error("the source is a pull-through cache, which cannot tell what has been deleted")]
    PruneByCache,
    #[error(
        "the source has lost the history that was mirrored; if it is right as it is now, pass --full"
    )]
    PruneByStranger,
    #[error("a layout cannot be compressed; name it FILE.tar")]
    Compressed,
    #[error(
        "several repositories of the source would all become {0}; a namespace is written HOST/NAME/"
    )]
    Several(Repository),
    #[error("the target names the tag {0}, so the source has to name one too")]
    OneTag(Tag),
    #[error(
        "the layout does not name its repository, so the target has to: HOST/NAMESPACE/mcp/NAME"
    )]
    Unnamed,
    #[error("{} is not an OCI image layout, or not all of one", .0.display())]
    NotLayout(PathBuf),
    #[error("another mirror is writing to {}", .0.display())]
    Busy(PathBuf),
    #[error("the layout lacks {0}")]
    Lacks(Digest),
    #[error(transparent)]
    Name(NameError),
}

/// What to mirror, and how.
pub(crate) struct Plan {
    pub source: End,
    pub target: End,
    /// For the source and the target, in place of a saved login.
    pub logins: [Option<Credential>; 2],
    pub filter: Filter,
    pub dry_run: bool,
    pub prune: bool,
    /// Whether what was read with a login may be public on the target.
    pub public: bool,
    /// Compare everything, whatever the change feeds say.
    pub full: bool,
}

/// A mirror that can be run again and again.
pub(crate) struct Mirror<'a> {
    client: &'a Client,
    plan: Plan,
    /// To the source and the target, for as long as they work.
    connections: [Option<Connection>; 2],
    has_feed: bool,
    warned: Mutex<BTreeSet<&'static str>>,
}

/// One run of it.
struct Run<'a> {
    client: &'a Client,
    plan: &'a Plan,
    source: Site,
    target: Site,
    tally: &'a Tally,
    /// The target's namespaces that have been found fit for what is copied.
    admitted: tokio::sync::Mutex<BTreeSet<Namespace>>,
    warned: &'a Mutex<BTreeSet<&'static str>>,
}

impl<'a> Mirror<'a> {
    pub(crate) fn new(client: &'a Client, plan: Plan) -> Self {
        Self { client, plan, connections: [None, None], has_feed: true, warned: Mutex::default() }
    }

    /// Whether a run that finds nothing new is cheap.
    pub(crate) fn has_feed(&self) -> bool {
        self.has_feed
    }

    pub(crate) async fn run(&mut self) -> Result<Summary> {
        let [from, to] = std::mem::take(&mut self.connections);
        let (plan, [source_login, target_login]) = (&self.plan, &self.plan.logins);
        let source = self.open(&plan.source, from, source_login, None).await?;
        let target = self.open(&plan.target, to, target_login, Some(!plan.dry_run)).await?;
        let (tally, admitted) = (Tally::new(plan.dry_run), Default::default());
        let run = Run {
            client: self.client,
            plan,
            source,
            target,
            tally: &tally,
            admitted,
            warned: &self.warned,
        };
        let (progress, looked) = run.copy_all().await?;
        if !plan.dry_run {
            run.target.save(plan.prune).await?;
            run.save_progress(progress, looked).await?;
        }

        let summary = std::mem::take(&mut *run.tally.summary());
        self.has_feed = !matches!(&run.source, Site::Registry(source) if !source.is_ours());
        self.connections = [run.source, run.target].map(|site| match site {
            Site::Registry(connection) if summary.failures.is_empty() => Some(*connection),
            _ => None,
        });
        self.plan.full = false;
        Ok(summary)
    }

    /// Copies each of `references` in place of the plan's source. A layout is written once.
    pub(crate) async fn copy_each(
        mut self,
        references: impl Iterator<Item = Reference>,
    ) -> Result<Summary> {
        let (tally, writing) = (Tally::new(self.plan.dry_run), Some(!self.plan.dry_run));
        let target = self.open(&self.plan.target, None, &self.plan.logins[1], writing).await?;
        for reference in references {
            let Reference { registry, repository: name, tag, digest, .. } = reference.clone();
            self.plan.source =
                End::Registry(registry.unwrap_or_default(), Part::Repository { name, tag, digest });
            let copied = async {
                let (plan, target) = (&self.plan, target.clone());
                let source = self.open(&plan.source, None, &plan.logins[0], None).await?;
                let (client, admitted, warned) = (self.client, Default::default(), &self.warned);
                Run { client, plan, source, target, tally: &tally, admitted, warned }
                    .copy_all()
                    .await
            };
            if let Err(fault) = copied.await {
                tally.summary().failures.insert(reference.to_string(), fault.causes().join(": "));
            }
        }
        if !self.plan.dry_run {
            target.save(false).await?;
        }
        Ok(std::mem::take(&mut *tally.summary()))
    }

    /// `writing` is `None` for the source.
    async fn open(
        &self,
        end: &End,
        kept: Option<Connection>,
        login: &Option<Credential>,
        writing: Option<bool>,
    ) -> Result<Site> {
        let client = self.client;
        let connection = match (end, kept) {
            (End::Layout(path), _)
                if path.extension().is_some_and(|end| end == "gz" || end == "tgz") =>
            {
                return Err(MirrorError::Compressed.into());
            }
            (End::Layout(path), _) if writing.is_none() && !path.exists() => {
                return Err(MirrorError::NotLayout(path.clone()).into());
            }
            (End::Layout(path), _) => {
                return Ok(Site::Layout(Arc::new(Layout::open(
                    path,
                    writing == Some(true),
                    client.settings.limits,
                )?)));
            }
            (_, Some(kept)) => kept,
            (End::Registry(registry, _), None) if login.is_some() => {
                Connection::open(client, &client.registry(Some(registry)))
                    .await?
                    .with_credential(login.clone())
            }
            (End::Registry(registry, _), None) => {
                client.connect(&client.registry(Some(registry))).await?
            }
        };
        Ok(Site::Registry(Box::new(connection)))
    }
}

impl Run<'_> {
    /// Returns how far it has got, and whether it looked at anything.
    async fn copy_all(&self) -> Result<(Progress, bool)> {
        self.name_the_unnamed()?;
        let mut progress = self.load_progress();
        let (due, is_all) = self.due(&mut progress).await?;
        let name =
            |name: &Repository| self.plan.target.part().name_for(name, self.plan.source.part());
        let mut pairs = due
            .iter()
            .map(|from| Ok((from.clone(), name(from)?)))
            .collect::<Result<BTreeMap<_, _>>>()?;
        let mut taken = BTreeSet::new();
        if let Some(name) = pairs.values().find(|name| !taken.insert(*name)) {
            return Err(MirrorError::Several(name.clone()).into());
        } else if is_all && pairs.is_empty() {
            self.warn_once(
                "the source shows nothing that matches; what is private there needs a login",
            );
        } else if is_all && self.plan.prune {
            self.add_orphans(&mut pairs).await?;
        }

        let mirror_one = |(from, to): (Repository, Repository)| async move {
            let succeeded = match Pair::read(self, &from, &to).await {
                Ok(pair) => pair.reconcile().await,
                Err(fault) => {
                    self.fail(from.to_string(), &fault);
                    false
                }
            };
            (from, to, succeeded)
        };
        let looked = is_all || !pairs.is_empty();
        let mut outcomes =
            stream::iter(pairs).map(mirror_one).buffer_unordered(PARALLEL_REPOSITORIES);
        progress.unfinished.clear();
        while let Some((from, to, succeeded)) = outcomes.next().await {
            progress.unfinished.extend((!succeeded).then(|| from.clone()));
            progress.repositories.insert(from, to);
        }
        Ok((progress, looked))
    }

    /// Another tool's layout holds one repository, and does not say which.
    fn name_the_unnamed(&self) -> Result<()> {
        let Site::Layout(layout) = &self.source else { return Ok(()) };
        match (&layout.repositories()[..], self.plan.target.part()) {
            ([None, Some(name)], _) | ([None], Part::Repository { name, .. }) => {
                layout.name_the_unnamed(name)
            }
            ([None], _) => return Err(MirrorError::Unnamed.into()),
            ([None, ..], _) => {
                self.warn_once("some entries of the layout name no repository, and are left out")
            }
            _ => {}
        }
        Ok(())
    }

    /// Adds the repositories that only the target has, in the namespaces that are mirrored.
    async fn add_orphans(&self, pairs: &mut BTreeMap<Repository, Repository>) -> Result<()> {
        let (source, target) = (self.plan.source.part(), self.plan.target.part());
        if matches!(source, Part::Repository { .. }) || matches!(target, Part::Repository { .. }) {
            return Ok(());
        }
        let namespaces: BTreeSet<Namespace> = pairs.keys().map(Repository::namespace).collect();
        for there in self.target.repositories().await? {
            // Its name on the source is its own, or what is left without the target's namespace.
            let rest = there.as_str().split_once('/').map_or("", |(_, rest)| rest);
            let guesses = [there.to_string(), rest.to_owned()]
                .into_iter()
                .chain(namespaces.iter().take(1).map(|n| format!("{n}/{rest}")));
            let is_it = |name: &Repository| {
                namespaces.contains(&name.namespace())
                    && self.may_take(name)
                    && target.name_for(name, source).is_ok_and(|n| n == there)
            };
            if let Some(name) = guesses.filter_map(|name| name.parse().ok()).find(is_it) {
                pairs.entry(name).or_insert(there);
            }
        }
        Ok(())
    }

    fn may_take(&self, repository: &Repository) -> bool {
        self.plan.source.part().holds(repository) && self.plan.filter.may_take(repository)
    }

    /// Whether a tag of the source is mirrored, or with `None` what it keeps without one.
    fn takes(&self, repository: &Repository, tag: Option<&Tag>) -> bool {
        let named = match self.plan.source.part().selection() {
            (None, None) => true,
            (only, _) => only.is_some() && only == tag,
        };
        named && self.plan.filter.takes(repository, tag)
    }

    /// Sees to it, before anything is written there, that `target` cannot expose what is private.
    async fn admit(&self, source: &Repository, target: &Repository) -> Result<()> {
        if source != target {
            self.warn_once("connectors are being renamed, and their signatures will not verify under the new names");
        }
        let was_public =
            matches!(&self.source, Site::Registry(source) if source.credential().is_none());
        let (Site::Registry(connection), false) = (&self.target, was_public || self.plan.public)
        else {
            return Ok(());
        };
        let (namespace, mut admitted) = (target.namespace(), self.admitted.lock().await);
        if !connection.is_ours() {
            self.warn_once("the target is another kind of registry, so we cannot tell who can read there what may be private");
        } else if !admitted.contains(&namespace) {
            match find_namespace(connection, &namespace).await? {
                Some(details) if !details.private => {
                    return Err(MirrorError::WouldExpose(namespace).into());
                }
                None if !self.plan.dry_run && connection.ensure_private(&namespace).await? => {
                    self.client.note(&format!("Created the private namespace {namespace}; --public would have left it public."));
                }
                _ => {}
            }
            admitted.insert(namespace);
        }
        Ok(())
    }

    fn fail(&self, name: String, fault: &Fault) {
        self.tally.summary().failures.insert(name, fault.causes().join(": "));
    }

    fn warn_once(&self, warning: &'static str) {
        if self.warned.lock().unwrap_or_else(PoisonError::into_inner).insert(warning) {
            self.client.warn(warning);
        }
    }
}
