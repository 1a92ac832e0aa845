//! OAuth for remote connectors, built on rmcp. Obtains tokens, stores them in the vault, and
//! refreshes them.

mod callback;
mod flow;
mod http;
mod quirks;
mod tokens;

use reqwest::Url;
use rmcp::transport::auth::{AuthError, OAuthClientConfig};

pub(crate) use self::callback::Callback;
pub(crate) use self::flow::Request;
pub(crate) use self::tokens::Tokens;
use crate::config::{ErrorKind, Explain, Explanation, Secret};

#[derive(Debug, thiserror::Error)]
pub(crate) enum OAuthError {
    #[error("{0}")]
    Failed(String),
    #[error("cannot register as an OAuth client: {0}")]
    Registration(String),
    #[error("the server does not advertise OAuth support")]
    NotOffered,
    #[error("the authorization server uses plain HTTP; pass --insecure to allow that")]
    PlainHttp,
    #[error("cannot listen for the browser's redirect at {0}")]
    Listen(String, #[source] std::io::Error),
    #[error("the response does not belong to this authorization request: its `state` is wrong")]
    WrongState,
    #[error("the response does not name the issuer that the request was sent to, so it is ignored")]
    WrongIssuer,
    #[error("cannot renew the login: {0}")]
    Refresh(String),
    #[error("authorization was refused: {0}")]
    Denied(String),
    #[error("timed out waiting for the login in the browser")]
    NoAnswer,
}

impl Explain for OAuthError {
    fn explain(&self) -> Explanation {
        ErrorKind::Unauthorized.hint(match self {
            Self::Registration(_) => {
                "register a client with the provider, and pass --client-id and --callback"
            }
            Self::NotOffered => {
                "if the server needs an API key, store one with `mcpdepot secret set`"
            }
            Self::Listen(..) => "choose another address with --callback",
            Self::WrongState => {
                "nothing was stored; run the command again, and open the new address that it prints"
            }
            Self::Refresh(_) => "try again later; if this goes on, run `mcpdepot authorize` again",
            Self::NoAnswer => {
                "if the browser is on another machine, run the command again, log in, and paste \
                 the address that the browser ends up at into this terminal"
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
            other => Self::Failed(with_causes(&other)),
        }
    }
}

fn with_causes(error: &AuthError) -> String {
    let causes =
        std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

fn client_config(id: &str, secret: Option<&Secret>, redirect_uri: &str) -> OAuthClientConfig {
    let mut config = OAuthClientConfig::new(id, redirect_uri);
    config.client_secret = secret.map(|secret| secret.expose().to_owned());
    config
}

fn parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}
