//! The HTTP routes. A handler reads its input, calls one operation and renders the result.

mod api;
mod body;
mod caller;
mod connections;
mod errors;
mod health;
mod idle;
mod mcp_registry;
mod metrics;
mod observe;
mod peer;
mod rate;
mod site;
mod token;
mod v2;

use std::io;
use std::net::TcpListener;
use std::sync::Arc;

use actix_web::dev::Server;
use actix_web::middleware::{Condition, from_fn};
use actix_web::{App, HttpRequest, HttpResponse, HttpServer, Resource, web};
use futures_util::future::BoxFuture;
use serde::de::DeserializeOwned;

use self::connections::Connections;
use crate::catalogue::Catalogue;
use crate::error::{Error, Result};
use crate::pull_through::PullThrough;
use crate::rules::Depot;

/// How a handler asks for the registry's operations.
type Shared = web::Data<Depot>;
/// How a handler asks for the catalogue.
type SharedCatalogue = web::Data<Catalogue>;
/// How a handler asks for the pull-through cache, which is `None` if there is no upstream.
type SharedPullThrough = web::Data<Option<Arc<PullThrough>>>;

pub(crate) fn serve(
    depot: Arc<Depot>,
    catalogue: Arc<Catalogue>,
    pull_through: Option<PullThrough>,
    listener: TcpListener,
    tls: Option<rustls::ServerConfig>,
    stop: BoxFuture<'static, ()>,
) -> io::Result<Server> {
    let (idle, drain) = (depot.settings.idle_timeout, depot.settings.drain_timeout);
    let connections = Arc::new(Connections::new(Arc::clone(&depot.settings)));
    // actix stops accepting at its own limit. That one is higher than ours, so that a new connection
    // gets the chance to replace an idle one.
    let workers = std::thread::available_parallelism().map_or(1, usize::from);
    let per_worker = (connections.max + connections.max / 4) / workers + 1;
    let limits_rate = depot.settings.requests_per_second.is_some();
    let (depot, metrics) = (Shared::from(depot), web::Data::new(metrics::Metrics::new()));
    let catalogue = SharedCatalogue::from(catalogue);
    let pull_through = SharedPullThrough::new(pull_through.map(Arc::new));
    let app = move || {
        App::new()
            .app_data(depot.clone())
            .app_data(catalogue.clone())
            .app_data(pull_through.clone())
            .app_data(metrics.clone())
            .app_data(
                web::PathConfig::default().error_handler(|error, _| bad_request(error).into()),
            )
            .wrap(Condition::new(limits_rate, from_fn(rate::limit)))
            .wrap(from_fn(observe::observe))
            .wrap(from_fn(idle::pause_while_handling))
            .configure(routes)
            .default_service(web::to(site::not_found))
    };
    let server = HttpServer::new(app)
        .workers(workers)
        .max_connections(per_worker)
        .on_connect(move |stream, data| idle::watch(&connections, stream, data, idle))
        .client_request_timeout(idle)
        .keep_alive(idle)
        .tcp_nodelay(true)
        .shutdown_signal(stop)
        .shutdown_timeout(drain.as_secs());
    let server = match tls {
        Some(tls) => server.listen_rustls_0_23(listener, tls)?,
        None => server.listen(listener)?,
    };
    Ok(server.run())
}

fn routes(config: &mut web::ServiceConfig) {
    config
        .service(web::scope("/v2").default_service(web::to(v2::dispatch)))
        .service(web::scope("/api/v1").configure(api::routes))
        .service(
            web::scope("/v0.1")
                .wrap(from_fn(mcp_registry::allow_any_origin))
                .configure(mcp_registry::routes),
        )
        .configure(site::routes)
        .service(resource("/token").get(token::grant))
        .service(resource("/healthz").get(health::live).head(health::live))
        .service(resource("/readyz").get(health::ready).head(health::ready))
        .service(resource("/metrics").get(metrics::render));
}

/// A route that answers an unsupported method with an error in our usual format.
fn resource(path: &str) -> Resource {
    web::resource(path).default_service(web::to(async || Err::<HttpResponse, _>(Error::Method)))
}

fn query<T: DeserializeOwned>(request: &HttpRequest) -> Result<T> {
    web::Query::from_query(request.query_string()).map(web::Query::into_inner).map_err(bad_request)
}

fn header<'r>(request: &'r HttpRequest, name: &str) -> Option<&'r str> {
    request.headers().get(name)?.to_str().ok()
}

fn bad_request(cause: impl ToString) -> Error {
    Error::BadRequest(cause.to_string())
}
