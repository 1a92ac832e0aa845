//! Logging in and out, and finding the credential for a registry.

use std::path::{Path, PathBuf};
use std::time::Duration;

use mcpdepot_manifests::api::{Challenge, IssuedToken, KeyLogin, Nonce, Scope, Time, Whoami};
use mcpdepot_manifests::{Reference, Registry, Username};
use reqwest::Method;
use ssh_key::{Algorithm, HashAlg, LineEnding, PrivateKey};

use super::connection::Connection;
use super::credentials::{Credential, Renewal};
use super::{RemoteRepository, RepositoryAccess};
use crate::client::Client;
use crate::error::{Fault, Result};
use crate::sys::{atomic, blocking, variable};

/// A key login is renewed this long before it ends, so that it outlasts the command in hand.
const RENEW_EARLY: Duration = Duration::from_hours(1);

/// An ed25519 key in OpenSSH's format.
pub(crate) struct LoginKey {
    path: PathBuf,
    key: PrivateKey,
}

impl LoginKey {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let path = std::path::absolute(path)?;
        let text = fs_err::read_to_string(&path)?;
        match PrivateKey::from_openssh(text.trim()) {
            Ok(key) if key.algorithm() == Algorithm::Ed25519 => Ok(Self { path, key }),
            Ok(key) => Err(Fault::Key { file: path, cause: format!("it is {}", key.algorithm()) }),
            Err(_) if text.starts_with("ssh-") => {
                Err(Fault::Key { file: path, cause: "it is the public half".to_owned() })
            }
            Err(error) => Err(Fault::Key { file: path, cause: error.to_string() }),
        }
    }

    /// Reads the key at `path`, making one there first if there is none.
    pub(crate) fn read_or_generate(path: &Path) -> Result<Self> {
        if !path.exists() {
            let key = PrivateKey::random(&mut ssh_key::rand_core::OsRng, Algorithm::Ed25519);
            let text = key.and_then(|key| key.to_openssh(LineEnding::LF));
            atomic::write(path, text.map_err(std::io::Error::other)?.as_bytes())?;
        }
        Self::read(path)
    }

    pub(crate) fn has_passphrase(&self) -> bool {
        self.key.is_encrypted()
    }

    pub(crate) fn unlock(self, passphrase: &str) -> Result<Self> {
        let key =
            self.key.decrypt(passphrase).map_err(|_| self.unusable("the passphrase is wrong"))?;
        Ok(Self { key, ..self })
    }

    fn sign(&self, challenge: &str) -> Result<String> {
        let signature = self.key.sign(Challenge::PURPOSE, HashAlg::Sha512, challenge.as_bytes());
        signature.and_then(|signed| signed.to_pem(LineEnding::LF)).map_err(|e| self.unusable(e))
    }

    fn unusable(&self, cause: impl ToString) -> Fault {
        Fault::Key { file: self.path.clone(), cause: cause.to_string() }
    }
}

impl Client {
    /// Connects to a registry as whoever the user is there.
    pub(crate) async fn connect(&self, registry: &Registry) -> Result<Connection> {
        let anonymous = Connection::open(self, registry).await?;
        let credential = self.credential(&anonymous).await?;
        Ok(anonymous.with_credential(credential))
    }

    pub(crate) async fn open_repository(
        &self,
        reference: &Reference,
        access: RepositoryAccess,
    ) -> Result<RemoteRepository> {
        let connection = self.connect(&self.registry(reference.registry.as_ref())).await?;
        RemoteRepository::new(connection, &reference.repository, access)
    }

    /// `MCPDEPOT_TOKEN` for the default registry, else our saved login, else Docker's.
    async fn credential(&self, anonymous: &Connection) -> Result<Option<Credential>> {
        let registry = anonymous.registry().clone();
        let is_default = registry.canonical() == self.default_registry.canonical();
        if let Some(token) = variable("MCPDEPOT_TOKEN").filter(|_| is_default) {
            return Ok(Some(Credential::token(&token)));
        }
        if let Some(saved) = Credential::load(&self.home, &registry)? {
            return self.renewed(anonymous, saved).await.map(Some);
        }
        // Docker does not keep the scheme, and a project's file can name any.
        if registry.scheme() == "http" && !registry.is_loopback() && !self.options.insecure {
            return Ok(None);
        }
        let docker = blocking(move || Ok(Credential::from_docker(&registry))).await?;
        Ok(docker.unwrap_or_else(|why| {
            self.warn(&format!("going on without Docker's saved credentials: {why}"));
            None
        }))
    }

    async fn renewed(&self, anonymous: &Connection, saved: Credential) -> Result<Credential> {
        let soon = Time::now().plus(RENEW_EARLY);
        let due = |renewal: &&Renewal| renewal.expires_at.is_some_and(|end| end <= soon);
        let Some(renewal) = saved.renewal.as_ref().filter(due) else { return Ok(saved) };
        match LoginKey::read(&renewal.key)? {
            key if key.has_passphrase() => Ok(saved),
            key => self.sign_in(anonymous, &key, renewal.scope.clone(), None).await,
        }
    }

    /// Checks a credential, and saves it if it is good. Our own registry says whose it is.
    pub(crate) async fn login(
        &self,
        registry: &Registry,
        credential: Credential,
    ) -> Result<Option<Whoami>> {
        let connection = Connection::open(self, registry).await?;
        let whoami = connection.with_credential(Some(credential.clone())).check_login().await?;
        Credential::replace(&self.home, registry, Some(credential))?;
        Ok(whoami)
    }

    /// Signs in with a key, and saves the token that this gives.
    pub(crate) async fn login_with_key(
        &self,
        registry: &Registry,
        key: &LoginKey,
        scope: Scope,
        user: Option<Username>,
    ) -> Result<Option<Whoami>> {
        let anonymous = Connection::open(self, registry).await?;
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
        Credential::replace(&self.home, registry, Some(credential.clone()))?;
        Ok(credential)
    }
}
