//! `/metrics`, for Prometheus. Labels never contain a name that a caller chose.

use std::borrow::Cow;
use std::time::Duration;

use actix_web::http::StatusCode;
use actix_web::{HttpMessage, HttpRequest, HttpResponse, web};
use prometheus_client::encoding::text::{encode, encode_registry};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::Shared;
use crate::access::Caller;
use crate::error::Result;

const PREFIX: &str = "mcpdepot";
const METHODS: [&str; 6] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"];

type Labels<const N: usize> = [(&'static str, Cow<'static, str>); N];

/// The `route` label for a request that is routed by our own code instead of actix's router.
#[derive(Clone, Copy)]
pub(super) struct RouteName(pub &'static str);

pub(super) struct Metrics {
    registry: Registry,
    requests: Family<Labels<3>, Counter>,
    durations: Family<Labels<1>, Histogram>,
}

impl Metrics {
    pub(super) fn new() -> Self {
        let requests = Family::default();
        let durations: Family<_, _> =
            Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 9)));
        let mut registry = Registry::with_prefix(PREFIX);
        registry.register("http_requests", "Requests answered", requests.clone());
        registry.register("http_request_seconds", "Time to a response's head", durations.clone());
        Self { registry, requests, durations }
    }

    pub(super) fn count(&self, request: &HttpRequest, status: StatusCode, took: Duration) {
        let named = request.extensions().get::<RouteName>().map(|name| name.0.into());
        let route = named.or_else(|| request.match_pattern().map(Cow::from));
        let route = ("route", route.unwrap_or_default());
        let method = METHODS.into_iter().find(|known| request.method() == known).unwrap_or("other");
        let labels = [
            route.clone(),
            ("method", method.into()),
            ("status", status.as_str().to_owned().into()),
        ];
        self.requests.get_or_create(&labels).inc();
        self.durations.get_or_create(&[route]).observe(took.as_secs_f64());
    }
}

pub(super) async fn render(
    depot: Shared,
    caller: Caller,
    metrics: web::Data<Metrics>,
) -> Result<HttpResponse> {
    depot.access.require_login_if_private(&caller)?;
    let mut totals = Registry::with_prefix(PREFIX);
    if let Some((blobs, bytes)) = depot.blob_totals(&caller).await? {
        totals.register("blobs", "Blobs in the store", ConstGauge::new(blobs));
        totals.register("blob_bytes", "Their total size", ConstGauge::new(bytes));
    }
    let mut text = String::new();
    encode_registry(&mut text, &totals)
        .and_then(|()| encode(&mut text, &metrics.registry))
        .map_err(std::io::Error::other)?;
    let content_type = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    Ok(HttpResponse::Ok().content_type(content_type).body(text))
}
