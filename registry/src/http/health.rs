//! `/healthz` and `/readyz`. They need no login, since load balancers have none.

use actix_web::HttpResponse;

use super::Shared;
use crate::error::Result;

pub(super) async fn live() -> &'static str {
    "ok\n"
}

pub(super) async fn ready(depot: Shared) -> HttpResponse {
    let check = async || -> Result<()> {
        depot.db.read(async |sql| sql.ping().await).await?;
        Ok(depot.store.ping().await?)
    };
    match check().await {
        Ok(()) => HttpResponse::Ok().body("ok\n"),
        Err(error) => {
            tracing::error!(%error, "not ready");
            HttpResponse::ServiceUnavailable().body("the database or the blob store is away\n")
        }
    }
}
