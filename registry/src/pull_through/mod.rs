//! The pull-through cache. Before a read is answered, what it needs is fetched from the upstream
//! into a namespace that is marked as a copy, and from there on it is content like any other.

mod blobs;
mod manifests;
mod singleflight;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use mcpdepot_manifests::api::Action;
use mcpdepot_manifests::upstream::{Lookup, Upstream, UpstreamError};
use mcpdepot_manifests::{Digest, Repository, Selector, Tag};

use self::singleflight::SingleFlight;
use crate::access::{Account, Caller, Writable};
use crate::db::Database;
use crate::error::{Error, Result};
use crate::rules::Depot;
use crate::store::Store;

/// How long a caller waits for the upstream when we have something to answer with.
const TIMEOUT_WITH_COPY: Duration = Duration::from_secs(3);
/// The same, when all we could say is that there is no signature. A client waits 20 seconds.
const SIGNATURES_TIMEOUT: Duration = Duration::from_secs(15);
/// How long a copy is then served without asking again, unless the usual time is shorter.
const RECHECK_AFTER_FAILURE: Duration = Duration::from_secs(30);

type UpstreamResult<T> = Result<T, UpstreamError>;
/// A repository, whether the upstream's login may be used, and what is asked of it.
type Key<Q> = (Repository, bool, Q);

/// Fetches from the upstream registry what this one does not have yet.
pub(crate) struct PullThrough {
    depot: Arc<Depot>,
    db: Arc<Database>,
    store: Store,
    upstream: Box<dyn Upstream>,
    manifests: SingleFlight<Key<Selector>, UpstreamResult<()>>,
    referrers: SingleFlight<Key<Digest>, UpstreamResult<()>>,
    tags: SingleFlight<Key<()>, UpstreamResult<Arc<BTreeSet<Tag>>>>,
    sizes: SingleFlight<Key<Digest>, UpstreamResult<u64>>,
    downloads: blobs::Downloads,
}

impl PullThrough {
    pub(crate) fn new(
        depot: Arc<Depot>,
        db: Arc<Database>,
        store: Store,
        upstream: Box<dyn Upstream>,
    ) -> Self {
        let (manifests, referrers, tags, sizes, downloads) = Default::default();
        Self { depot, db, store, upstream, manifests, referrers, tags, sizes, downloads }
    }
}

/// One caller's leave to have one repository fetched.
pub(crate) struct Fetch<'a> {
    cache: &'a Arc<PullThrough>,
    repository: Repository,
    /// Whether the namespace has needed the login before, and whether this caller may have it used.
    needs_login: bool,
    may_use_login: bool,
}

impl PullThrough {
    /// `None` if `repository` is not for the upstream to answer, or not for this caller to read.
    pub(crate) async fn fetch_for<'a>(
        self: &'a Arc<Self>,
        caller: &Caller,
        repository: &Repository,
    ) -> Result<Option<Fetch<'a>>> {
        if self.depot.access.require_login_if_private(caller).is_err() {
            return Ok(None);
        }
        let namespace = repository.namespace();
        let access = self.depot.access.namespace_access(caller, &namespace).await?;
        if access.is_some_and(|s| {
            !s.cached
                || self
                    .depot
                    .access
                    .denial_reason(caller, Action::Pull, &namespace, access)
                    .is_some()
        }) {
            return Ok(None);
        }
        let in_scope = |account: &Account| {
            account.token.as_ref().is_none_or(|token| token.scope.allows(Action::Pull, &namespace))
        };
        Ok(Some(Fetch {
            cache: self,
            repository: repository.clone(),
            needs_login: access.is_some_and(|access| access.private),
            may_use_login: self.upstream.has_login()
                && caller.account.as_ref().is_some_and(in_scope),
        }))
    }
}

impl Fetch<'_> {
    fn key<Q>(&self, question: Q) -> Key<Q> {
        (self.repository.clone(), self.may_use_login, question)
    }

    /// Does `work` anonymously, and with the login only if that is refused. So what is public
    /// upstream stays public here, and the permit for anything else makes its namespace private.
    async fn upstream<T>(
        &self,
        work: impl AsyncFn(&dyn Lookup, Writable) -> UpstreamResult<T>,
    ) -> UpstreamResult<T> {
        let attempt = async |with_login| {
            let lookup = self.cache.upstream.open(&self.repository, with_login).await?;
            work(&*lookup, Writable::for_caching(self.repository.clone(), with_login)).await
        };
        let at_once = self.needs_login && self.may_use_login;
        match attempt(at_once).await {
            Err(UpstreamError::Withheld) if self.may_use_login && !at_once => attempt(true).await,
            outcome => outcome,
        }
    }

    /// An answer with how long it is good for. With a copy to serve, a failure is soon given up on.
    async fn with_default_timeout<T>(
        &self,
        have_copy: bool,
        asking: impl Future<Output = UpstreamResult<T>>,
    ) -> (UpstreamResult<T>, Duration) {
        self.with_timeout(have_copy.then_some(TIMEOUT_WITH_COPY), asking).await
    }

    /// `timeout` is `None` if there is no copy.
    async fn with_timeout<T>(
        &self,
        timeout: Option<Duration>,
        asking: impl Future<Output = UpstreamResult<T>>,
    ) -> (UpstreamResult<T>, Duration) {
        let (usual, have_copy) = (self.cache.depot.settings.upstream_recheck, timeout.is_some());
        let outcome = tokio::time::timeout(timeout.unwrap_or(Duration::MAX), asking).await;
        match outcome.unwrap_or_else(|_| Err(UpstreamError::Failed("it is slow to answer".into())))
        {
            Ok(value) => (Ok(value), usual),
            Err(error) => {
                if let UpstreamError::Failed(cause) = &error {
                    tracing::warn!(repository = %self.repository, cause, "the upstream failed");
                }
                (
                    Err(error),
                    if have_copy { usual.min(RECHECK_AFTER_FAILURE) } else { Duration::ZERO },
                )
            }
        }
    }

    /// The upstream's tags, or `None` if it does not give them and those here will have to do.
    pub(crate) async fn tags(&self) -> Result<Option<Arc<BTreeSet<Tag>>>> {
        let have_copy =
            self.cache.db.read(async |sql| sql.has_repository(&self.repository).await).await?;
        let list = self.upstream(async |lookup, permit| {
            let tags = lookup.tags().await?;
            self.cache.depot.access.write(&permit, async |_| Ok(())).await.map_err(not_stored)?;
            Ok(Arc::new(tags.into_iter().collect()))
        });
        let listed = self
            .cache
            .tags
            .get_or_fetch(self.key(()), async || self.with_default_timeout(have_copy, list).await);
        fail_unless_cached(listed.await, have_copy)
    }
}

/// What the upstream lacks is then reported as anything missing is, and a copy excuses a failure.
fn fail_unless_cached<T>(result: UpstreamResult<T>, have_copy: bool) -> Result<Option<T>> {
    match result {
        Err(UpstreamError::Failed(_)) if !have_copy => Err(Error::Upstream),
        result => Ok(result.ok()),
    }
}

fn not_stored(error: Error) -> UpstreamError {
    UpstreamError::Failed(format!("what it gave cannot be stored: {error}"))
}
