//! The web catalogue. Its pages are rendered here, work without JavaScript, and load nothing from
//! anywhere else.

mod audit_log;
mod commands;
mod connector;
mod cookies;
mod dependencies;
mod device;
mod display;
mod files;
mod forms;
mod highlight;
mod lists;
mod namespaces;
mod parameters;
mod readme;
mod reviews;
mod sign_in;
mod tokens;

use actix_web::http::{StatusCode, header};
use actix_web::{HttpRequest, HttpResponse, ResponseError, web};
use askama::Template;
use mcpdepot_manifests::api::DEVICE_PAGE;
use mcpdepot_manifests::{Repository, Tag};

pub(super) use self::files::bundle_path;
use self::forms::Fields;
use super::{peer, resource};
use crate::access::Caller;
use crate::error::{Error, Result};

const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub(super) fn routes(config: &mut web::ServiceConfig) {
    config
        .service(resource("/").get(lists::front).head(lists::front))
        .service(
            resource("/connectors/{name:.+}")
                .get(connector::page)
                .head(connector::page)
                .post(connector::submit),
        )
        .service(resource("/reviews").get(reviews::queue))
        .service(resource("/reviews/{name:.+}/{digest}").get(reviews::page).post(reviews::submit))
        .service(resource("/namespaces").get(namespaces::list))
        .service(resource("/namespaces/{name}").get(namespaces::page).post(namespaces::submit))
        .service(resource("/tokens").get(tokens::page).post(tokens::submit))
        .service(resource("/audit").get(audit_log::page))
        .service(resource("/icons/{name:.+}/{digest}").get(files::icon).head(files::icon))
        .service(
            resource("/bundles/{name:.+}/{digest}/{file}").get(files::bundle).head(files::bundle),
        )
        .service(resource("/assets/{name}").get(files::asset).head(files::asset))
        .service(resource("/login").get(sign_in::form).head(sign_in::form).post(sign_in::submit))
        .service(resource(sign_in::PROVIDER_PATH).get(sign_in::to_provider))
        .service(resource(sign_in::CALLBACK_PATH).get(sign_in::from_provider))
        .service(resource(DEVICE_PAGE).get(device::form).post(device::confirm))
        .service(resource("/logout").post(sign_in::sign_out));
}

/// Handles a path that matches no route. A browser gets an HTML page, and other clients get JSON.
pub(super) async fn not_found(
    request: HttpRequest,
    caller: Result<Caller>,
) -> Result<HttpResponse> {
    match super::header(&request, "accept").is_some_and(|kinds| kinds.contains("text/html")) {
        true => {
            Ok(show(&request, caller, async |_, _| Err(Error::NotFound("such page".to_owned())))
                .await)
        }
        false => Err(Error::NotFound("such route".to_owned())),
    }
}

/// The path of a connector's page. A repository whose name has no slash has the same path as its
/// namespace, so it always gets a `version` parameter to tell the two apart.
pub(super) fn page_path(repository: &Repository, tag: Option<&Tag>) -> String {
    match tag {
        Some(tag) => format!("/connectors/{repository}?version={tag}"),
        None if repository.as_str().contains('/') => format!("/connectors/{repository}"),
        None => format!("/connectors/{repository}?version="),
    }
}

/// The values that the layout shared by all pages needs.
#[derive(Clone, Default)]
struct Frame {
    /// The registry's address, for commands.
    host: String,
    user: Option<String>,
    is_admin: bool,
    query: String,
    /// Where to come back to after signing in.
    here: String,
    /// Why the form that was just sent has been refused, if it has.
    problem: String,
    /// That form's fields, so that nobody has to type them again.
    typed: Fields,
}

#[derive(Template)]
#[template(path = "error.html")]
struct ErrorPage<'a> {
    frame: &'a Frame,
    status: StatusCode,
    message: String,
    may_be_private: bool,
}

/// Identifies the visitor, and responds with the page that `make` renders. If that fails, responds
/// with an error page.
async fn show(
    request: &HttpRequest,
    caller: Result<Caller>,
    make: impl AsyncFnOnce(&Caller, &mut Frame) -> Result<String>,
) -> HttpResponse {
    let host = peer::registry(request).to_string();
    let mut frame = Frame { host, here: here(request), ..Frame::default() };
    let made = async {
        let caller = sign_in::visitor(request, caller).await?;
        frame.user = caller.user().map(ToString::to_string);
        frame.is_admin = caller.admin().is_ok();
        make(&caller, &mut frame).await
    };
    match made.await {
        Ok(html) => respond(StatusCode::OK, html),
        Err(Error::Unauthorized { .. })
            if peer::depot(request).settings.is_private() && frame.user.is_none() =>
        {
            sign_in::required(request, &frame, "This registry is private.")
        }
        Err(Error::Unauthorized { scope: None, .. }) if frame.user.is_none() => {
            sign_in::required(request, &frame, "You have to sign in for this.")
        }
        Err(error) => {
            let error = error.hide_as_not_found();
            let (status, message) = (error.status_code(), error.public_message());
            if status.is_server_error() {
                tracing::error!(%error, "cannot render a page");
            }
            let may_be_private = matches!(&error, Error::RepositoryUnknown)
                || matches!(&error, Error::NotFound(what) if what == lists::NO_NAMESPACE);
            respond(
                status,
                ErrorPage { frame: &frame, status, message, may_be_private }.to_string(),
            )
        }
    }
}

/// What follows a form that has been accepted.
enum Done {
    GoTo(String),
    /// A page that cannot be requested again, such as one with a new token.
    Show(String),
}

/// Handles a form that changes something. If `act` refuses it, the form's own `page` is shown again,
/// with the reason.
async fn submit(
    request: &HttpRequest,
    (caller, body): (Result<Caller>, web::Payload),
    act: impl AsyncFnOnce(&Caller, &Frame, &Fields) -> Result<Done>,
    page: impl AsyncFnOnce(&Caller, &mut Frame) -> Result<String>,
) -> HttpResponse {
    let (mut next, mut status) = (None, None);
    let mut response = show(request, caller, async |caller, frame| {
        let fields = forms::read(request, body).await?;
        caller.signed_in()?;
        let refusal = match act(caller, frame, &fields).await {
            Ok(Done::Show(html)) => return Ok(html),
            Ok(Done::GoTo(path)) => {
                next = Some(path);
                return Ok(String::new());
            }
            Err(error) if error.is_failure() => return Err(error),
            Err(refusal) => refusal,
        };
        (frame.problem, frame.typed) = (display::sentence(&refusal.public_message()), fields);
        status = Some(refusal.status_code());
        // If the page is not there for this caller either, the refusal says more.
        page(caller, frame).await.map_err(|_| refusal)
    })
    .await;
    *response.status_mut() = status.unwrap_or(response.status());
    next.map_or(response, |path| sign_in::redirect(&path).finish())
}

fn here(request: &HttpRequest) -> String {
    request.uri().path_and_query().map(ToString::to_string).unwrap_or_default()
}

fn respond(status: StatusCode, html: String) -> HttpResponse {
    HttpResponse::build(status)
        .content_type("text/html; charset=utf-8")
        .insert_header((header::CONTENT_SECURITY_POLICY, POLICY))
        .insert_header((header::REFERRER_POLICY, "same-origin"))
        .body(html)
}
