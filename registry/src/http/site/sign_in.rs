//! Signing in to the web pages with a token. The session cookie is valid only for reading these
//! pages.

use actix_web::http::{StatusCode, header};
use actix_web::{HttpRequest, HttpResponse, ResponseError, web};
use askama::Template;
use serde::Deserialize;

use super::{Frame, display, respond, show};
use crate::access::{Caller, SESSION_LIFETIME};
use crate::error::{Error, Result};
use crate::http::{Shared, bad_request, body, header, peer, query};

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignIn<'a> {
    frame: &'a Frame,
    problem: &'a str,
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
        let is_ours = self.next.starts_with("/connectors/") || self.next.starts_with("/?");
        if is_ours && self.next.bytes().all(|byte| byte.is_ascii_graphic()) {
            self.next.clone()
        } else {
            "/".to_owned()
        }
    }
}

/// A browser sends a host's cookies to all its ports. The cookie's name therefore includes the
/// port, so that registries on one host do not overwrite each other's sessions.
fn cookie_name(request: &HttpRequest) -> String {
    format!(
        "mcpdepot_{}",
        peer::registry(request).authority().replace(|c: char| !c.is_ascii_alphanumeric(), "_")
    )
}

/// Identifies the visitor by the `Authorization` header, or otherwise by the session cookie.
pub(super) async fn visitor(request: &HttpRequest, caller: Result<Caller>) -> Result<Caller> {
    let (caller, start) = (caller?, cookie_name(request) + "=");
    let mut cookies = header(request, "cookie").unwrap_or_default().split(';');
    match cookies.find_map(|cookie| cookie.trim().strip_prefix(&start)) {
        Some(session) if caller.account.is_none() => {
            peer::depot(request).access.resume_session(session).await
        }
        _ => Ok(caller),
    }
}

pub(super) fn page(frame: &Frame, problem: &str, status: StatusCode) -> HttpResponse {
    respond(status, SignIn { frame, problem }.to_string())
}

pub(super) async fn form(request: HttpRequest, caller: Result<Caller>) -> HttpResponse {
    show(&request, caller, async |_, frame| {
        frame.here = query::<Form>(&request)?.next();
        Ok(SignIn { frame, problem: "" }.to_string())
    })
    .await
}

pub(super) async fn submit(
    depot: Shared,
    request: HttpRequest,
    body: web::Payload,
) -> Result<HttpResponse> {
    refuse_other_sites(&request)?;
    let bytes = body::read_all(&depot, body, 8192)
        .await?
        .ok_or_else(|| bad_request("the form is too long"))?;
    let form =
        web::Query::<Form>::from_query(&String::from_utf8_lossy(&bytes)).map_err(bad_request)?;
    Ok(match depot.access.open_session(form.token.trim(), peer::address(&request)).await {
        Ok(session) => redirect(&request, &form.next(), &session, SESSION_LIFETIME.as_secs()),
        Err(error) => {
            let frame = Frame {
                host: peer::registry(&request).to_string(),
                here: form.next(),
                ..Frame::default()
            };
            page(&frame, &display::sentence(&error.public_message()), error.status_code())
        }
    })
}

pub(super) async fn sign_out(request: HttpRequest) -> Result<HttpResponse> {
    refuse_other_sites(&request).map(|()| redirect(&request, "/", "", 0))
}

fn refuse_other_sites(request: &HttpRequest) -> Result<()> {
    let is_ours = match header(request, "sec-fetch-site") {
        Some(site) => site == "same-origin",
        None => header(request, "origin").is_none_or(|origin| origin == peer::url(request, "")),
    };
    is_ours
        .then_some(())
        .ok_or_else(|| Error::Denied("this form came from another site".to_owned()))
}

fn redirect(request: &HttpRequest, to: &str, session: &str, seconds: u64) -> HttpResponse {
    let secure = if peer::registry(request).scheme() == "https" { "; Secure" } else { "" };
    let cookie = format!(
        "{}={session}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}",
        cookie_name(request)
    );
    HttpResponse::SeeOther()
        .insert_header((header::LOCATION, to))
        .insert_header((header::SET_COOKIE, cookie))
        .finish()
}
