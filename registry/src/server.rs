//! Starting and stopping a server.

use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use mcpdepot_manifests::Registry;
use mcpdepot_manifests::upstream::Upstream;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::access::{AccessControl, Signer};
use crate::catalogue::Catalogue;
use crate::db::{Database, Dialect};
use crate::error::StartError;
use crate::folder::DataFolder;
use crate::pull_through::PullThrough;
use crate::rules::Depot;
use crate::search::{Model, hub};
use crate::settings::{Oidc, Settings, Tls};
use crate::store::Store;
use crate::sys::{blocking, random_hex};
use crate::token::PlainToken;
use crate::{http, jobs};

const STARTUP_LEASE: &str = "starting";

/// A server that has its address and its data folder, and is about to answer requests.
pub struct Server {
    db: Arc<Database>,
    depot: Arc<Depot>,
    catalogue: Arc<Catalogue>,
    pull_through: Option<PullThrough>,
    listener: TcpListener,
    tls: Option<rustls::ServerConfig>,
}

impl Server {
    /// Binds the address, and opens or creates the data folder `data`. `upstream` is a client for
    /// the upstream registry that the settings name, if any.
    pub async fn open(
        mut settings: Settings,
        data: &Path,
        upstream: Option<Box<dyn Upstream>>,
    ) -> Result<Self, StartError> {
        check(&settings)?;
        let tls = settings.tls.as_ref().map(tls_config).transpose()?;
        let address = settings.listen;
        let listener = bind(address).map_err(|source| StartError::Listen { address, source })?;
        settings.listen = listener.local_addr()?;

        let ourselves = [Some(settings.local_url()), settings.public_url.clone()];
        if settings
            .upstream
            .as_ref()
            .is_some_and(|named| ourselves.contains(&Some(named.canonical())))
        {
            return Err(StartError::OwnUpstream);
        }

        let (folder, id) = (DataFolder::open(data, &settings)?, random_hex::<8>());
        if settings.private.is_none() && folder.is_marked_private()? {
            tracing::info!(
                "this is the backup of a private registry, so it is served as private; --private=false makes it public"
            );
            settings.private = Some(true);
            check(&settings)?;
        }
        let model = match &settings.search_model {
            Some(name) => Some(load_model(name, &folder).await?),
            None => None,
        };
        let store = Store::open(folder.path(), &settings)?;
        // Opening SQLite takes a little space. The reserve is filled again below.
        store.release_reserve_if_full()?;
        let db = match &settings.database {
            Some(url) => Database::connect(url).await?,
            None => Database::open(&folder).await?,
        };
        acquire_startup_lease(&db, &id).await?;

        let (settings, db) = (Arc::new(settings), Arc::new(db));
        let upstream_has_login = upstream.as_ref().is_some_and(|upstream| upstream.has_login());
        let access = AccessControl::open(settings.clone(), db.clone(), upstream_has_login).await?;
        check_store(&settings, &db, &store, &folder, &access.signer).await?;
        let depot = Arc::new(Depot::new(id, settings, access, db.clone(), store.clone(), folder));
        depot.ensure_admin().await?;
        store.fill_reserve().await;

        let catalogue = Arc::new(Catalogue::new(
            depot.clone(),
            db.clone(),
            store.clone(),
            upstream.is_some(),
            model,
        ));
        let pull_through =
            upstream.map(|upstream| PullThrough::new(depot.clone(), db.clone(), store, upstream));
        Ok(Self { db, depot, catalogue, pull_through, listener, tls })
    }

    /// The socket that it listens on.
    pub fn address(&self) -> SocketAddr {
        self.depot.settings.listen
    }

    /// The address at which this machine reaches it directly.
    pub fn local_url(&self) -> Registry {
        self.depot.settings.local_url()
    }

    /// Whether an administrator token was ever set.
    pub async fn has_admin_token(&self) -> Result<bool, StartError> {
        Ok(self.depot.has_admin_token().await?)
    }

    /// A random token, to be kept safe and then given to
    /// [`set_admin_token`](Self::set_admin_token).
    pub fn generate_token() -> String {
        PlainToken::generate().expose()
    }

    /// Whether `token` is, or ever was, a token here.
    pub async fn knows_token(&self, token: &str) -> Result<bool, StartError> {
        Ok(self.depot.knows_token(&PlainToken::new(token)).await?)
    }

    /// Makes `token` the only way to be the user `admin`. Only its hash is stored.
    pub async fn set_admin_token(&self, token: &str) -> Result<(), StartError> {
        Ok(self.depot.replace_admin_token(PlainToken::new(token)).await?)
    }

    /// Makes the server explain, to whoever sends `token`, that it was not taken as the
    /// administrator's token.
    pub fn explain_ignored_token(&self, token: &str) {
        self.depot.access.explain_ignored_token(&PlainToken::new(token));
    }

    /// Answers requests until `stop` resolves, then lets those under way finish.
    pub async fn run(
        self,
        stop: impl Future<Output = ()> + Send + 'static,
    ) -> Result<(), StartError> {
        if self.db.dialect == Dialect::Postgres {
            self.db
                .write("(server)", async |sql| sql.end_lease(STARTUP_LEASE, &self.depot.id).await)
                .await?;
        }
        let serving = http::serve(
            self.depot.clone(),
            self.catalogue.clone(),
            self.pull_through,
            self.listener,
            self.tls,
            Box::pin(stop),
        )?;
        let serve = async {
            let served = serving.await;
            // The indexer saves the pulls that have been counted since it last ran.
            self.catalogue.catch_up().await;
            (served, self.depot.pause_rechecks().await)
        };
        tokio::select! {
            stopped = serve => stopped.0?,
            () = jobs::run(&self.depot) => {}
            () = self.catalogue.index_on_schedule() => {}
            () = self.catalogue.embed_on_schedule() => {}
        }
        if let Err(error) = self.depot.save_token_use().await {
            tracing::warn!(%error, "cannot save the use of tokens");
        }
        if let Err(error) = self.depot.save_uploads().await {
            tracing::warn!(%error, "cannot save the uploads that have just been opened");
        }
        self.db.close().await;
        Ok(())
    }
}

async fn load_model(name: &str, data: &DataFolder) -> Result<Model, StartError> {
    let load = async {
        let folder = hub::locate(name, &data.models()).await?;
        tracing::info!(folder = %folder.display(), "loading the search model");
        blocking(move || Model::load(&folder)).await
    };
    let failed = |cause| StartError::SearchModel { name: name.to_owned(), cause };
    load.await.map_err(failed)
}

/// Waits until no other server is starting, so that only one creates the signing key and the first
/// token. [`Server::run`] releases the lease. With SQLite there is only one server, so this just
/// clears the leases that a crash left.
async fn acquire_startup_lease(db: &Database, id: &str) -> Result<(), StartError> {
    if db.dialect == Dialect::Sqlite {
        return Ok(db.write("(server)", async |sql| sql.end_all_leases().await).await?);
    }
    while !db
        .write("(server)", async |sql| sql.lease(STARTUP_LEASE, id, Duration::from_secs(10)).await)
        .await?
    {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(())
}

/// Checks that the store is the one that belongs to this database. With the wrong store, the server
/// would treat every blob as lost.
async fn check_store(
    settings: &Settings,
    db: &Database,
    store: &Store,
    folder: &DataFolder,
    signer: &Signer,
) -> Result<(), StartError> {
    let has_blobs = !db.read(async |sql| sql.linked_blobs(None).await).await?.is_empty();
    store.claim(&signer.registry_id(db.dialect), None, has_blobs).await?;
    // Only PostgreSQL records that it uses a bucket. A backup of a SQLite registry includes the
    // blobs, so it may be restored to a disk.
    let is_shared = db.dialect == Dialect::Postgres;
    match &settings.storage {
        Some(_) if is_shared => {
            db.write("(server)", async |sql| sql.record_bucket_use().await).await?
        }
        None if db.read(async |sql| sql.has_bucket().await).await? => {
            return Err(StartError::BlobsInBucket);
        }
        None if has_blobs && !Store::has_held_blobs(folder.path()) => {
            tracing::warn!(
                "the database lists blobs, but the data folder has none; is --storage missing?"
            );
        }
        _ => {}
    }
    Ok(())
}

fn check(settings: &Settings) -> Result<(), StartError> {
    let oidc = settings.oidc.as_ref();
    for (name, time) in [
        ("max_token_lifetime", settings.max_token_lifetime),
        ("recheck", oidc.map(|oidc| oidc.recheck)),
        ("outage_grace", oidc.map(|oidc| oidc.outage_grace)),
        ("login_lifetime", oidc.map(|oidc| oidc.login_lifetime)),
        ("access_token_lifetime", oidc.map(|oidc| oidc.access_token_lifetime)),
    ] {
        if time.is_some_and(|time| time.as_secs() == 0) {
            return Err(StartError::TooShort(name));
        }
    }
    match settings {
        Settings { oidc: Some(Oidc { client_secret: None, .. }), .. } => {
            Err(StartError::NoClientSecret)
        }
        Settings { idle_timeout, .. } if idle_timeout.is_zero() => Err(StartError::NoIdleTime),
        Settings { redirect: true, storage: None, .. } => Err(StartError::NothingToRedirectTo),
        Settings { no_auth: false, .. } => Ok(()),
        Settings { private: Some(true), .. } => Err(StartError::NoAuthAndPrivate),
        Settings { listen, .. } if listen.ip().is_loopback() => Ok(()),
        Settings { listen, .. } => Err(StartError::NoAuthOffLoopback(listen.to_string())),
    }
}

fn bind(address: SocketAddr) -> std::io::Result<TcpListener> {
    use socket2::{Domain, Socket, Type};
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    // On Windows, this option would let a second server take a port that is in use.
    socket.set_reuse_address(cfg!(unix))?;
    socket.bind(&address.into())?;
    // The standard library's backlog of 128 is too short for a burst of pulls.
    socket.listen(2048)?;
    Ok(socket.into())
}

fn tls_config(Tls { certificate, key }: &Tls) -> Result<rustls::ServerConfig, StartError> {
    let bad = |file: &Path, cause: &dyn ToString| StartError::Tls {
        file: file.to_owned(),
        cause: cause.to_string(),
    };
    let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
    let chain = chain.map_err(|error| bad(certificate, &error))?;
    let private = PrivateKeyDer::from_pem_file(key).map_err(|error| bad(key, &error))?;
    rustls::ServerConfig::builder_with_provider(
        rustls::crypto::aws_lc_rs::default_provider().into(),
    )
    .with_safe_default_protocol_versions()
    .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, private))
    .map_err(|error| bad(certificate, &error))
}
