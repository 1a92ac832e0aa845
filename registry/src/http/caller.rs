//! The one authorization extractor: every route that needs to know its caller takes a [`Caller`].

use actix_web::dev::Payload;
use actix_web::{FromRequest, HttpMessage, HttpRequest};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures_util::future::LocalBoxFuture;
use mcpdepot_manifests::Registry;

use super::{header, peer};
use crate::access::Caller;
use crate::error::{Error, Result};

impl FromRequest for Caller {
    type Error = Error;
    type Future = LocalBoxFuture<'static, Result<Self>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        let request = request.clone();
        Box::pin(async move {
            let depot = peer::depot(&request);
            // `--no-auth` asks for no credential, so without this check any web page open in a
            // browser on this machine could write to the registry.
            if depot.settings.no_auth && may_be_from_web_page(&request) {
                return Err(Error::Denied(
                    "under --no-auth, requests from web pages are refused".to_owned(),
                ));
            }
            let secret = secret(&request)?;
            let caller =
                depot.access.authenticate(secret.as_deref(), peer::address(&request)).await?;
            if let Some(user) = caller.user() {
                request.extensions_mut().insert(user.clone());
            }
            Ok(caller)
        })
    }
}

/// Whether a web page may have sent the request. A browser omits `Origin` when a page reads from
/// its own site, which could have been pointed at this machine. Such a request still names that
/// site in `Host`.
fn may_be_from_web_page(request: &HttpRequest) -> bool {
    let public = peer::depot(request).settings.public_url.as_ref();
    let is_ours = |host: &str| {
        host.parse().is_ok_and(|named: Registry| named.is_loopback())
            || public.is_some_and(|public| public.authority() == host)
    };
    header(request, "origin").is_some() || !header(request, "host").is_none_or(is_ours)
}

/// The token, from `Bearer` or from the password of `Basic`.
fn secret(request: &HttpRequest) -> Result<Option<String>> {
    let Some(value) = request.headers().get("authorization") else { return Ok(None) };
    let parse = || {
        let value = value.to_str().ok()?;
        let (scheme, rest) = value.split_once(' ').unwrap_or((value, ""));
        match scheme.to_ascii_lowercase().as_str() {
            "bearer" => Some(rest.trim().to_owned()),
            "basic" => {
                let pair = String::from_utf8(BASE64_STANDARD.decode(rest.trim()).ok()?).ok()?;
                Some(pair.split_once(':')?.1.to_owned())
            }
            _ => None,
        }
    };
    let why = "send the token as `Authorization: Bearer`, or as the password of `Basic`";
    // Some clients send an empty name and password when they have none.
    Ok(Some(parse().ok_or(Error::Unauthorized { why, scope: None })?).filter(|s| !s.is_empty()))
}
