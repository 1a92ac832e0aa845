//! The pull-through cache. Before a read is answered, the content that it needs is fetched from the
//! upstream into a namespace that is marked as cached. From then on it is served like any other
//! content.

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

/// How long to wait for the upstream when there is a local copy to fall back on.
const TIMEOUT_WITH_COPY: Duration = Duration::from_secs(3);
/// The same timeout for referrers when none are stored here. It is longer, because the fallback
/// tells the client that there is no signature. It is still below the 20 seconds that a client
/// waits.
const SIGNATURES_TIMEOUT: Duration = Duration::from_secs(15);
/// After the upstream fails, how long the local copy is served before the upstream is asked again.
/// `upstream_recheck` applies instead if it is shorter.
const RECHECK_AFTER_FAILURE: Duration = Duration::from_secs(30);

type UpstreamResult<T> = Result<T, UpstreamError>;
/// Identifies a request to the upstream: the repository, whether the upstream login may be used,
/// and what is requested.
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
    statuses: SingleFlight<Key<()>, UpstreamResult<()>>,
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
        let (manifests, referrers, tags, statuses, sizes, downloads) = Default::default();
        Self { depot, db, store, upstream, manifests, referrers, tags, statuses, sizes, downloads }
    }
}

/// Permission to fetch one repository from the upstream on behalf of one caller.
pub(crate) struct Fetch<'a> {
    cache: &'a Arc<PullThrough>,
    repository: Repository,
    /// Whether fetching this namespace has required the upstream login before.
    needs_login: bool,
    /// Whether the upstream login may be used for this caller.
    may_use_login: bool,
}

impl PullThrough {
    /// Returns `None` if nothing should be fetched, because `repository` is in a local namespace or
    /// the caller may not read it.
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

    /// Runs `work` against the upstream anonymously, and uses the login only if that is refused or
    /// is known to be needed. Content that is public upstream therefore stays public here. Storing
    /// content that needed the login makes its namespace private.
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
            Err(UpstreamError::NotFoundOrDenied) if self.may_use_login && !at_once => {
                attempt(true).await
            }
            outcome => outcome,
        }
    }

    /// Returns the upstream's result, and how long that may be reused. If there is a local copy to
    /// fall back on, a slow upstream is given up on after [`TIMEOUT_WITH_COPY`].
    async fn with_default_timeout<T>(
        &self,
        have_copy: bool,
        asking: impl Future<Output = UpstreamResult<T>>,
    ) -> (UpstreamResult<T>, Duration) {
        self.with_timeout(have_copy.then_some(TIMEOUT_WITH_COPY), asking).await
    }

    /// Like [`Self::with_default_timeout`], with a given `timeout`. Pass `None` if there is no
    /// local copy.
    async fn with_timeout<T>(
        &self,
        timeout: Option<Duration>,
        asking: impl Future<Output = UpstreamResult<T>>,
    ) -> (UpstreamResult<T>, Duration) {
        let (usual, have_copy) = (self.cache.depot.settings.upstream_recheck, timeout.is_some());
        let outcome = tokio::time::timeout(timeout.unwrap_or(Duration::MAX), asking).await;
        match outcome
            .unwrap_or_else(|_| Err(UpstreamError::Failed("it did not answer in time".into())))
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

    /// Lists the upstream's tags. Returns `None` if the upstream does not provide them, in which
    /// case the local tags should be served.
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

    /// Like [`Self::status`], but returns false if that takes longer than `wait`. It then goes on in
    /// the background, so that a slow upstream does not keep known revocations from a client.
    pub(crate) async fn status_within(self, wait: Duration) -> bool {
        let Self { cache, repository, needs_login, may_use_login } = self;
        let cache = Arc::clone(cache);
        let task = tokio::task::spawn_local(async move {
            Fetch { cache: &cache, repository, needs_login, may_use_login }.status().await;
        });
        tokio::time::timeout(wait, task).await.is_ok()
    }

    /// Brings the repository's revocations up to date. If the upstream fails, the known ones apply.
    async fn status(&self) {
        let fetch = self.upstream(async |lookup, permit| {
            let Some(status) = lookup.status().await? else { return Ok(()) };
            self.cache.depot.put_status(&permit, &status).await.map(drop).map_err(not_stored)
        });
        let ask = async || self.with_default_timeout(true, fetch).await;
        drop(self.cache.statuses.get_or_fetch(self.key(()), ask).await);
    }
}

/// Fails if the upstream has revoked the content. If there is no local copy, it also fails if the
/// upstream failed or has not approved the content. Any other error becomes `None`, so that the
/// request is answered from local content, or with the usual "not found".
fn fail_unless_cached<T>(result: UpstreamResult<T>, have_copy: bool) -> Result<Option<T>> {
    match result {
        Err(UpstreamError::Failed(_)) if !have_copy => Err(Error::Upstream),
        Err(UpstreamError::Withheld(why)) if why.is_revoked || !have_copy => Err(why.into()),
        result => Ok(result.ok()),
    }
}

fn not_stored(error: Error) -> UpstreamError {
    UpstreamError::Failed(format!("its content could not be stored here: {error}"))
}
