//! The OCI distribution API.

mod blobs;
mod lists;
mod manifests;
mod ranges;
mod route;
mod status;
mod uploads;

use std::sync::Arc;

use actix_web::http::header::{self, HeaderName};
use actix_web::{HttpMessage, HttpRequest, HttpResponse, HttpResponseBuilder, web};
use mcpdepot_manifests::api::Action;
use mcpdepot_manifests::{Digest, Repository};

use self::route::{Resource, Route};
use super::metrics::RouteName;
use super::{Shared, SharedPullThrough, peer};
use crate::access::{Caller, Readable};
use crate::error::{Error, Result};
use crate::pull_through::{Fetch, PullThrough};
use crate::rules::Depot;

const CONTENT_DIGEST: HeaderName = HeaderName::from_static("docker-content-digest");

/// One request to a repository.
struct Call<'a> {
    depot: &'a Depot,
    pull_through: Option<&'a Arc<PullThrough>>,
    caller: &'a Caller,
    request: &'a HttpRequest,
}

/// Routes a `/v2/` request. Handlers for reads get their own permit, because a pull-through cache
/// first has to fetch from the upstream, which may create the namespace.
pub(super) async fn dispatch(
    depot: Shared,
    pull_through: SharedPullThrough,
    caller: Result<Caller>,
    request: HttpRequest,
    body: web::Payload,
) -> Result<HttpResponse> {
    let route = Route::parse(request.path())?;
    request.extensions_mut().insert(RouteName(route.name()));
    let pull_through = pull_through.get_ref().as_ref();
    let call = Call { depot: &depot, pull_through, caller: &caller?, request: &request };
    let method = request.method().as_str();
    let (repository, resource) = match (method, route) {
        ("GET" | "HEAD", Route::Ping) => return ping(&call),
        ("GET" | "HEAD", Route::Catalog) => return Box::pin(lists::catalog(&call)).await,
        (_, Route::In(repository, resource)) => (repository, resource),
        _ => return Err(Error::Method),
    };
    match (method, resource) {
        ("GET" | "HEAD", Resource::Manifest(name)) => {
            manifests::get(&call, repository, &name).await
        }
        ("GET" | "HEAD", Resource::Blob(digest)) => blobs::get(&call, repository, &digest).await,
        // This future is boxed because it is many times larger than the two above, which serve most
        // requests.
        (_, resource) => Box::pin(dispatch_other(&call, repository, resource, body)).await,
    }
}

/// Routes everything except reads of manifests and blobs. The `match` also shows which right each
/// write requires.
async fn dispatch_other(
    call: &Call<'_>,
    repository: Repository,
    resource: Resource,
    body: web::Payload,
) -> Result<HttpResponse> {
    let permit = |action| call.depot.access.writable(call.caller, action, repository.clone());
    let (push, delete) = (|| permit(Action::Push), || permit(Action::Delete));

    use Resource::{Blob, Manifest, Referrers, Tags, Upload, Uploads};
    match (call.request.method().as_str(), resource) {
        // Nobody may push to a pull-through cache's namespace, but its administrator may revoke.
        ("PUT", Manifest(name)) if mcpdepot_manifests::status::is_tag(&name) => {
            let permit = match push().await {
                Err(_) => permit(Action::Manage).await,
                allowed => allowed,
            };
            manifests::put(call, &permit?, &name, body).await
        }
        ("PUT", Manifest(name)) => manifests::put(call, &push().await?, &name, body).await,
        ("DELETE", Manifest(name)) => manifests::delete(call, &delete().await?, &name).await,
        ("DELETE", Blob(digest)) => blobs::delete(call, &delete().await?, &digest).await,
        ("POST", Uploads) => uploads::start(call, &push().await?, body).await,
        ("GET" | "HEAD", Upload(id)) => uploads::status(call, &push().await?, &id).await,
        ("PATCH", Upload(id)) => uploads::append(call, &push().await?, &id, body).await,
        ("PUT", Upload(id)) => uploads::finish(call, &push().await?, &id, body).await,
        ("DELETE", Upload(id)) => uploads::cancel(call, &push().await?, &id).await,
        ("GET" | "HEAD", Tags) => lists::tags(call, repository).await,
        ("GET" | "HEAD", Referrers(digest)) => lists::referrers(call, repository, &digest).await,
        _ => Err(Error::Method),
    }
}

/// Anonymous callers get a challenge, because after a 200 docker never sends credentials.
fn ping(call: &Call<'_>) -> Result<HttpResponse> {
    if call.caller.grant.is_none() {
        call.caller.signed_in()?;
    }
    Ok(HttpResponse::Ok().json(serde_json::json!({})))
}

impl Call<'_> {
    /// Whether this is a HEAD request, which only asks whether something exists.
    fn is_head(&self) -> bool {
        self.request.method() == "HEAD"
    }

    async fn fetch(&self, repository: &Repository) -> Result<Option<Fetch<'_>>> {
        match self.pull_through {
            Some(cache) => Box::pin(cache.fetch_for(self.caller, repository)).await,
            None => Ok(None),
        }
    }

    async fn readable(&self, repository: Repository) -> Result<Readable> {
        self.depot.access.readable(self.caller, repository).await
    }

    fn url(&self, path: &str) -> String {
        peer::url(self.request, path)
    }

    /// Starts a response that carries a manifest or a blob. If the caller already has this content,
    /// `Err` holds the complete 304 response. `public` says whether anyone may have the content.
    fn content(
        &self,
        public: bool,
        digest: &Digest,
        immutable: bool,
    ) -> Result<HttpResponseBuilder, Box<HttpResponse>> {
        let etag = format!("\"{digest}\"");
        let cached = super::header(self.request, "if-none-match").is_some_and(|list| {
            list.split(',').any(|tag| tag.trim().trim_start_matches("W/") == etag)
        });
        let caching = match (public, immutable) {
            (true, true) => "public, max-age=31536000, immutable",
            (true, false) => "no-cache",
            (false, _) => "private, no-cache",
        };
        let mut response = if cached { HttpResponse::NotModified() } else { HttpResponse::Ok() };
        response
            .insert_header((CONTENT_DIGEST, digest.as_str()))
            .insert_header((header::ETAG, etag))
            .insert_header((header::CACHE_CONTROL, caching));
        if cached { Err(Box::new(response.finish())) } else { Ok(response) }
    }

    /// Starts the answer to a write that stored `digest` at `path`.
    fn created(&self, path: &str, digest: &Digest) -> HttpResponseBuilder {
        let mut response = HttpResponse::Created();
        response
            .insert_header((header::LOCATION, self.url(path)))
            .insert_header((CONTENT_DIGEST, digest.as_str()));
        response
    }
}

fn parse_digest(text: &str) -> Result<Digest> {
    text.parse().map_err(Error::BadDigest)
}
