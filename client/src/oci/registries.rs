//! Connecting to a registry with the right credential, and logging in.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use mcpdepot_manifests::api::{Challenge, IssuedToken, KeyLogin, Nonce, Scope, Time, Whoami};
use mcpdepot_manifests::{Namespace, Reference, Registry, Username};
use reqwest::Method;
use tokio::sync::OnceCell;

use super::browser_login::BrowserLogin;
use super::connection::{Connection, HttpSlot};
use super::credentials::{Credential, CredentialProvider, Renewal};
use super::error::{OciError, Result};
use super::hints::check_name;
use super::job_login::JobIdentity;
use super::login_key::LoginKey;
use super::{RemoteRepository, RepositoryAccess};
use crate::config::Config;
use crate::sys::{blocking, variable};

/// The token from a key login is renewed this long before it expires, so that it stays valid until
/// the current command ends.
const RENEW_EARLY: Duration = Duration::from_hours(1);

/// Opens connections to registries.
#[derive(Clone)]
pub(crate) struct Registries {
    config: Arc<Config>,
    provider: Option<CredentialProvider>,
    /// The token that a CI job got for one registry.
    job: Option<Arc<(Registry, Credential)>>,
    /// The connections so far, if they are being reused.
    reused: Option<Arc<Mutex<Connections>>>,
}

type Connections = HashMap<Registry, Arc<Reused>>;

#[derive(Default)]
struct Reused {
    http: HttpSlot,
    connection: OnceCell<Connection>,
}

impl Registries {
    pub(crate) fn new(config: &Arc<Config>, provider: Option<CredentialProvider>) -> Self {
        Self { config: Arc::clone(config), provider, job: None, reused: None }
    }

    /// Returns a copy that connects to each registry only once. Keep it for one operation, because
    /// a connection belongs to one async runtime and does not notice a new login.
    pub(crate) fn reusing(&self) -> Self {
        Self { reused: Some(self.reused.clone().unwrap_or_default()), ..self.clone() }
    }

    fn reused(&self, registry: &Registry) -> Arc<Reused> {
        let Some(all) = &self.reused else { return Arc::default() };
        Arc::clone(
            all.lock().unwrap_or_else(PoisonError::into_inner).entry(registry.clone()).or_default(),
        )
    }

    /// Connects to a registry with exactly this credential, or anonymously.
    pub(crate) async fn connect_with(
        &self,
        registry: &Registry,
        credential: Option<Credential>,
    ) -> Result<Connection> {
        Ok(Connection::open(&self.config, registry, &HttpSlot::new())
            .await?
            .with_credential(credential))
    }

    /// Connects to a registry with the user's credential for it, if there is one.
    pub(crate) async fn connect(&self, registry: &Registry) -> Result<Connection> {
        let reused = self.reused(registry);
        let open = || async {
            self.logged_in(Connection::open(&self.config, registry, &reused.http).await?).await
        };
        reused.connection.get_or_try_init(open).await.cloned()
    }

    /// Like [`Self::connect`], but saves the request that detects the kind of registry.
    pub(crate) async fn connect_undetected(&self, registry: &Registry) -> Result<Connection> {
        let reused = self.reused(registry);
        match reused.connection.get() {
            Some(connection) => Ok(connection.clone()),
            None => {
                self.logged_in(Connection::undetected(&self.config, registry, &reused.http)?).await
            }
        }
    }

    async fn logged_in(&self, anonymous: Connection) -> Result<Connection> {
        let credential = self.credential(&anonymous).await?;
        Ok(anonymous.with_credential(credential))
    }

    pub(crate) async fn open_repository(
        &self,
        reference: &Reference,
        access: RepositoryAccess,
    ) -> Result<RemoteRepository> {
        let registry = self.config.registry(reference.registry.as_ref());
        check_name(&registry, &reference.repository)?;
        RemoteRepository::new(self.connect(&registry).await?, &reference.repository, access)
    }

    /// Returns the first of these logins that exists: a CI job's, the one from the MCP host that
    /// embeds the client, `MCPDEPOT_TOKEN` (for the default registry only), mcpdepot's saved login, and
    /// Docker's saved login.
    async fn credential(&self, anonymous: &Connection) -> Result<Option<Credential>> {
        let registry = anonymous.registry().clone();
        if let Some((_, token)) = self.job.as_deref().filter(|(only, _)| *only == registry) {
            return Ok(Some(token.clone()));
        }
        // A project's file can name a registry with `http://`, and neither an MCP host nor Docker
        // is likely to check the scheme. So do not send their logins over plain HTTP, except to a
        // loopback address or with `--insecure`.
        let is_unprotected =
            registry.scheme() == "http" && !registry.is_loopback() && !self.config.insecure;
        if let Some(provider) = self.provider.clone().filter(|_| !is_unprotected) {
            let asked = registry.clone();
            if let Some(supplied) = blocking(move || Ok::<_, OciError>(provider(&asked))).await? {
                return Ok(Some(supplied.0));
            }
        }
        let is_default = registry.canonical() == self.config.default_registry.canonical();
        if let Some(token) = variable("MCPDEPOT_TOKEN").filter(|_| is_default) {
            return Ok(Some(Credential::token(&token)));
        }
        if let Some(saved) = Credential::load(&self.config.home, &registry)? {
            return self.renew_if_due(anonymous, saved).await.map(Some);
        }
        if is_unprotected {
            return Ok(None);
        }
        let docker =
            blocking(move || Ok::<_, OciError>(Credential::from_docker(&registry))).await?;
        Ok(docker.unwrap_or_else(|why| {
            self.config
                .reporter
                .warn(&format!("continuing without Docker's saved credentials: {why}"));
            None
        }))
    }

    /// Renews the credential of a connection that is kept for a long time, if that is due.
    pub(crate) async fn renewed(&self, connection: Connection) -> Result<Connection> {
        let Some(old) = connection.credential().cloned() else { return Ok(connection) };
        let anonymous = connection.clone().with_credential(None);
        let new = self.renew_if_due(&anonymous, old.clone()).await?;
        let is_same = new.secret.expose() == old.secret.expose();
        Ok(if is_same { connection } else { anonymous.with_credential(Some(new)) })
    }

    /// Renews a login through a browser or with a key, if it is about to expire and the key needs no
    /// passphrase. Any other login is returned unchanged.
    async fn renew_if_due(&self, anonymous: &Connection, saved: Credential) -> Result<Credential> {
        if let Some(refresh) = &saved.refresh {
            let Some(new) = anonymous.known_as_ours().refresh_if_due(refresh).await? else {
                return Ok(saved);
            };
            if let Err(error) = new.save_renewed(&self.config.home, anonymous.registry()) {
                self.config.reporter.warn(&format!("cannot save the renewed login: {error}"));
            }
            return Ok(new);
        }
        let soon = Time::now().plus(RENEW_EARLY);
        let due = |renewal: &&Renewal| renewal.expires_at.is_some_and(|end| end <= soon);
        let Some(renewal) = saved.renewal.as_ref().filter(due) else { return Ok(saved) };
        match LoginKey::read(&renewal.key)? {
            key if key.has_passphrase() => Ok(saved),
            key => {
                self.sign_in(&anonymous.known_as_ours(), &key, renewal.scope.clone(), None).await
            }
        }
    }

    /// Checks a credential, and saves it if the registry accepts it. An mcpdepot registry also
    /// returns the user that the credential belongs to.
    pub(crate) async fn login(
        &self,
        registry: &Registry,
        credential: Credential,
    ) -> Result<Option<Whoami>> {
        let connection = Connection::open(&self.config, registry, &HttpSlot::new()).await?;
        let whoami = connection.with_credential(Some(credential.clone())).check_login().await?;
        Credential::replace(&self.config.home, registry, Some(credential))?;
        Ok(whoami)
    }

    /// Asks to log in through a browser. Returns `None` if the registry has no identity provider.
    pub(crate) async fn begin_browser_login(
        &self,
        registry: &Registry,
    ) -> Result<Option<BrowserLogin>> {
        BrowserLogin::begin(self.connect_with(registry, None).await?).await
    }

    /// Waits until the user has confirmed a login, and saves it.
    pub(crate) async fn finish_browser_login(
        &self,
        login: &BrowserLogin,
    ) -> Result<Option<Whoami>> {
        self.login(login.anonymous.registry(), login.wait().await?).await
    }

    /// If this is a CI job that has an identity and no credential for `registry`, returns a copy
    /// that uses that identity to push to `namespace`.
    pub(crate) async fn as_job(
        &self,
        registry: &Registry,
        namespace: Namespace,
    ) -> Result<Option<Self>> {
        let identity = JobIdentity::find();
        if identity.is_none() && variable("GITHUB_ACTIONS").is_none() {
            return Ok(None);
        }
        let connection = self.connect(registry).await?;
        // A registry that runs with `--no-auth` accepts an anonymous caller.
        if connection.credential().is_some()
            || !connection.is_ours()
            || connection.check_login().await.is_ok()
        {
            return Ok(None);
        }
        let Some(identity) = identity else {
            let why = "the job needs `permissions: id-token: write`, or a token in MCPDEPOT_TOKEN";
            return Err(OciError::NoIdToken(why.to_owned()));
        };
        let (credential, only) =
            (identity.exchange(&connection, namespace).await?, registry.clone());
        Ok(Some(Self { job: Some(Arc::new((only, credential))), reused: None, ..self.clone() }))
    }

    /// Logs in with an SSH key, and saves the token that the registry issues.
    pub(crate) async fn login_with_key(
        &self,
        registry: &Registry,
        key: &LoginKey,
        scope: Scope,
        user: Option<Username>,
    ) -> Result<Option<Whoami>> {
        let anonymous = Connection::open(&self.config, registry, &HttpSlot::new()).await?;
        let credential = self.sign_in(&anonymous, key, scope, user).await?;
        anonymous.with_credential(Some(credential)).check_login().await
    }

    async fn sign_in(
        &self,
        anonymous: &Connection,
        key: &LoginKey,
        scope: Scope,
        user: Option<Username>,
    ) -> Result<Credential> {
        let registry = anonymous.registry();
        let Nonce { nonce } = anonymous.call(Method::POST, "login/nonce", &()).await?;
        let challenge = Challenge { registry: registry.clone(), scope: scope.clone(), nonce };
        let challenge = serde_json::to_string(&challenge).map_err(std::io::Error::from)?;
        let login = KeyLogin { signature: key.sign(&challenge)?, challenge, user };
        let issued: IssuedToken = anonymous.call(Method::POST, "login/key", &login).await?;

        let renewal =
            Renewal { key: key.path.clone(), scope, expires_at: issued.details.expires_at };
        let credential = Credential { renewal: Some(renewal), ..Credential::token(&issued.token) };
        Credential::replace(&self.config.home, registry, Some(credential.clone()))?;
        Ok(credential)
    }
}
