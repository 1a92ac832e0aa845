//! OAuth for remote connectors, through rmcp: getting tokens, and keeping them fresh in the vault.

mod callback;
mod flow;
mod tokens;

use reqwest::Url;
use rmcp::transport::auth::{AuthError, AuthorizationManager, OAuthClientConfig};

pub(crate) use self::callback::Callback;
pub(crate) use self::flow::Request;
pub(crate) use self::tokens::Tokens;
use crate::config::{ErrorKind, Explain, Explanation, Secret};

#[derive(Debug, thiserror::Error)]
pub(crate) enum OAuthError {
    #[error("{0}")]
    Failed(String),
    #[error("cannot register as a client: {0}")]
    Registration(String),
    #[error("the server names no way to authorize")]
    NotOffered,
    #[error("the server would have you authorize over plain HTTP; --insecure allows that")]
    PlainHttp,
    #[error("cannot listen for the answer at {0}")]
    Listen(String, #[source] std::io::Error),
    #[error("the answer is not to this request: its `state` is wrong")]
    WrongState,
    #[error("authorization was refused: {0}")]
    Denied(String),
    #[error("no answer came from the browser")]
    NoAnswer,
}

impl Explain for OAuthError {
    fn explain(&self) -> Explanation {
        ErrorKind::Unauthorized.hint(match self {
            Self::Registration(_) => {
                "register a client with the provider, and pass --client-id and --callback"
            }
            Self::NotOffered => "if it takes a key, `mcpdepot secret set` stores one",
            Self::Listen(..) => "--callback chooses another address",
            Self::WrongState => {
                "nothing was stored; start again, and use the address that is shown then"
            }
            Self::NoAnswer => {
                "on another machine, paste here the address that the browser ends up at"
            }
            _ => return ErrorKind::Unauthorized.no_hint(),
        })
    }
}

impl From<AuthError> for OAuthError {
    fn from(error: AuthError) -> Self {
        match error {
            AuthError::RegistrationFailed(why) => Self::Registration(why),
            AuthError::NoAuthorizationSupport => Self::NotOffered,
            other => Self::Failed(other.to_string()),
        }
    }
}

async fn manager(url: &str, is_private: bool) -> Result<AuthorizationManager, AuthError> {
    match is_private {
        true => AuthorizationManager::new_allowing_private_addresses(url).await,
        false => AuthorizationManager::new(url).await,
    }
}

fn client_config(id: &str, secret: Option<&Secret>, redirect_uri: &str) -> OAuthClientConfig {
    let mut config = OAuthClientConfig::new(id, redirect_uri);
    config.client_secret = secret.map(|secret| secret.expose().to_owned());
    config
}

fn parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}
