//! A remote connector's URL, and the headers and credentials to send with each request.

use std::ffi::{OsStr, OsString};

use mcpdepot_manifests::Registry;
use mcpdepot_manifests::connector::Connector;
use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use super::{BridgeError, ToolRecord};
use crate::config::Identity;
use crate::run::plan::Secrets;
use crate::vault::SecretOwner;

#[derive(Clone)]
pub(crate) struct Endpoint {
    pub url: Url,
    pub(super) headers: HeaderMap,
    pub secrets: Secrets,
    /// The connector whose OAuth tokens are sent. `None` for a probe.
    pub owner: Option<TokenOwner>,
    /// The tools that the editor may see. `None` means that no tools are hidden.
    pub record: Option<ToolRecord>,
}

#[derive(Clone)]
pub(crate) struct TokenOwner {
    pub identity: Identity,
    pub owner: SecretOwner,
}

impl TokenOwner {
    pub(crate) fn of(identity: &Identity, connector: &Connector) -> Self {
        Self { identity: identity.clone(), owner: SecretOwner::of(identity, connector) }
    }
}

impl Endpoint {
    /// Validates the URL and the headers. Errors never quote the full URL or a header's value,
    /// because those may contain secrets.
    pub(crate) fn new<'a>(
        url: &OsStr,
        headers: impl Iterator<Item = (&'a str, OsString)>,
        insecure: bool,
    ) -> Result<Self, BridgeError> {
        let url = url.to_str().and_then(|url| Url::parse(url).ok());
        let url = url
            .filter(|url| ["http", "https"].contains(&url.scheme()))
            .ok_or(BridgeError::Address)?;
        if url.scheme() == "http" && !is_loopback(&url) && !insecure {
            return Err(BridgeError::PlainHttp(url.origin().ascii_serialization()));
        }
        let header = |(name, value): (&str, OsString)| {
            let value = HeaderValue::from_bytes(value.as_encoded_bytes()).ok();
            HeaderName::try_from(name)
                .ok()
                .zip(value)
                .ok_or_else(|| BridgeError::Header(name.to_owned()))
        };
        let headers = headers.map(header).collect::<Result<_, _>>()?;
        Ok(Self { url, headers, secrets: Secrets::default(), owner: None, record: None })
    }
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    url.host_str()
        .and_then(|host| host.parse::<Registry>().ok())
        .is_some_and(|host| host.is_loopback())
}
