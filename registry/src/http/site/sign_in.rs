//! Signing in to the web pages, with a token or through the identity provider, and signing out. The
//! session cookie is valid only for these pages.

use std::time::Duration;

use actix_web::http::{StatusCode, header};
use actix_web::{HttpRequest, HttpResponse, HttpResponseBuilder, ResponseError, web};
use askama::Template;
use mcpdepot_manifests::api::DEVICE_PAGE;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;

use super::cookies::Cookie;
use super::{Frame, display, forms, respond, show};
use crate::access::{Caller, SESSION_LIFETIME};
use crate::error::{Error, Result};
use crate::http::{Shared, bad_request, peer, query};
use crate::oidc::Attempt;

pub(super) const PROVIDER_PATH: &str = "/login/provider";
pub(super) const CALLBACK_PATH: &str = "/login/callback";
const ATTEMPT_PREFIX: &str = "attempt_";
const ATTEMPT_LIFETIME: Duration = Duration::from_mins(15);

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignIn<'a> {
    frame: &'a Frame,
    problem: &'a str,
    /// Where signing in through the identity provider begins, if there is one.
    provider_url: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Form {
    token: String,
    next: String,
}

impl Form {
    /// Where to redirect after signing in. It is always one of our own pages.
    fn next(&self) -> String {
        let pages =
            ["/connectors/", "/?", "/reviews", "/namespaces", "/tokens", "/audit", DEVICE_PAGE];
        let is_ours = pages.iter().any(|s| self.next.starts_with(s));
        let is_plain = self.next.len() < 1000 && self.next.bytes().all(|b| b.is_ascii_graphic());
        if is_ours && is_plain { self.next.clone() } else { "/".to_owned() }
    }
}

/// The query with which the provider sends the browser back.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Callback {
    state: String,
    code: Option<String>,
    error: String,
    error_description: Option<String>,
}

/// Identifies the visitor by the `Authorization` header, or otherwise by the session cookie.
pub(super) async fn visitor(request: &HttpRequest, caller: Result<Caller>) -> Result<Caller> {
    match (caller?, Cookie::Session.read(request)) {
        (Caller { account: None, .. }, Some(session)) => {
            peer::depot(request).access.resume_session(session, peer::address(request)).await
        }
        (caller, _) => Ok(caller),
    }
}

/// The URL is absolute, so that the attempt's cookie is set for the host that the provider sends
/// the browser back to.
pub(super) fn provider_url(request: &HttpRequest, next: &str) -> String {
    let next = utf8_percent_encode(next, NON_ALPHANUMERIC);
    peer::url(request, &format!("{PROVIDER_PATH}?next={next}"))
}

fn render(request: &HttpRequest, frame: &Frame, problem: &str) -> String {
    let has_provider = peer::depot(request).has_provider();
    let provider_url = has_provider.then(|| provider_url(request, &frame.here));
    SignIn { frame, problem, provider_url }.to_string()
}

/// The sign-in page, in place of a page that needs a login.
pub(super) fn required(request: &HttpRequest, frame: &Frame, why: &str) -> HttpResponse {
    respond(StatusCode::UNAUTHORIZED, render(request, frame, why))
}

/// The sign-in page again, with what went wrong.
fn failed(request: &HttpRequest, next: String, error: &Error) -> HttpResponse {
    if error.is_failure() {
        tracing::error!(%error, "cannot sign someone in");
    }
    let frame = Frame { host: peer::registry(request).to_string(), here: next, ..Frame::default() };
    let problem = display::sentence(&error.public_message());
    respond(error.status_code(), render(request, &frame, &problem))
}

pub(super) async fn form(request: HttpRequest, caller: Result<Caller>) -> HttpResponse {
    show(&request, caller, async |_, frame| {
        frame.here = query::<Form>(&request)?.next();
        Ok(render(&request, frame, ""))
    })
    .await
}

pub(super) async fn submit(
    depot: Shared,
    request: HttpRequest,
    body: web::Payload,
) -> Result<HttpResponse> {
    let form: Form = forms::read(&request, body).await?;
    Ok(match depot.access.open_session(form.token.trim(), peer::address(&request)).await {
        Ok(session) => signed_in(&request, &form.next(), &session).finish(),
        Err(error) => failed(&request, form.next(), &error),
    })
}

pub(super) async fn to_provider(depot: Shared, request: HttpRequest) -> Result<HttpResponse> {
    let next = query::<Form>(&request)?.next();
    Ok(match depot.begin_sign_in(peer::url(&request, CALLBACK_PATH)).await {
        Ok((url, attempt)) => {
            let sealed = depot.access.signer.seal(ATTEMPT_PREFIX, &(attempt, next));
            let cookie = Cookie::Attempt.set(&request, &sealed, ATTEMPT_LIFETIME);
            redirect(url.as_str()).append_header(cookie).finish()
        }
        Err(error) => failed(&request, next, &error),
    })
}

pub(super) async fn from_provider(depot: Shared, request: HttpRequest) -> Result<HttpResponse> {
    let Callback { state, code, error, error_description } = query(&request)?;
    let open = |sealed| depot.access.signer.open::<(Attempt, String)>(ATTEMPT_PREFIX, sealed);
    let kept = Cookie::Attempt.read(&request).and_then(open);
    let Some((attempt, next)) = kept.filter(|(attempt, _)| attempt.has_state(&state)) else {
        let why = "this sign-in took too long, or began in another browser or tab; try again";
        return Ok(failed(&request, "/".to_owned(), &bad_request(why)));
    };
    let refusal = || {
        let why = error_description.unwrap_or(error);
        Error::Denied(format!("the identity provider did not sign you in: {why}"))
    };
    let session = async {
        depot.finish_sign_in(attempt, code.ok_or_else(refusal)?, peer::address(&request)).await
    };
    Ok(match session.await {
        Ok(session) => {
            let cleared = Cookie::Attempt.clear(&request);
            signed_in(&request, &next, &session).append_header(cleared).finish()
        }
        Err(error) => failed(&request, next, &error),
    })
}

pub(super) async fn sign_out(depot: Shared, request: HttpRequest) -> Result<HttpResponse> {
    forms::refuse_other_sites(&request)?;
    if let Some(session) = Cookie::Session.read(&request) {
        depot.access.end_session(session, peer::address(&request)).await?;
    }
    Ok(redirect("/").append_header(Cookie::Session.clear(&request)).finish())
}

fn signed_in(request: &HttpRequest, next: &str, session: &str) -> HttpResponseBuilder {
    let mut response = redirect(next);
    response.append_header(Cookie::Session.set(request, session, SESSION_LIFETIME));
    response
}

pub(super) fn redirect(to: &str) -> HttpResponseBuilder {
    let mut response = HttpResponse::SeeOther();
    response.insert_header((header::LOCATION, to));
    response
}
