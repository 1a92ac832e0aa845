//! `/healthz` and `/readyz`. They need no login, since load balancers have none.

use actix_web::HttpResponse;

use super::Shared;

pub(super) async fn live() -> &'static str {
    "ok\n"
}

pub(super) async fn ready(depot: Shared) -> HttpResponse {
    match depot.check_ready().await {
        Ok(()) => HttpResponse::Ok().body("ok\n"),
        Err(error) => {
            tracing::error!(%error, "not ready");
            HttpResponse::ServiceUnavailable()
                .body("the database or the blob store is unavailable\n")
        }
    }
}
