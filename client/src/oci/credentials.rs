//! Saved logins, one for each registry, in a file that only its owner can read.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mcpdepot_manifests::Registry;
use mcpdepot_manifests::api::{Scope, Time};
use mcpdepot_manifests::text::{Diagnostic, TextFile};
use serde::{Deserialize, Serialize};

use super::error::Result;
use crate::config::{Home, Secret, state_file};

/// The user name with which Docker marks a secret as an identity token.
const IDENTITY_TOKEN: &str = "<token>";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Credential {
    /// Other registries require a username. An mcpdepot registry needs only the token.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub username: Option<String>,
    pub secret: Secret,
    /// Set if the token came from a login with an SSH key. The same key can renew the token.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub renewal: Option<Renewal>,
    /// Set if `secret` is an access token from a login through the identity provider.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refresh: Option<Refresh>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Refresh {
    /// The login's id at the registry.
    pub id: String,
    pub token: Secret,
    /// When to get a new access token, by this machine's clock.
    pub due_at: Time,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Renewal {
    pub key: PathBuf,
    pub scope: Scope,
    pub expires_at: Option<Time>,
}

/// A login for a registry, which an MCP host supplies through
/// [`Options::credentials`](crate::Options::credentials).
#[derive(Clone)]
pub struct RegistryCredentials(pub(super) Credential);

impl RegistryCredentials {
    /// A token for an mcpdepot registry.
    pub fn token(token: &str) -> Self {
        Self(Credential::token(token))
    }

    /// A username and password, as other OCI registries require.
    pub fn basic(username: &str, password: &str) -> Self {
        Self(Credential::basic(username.to_owned(), password.to_owned()))
    }
}

impl fmt::Debug for RegistryCredentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RegistryCredentials").finish_non_exhaustive()
    }
}

/// A callback through which an MCP host that embeds the client supplies logins.
pub(crate) type CredentialProvider =
    Arc<dyn Fn(&Registry) -> Option<RegistryCredentials> + Send + Sync>;

#[derive(Default, Serialize, Deserialize)]
struct CredentialsFile {
    /// The map's key includes the scheme, so a login made over HTTPS is never sent over plain HTTP.
    registries: BTreeMap<Registry, Credential>,
}

impl Credential {
    pub(crate) fn token(token: &str) -> Self {
        Self { username: None, secret: Secret::trimmed(token), renewal: None, refresh: None }
    }

    fn basic(username: String, password: String) -> Self {
        Self { username: Some(username), secret: password.into(), ..Self::token("") }
    }

    /// The secret that stays the same for as long as this login lasts.
    pub(crate) fn lasting_secret(&self) -> &str {
        self.refresh.as_ref().map_or(&self.secret, |refresh| &refresh.token).expose()
    }

    /// Reads a file that holds a token, or `USER:PASSWORD`.
    pub(crate) fn from_file(path: &Path) -> Result<Self> {
        let text = TextFile::required(path)?.text;
        let (username, secret) = text.trim().split_once(':').unzip();
        if text.trim().is_empty() || text.trim().contains('\n') {
            return Err(Diagnostic::new(
                path,
                "this file must have one line: a token, or USER:PASSWORD",
            )
            .into());
        }
        Ok(Self { username: username.map(str::to_owned), ..Self::token(secret.unwrap_or(&text)) })
    }

    pub(crate) fn username(&self) -> &str {
        self.username.as_deref().unwrap_or("token")
    }

    /// Whether the secret is an OAuth refresh token, which only the token service takes.
    pub(super) fn is_identity_token(&self) -> bool {
        self.username() == IDENTITY_TOKEN
    }

    pub(crate) fn load(home: &Home, registry: &Registry) -> Result<Option<Self>> {
        let mut saved: CredentialsFile = state_file::read(&home.credentials())?.unwrap_or_default();
        Ok(saved.registries.remove(&registry.canonical()))
    }

    /// Saves a login, or deletes the saved one if `new` is `None`. Returns the previous login.
    pub(crate) fn replace(
        home: &Home,
        registry: &Registry,
        new: Option<Self>,
    ) -> Result<Option<Self>> {
        Ok(state_file::update(&home.credentials(), |saved: &mut CredentialsFile| {
            let old = saved.registries.remove(&registry.canonical());
            saved.registries.extend(new.map(|new| (registry.canonical(), new)));
            old
        })?)
    }

    /// Saves a login's new access token, unless the user has logged out or in meanwhile.
    pub(super) fn save_renewed(&self, home: &Home, registry: &Registry) -> Result<()> {
        Ok(state_file::update(&home.credentials(), |saved: &mut CredentialsFile| {
            if let Some(old) = saved.registries.get_mut(&registry.canonical())
                && old.lasting_secret() == self.lasting_secret()
            {
                *old = self.clone();
            }
        })?)
    }

    /// Returns the login that `docker login` saved. If there is one but it cannot be used, the
    /// error gives the reason.
    pub(crate) fn from_docker(registry: &Registry) -> Result<Option<Self>, String> {
        use docker_credential::{CredentialRetrievalError as Failure, DockerCredential};
        let server = match registry.authority() {
            hub if hub == "docker.io" => "https://index.docker.io/v1/".to_owned(),
            other => other,
        };
        match docker_credential::get_credential(&server) {
            Ok(DockerCredential::UsernamePassword(username, password)) => {
                Ok(Some(Self::basic(username, password)))
            }
            Ok(DockerCredential::IdentityToken(token)) => {
                Ok(Some(Self::basic(IDENTITY_TOKEN.to_owned(), token)))
            }
            Err(Failure::ConfigNotFound | Failure::NoCredentialConfigured) => Ok(None),
            // docker_credential reports a missing config file as one that cannot be read.
            Err(Failure::ConfigReadError) if !docker_config_exists() => Ok(None),
            Err(Failure::HelperFailure { stdout, .. }) if stdout.contains("not found") => Ok(None),
            Err(Failure::HelperFailure { helper, .. }) => {
                Err(format!("the credential helper {helper} failed"))
            }
            Err(failure) => Err(failure.to_string()),
        }
    }
}

fn docker_config_exists() -> bool {
    let in_home = || Some(std::env::home_dir()?.join(".docker"));
    let folder = std::env::var_os("DOCKER_CONFIG").map(PathBuf::from).or_else(in_home);
    folder.is_some_and(|folder| folder.join("config.json").exists())
}
