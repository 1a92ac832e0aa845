//! Middleware for every request: it assigns an id, adds the common headers, writes a log line and
//! updates the metrics.

use std::time::Instant;

use actix_web::body::MessageBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::http::header::{self, HeaderName, HeaderValue};
use actix_web::middleware::Next;
use actix_web::{HttpMessage, web};
use mcpdepot_manifests::{Username, api};
use tracing::Instrument;

use super::metrics::Metrics;
use super::peer;
use crate::error::Error;

const COMMON: [(HeaderName, HeaderValue); 3] = [
    constant("docker-distribution-api-version", "registry/2.0"),
    constant(api::HEADER, "1"),
    constant("x-content-type-options", "nosniff"),
];

const fn constant(name: &'static str, value: &'static str) -> (HeaderName, HeaderValue) {
    (HeaderName::from_static(name), HeaderValue::from_static(value))
}

pub(super) async fn observe(
    metrics: web::Data<Metrics>,
    request: ServiceRequest,
    next: Next<impl MessageBody>,
) -> actix_web::Result<ServiceResponse<impl MessageBody>> {
    let (started, id) = (Instant::now(), hex::encode(fastrand::u64(..).to_be_bytes()));
    let span = tracing::info_span!("request", id);
    let mut response = next.call(request).instrument(span.clone()).await?;
    let (request, status, elapsed) = (response.request(), response.status(), started.elapsed());
    let error = response.response().error().and_then(|error| error.as_error::<Error>());
    metrics.count(request, status, elapsed);

    // The query and the headers are left out, since a careless client may put a secret there.
    macro_rules! log {
        ($level:ident) => {
            tracing::$level!(
                parent: &span,
                method = %request.method(),
                path = request.path(),
                status = status.as_u16(),
                ms = elapsed.as_millis() as u64,
                client = %peer::address(request),
                user = request.extensions().get::<Username>().map(Username::as_str),
                error = error.map(ToString::to_string),
            )
        };
    }
    if status.is_server_error() {
        log!(error);
    } else {
        log!(info);
    }

    let challenge = error.and_then(|error| error.challenge(request));
    let headers = response.headers_mut();
    for (name, value) in COMMON {
        headers.insert(name, value);
    }
    headers.insert(const { HeaderName::from_static("x-request-id") }, id.try_into()?);
    if let Some(challenge) = challenge {
        headers.insert(header::WWW_AUTHENTICATE, challenge.try_into()?);
    }
    if !headers.contains_key(header::CACHE_CONTROL) {
        headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    }
    Ok(response)
}
