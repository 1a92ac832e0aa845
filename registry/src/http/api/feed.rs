//! What mirrors read.

use actix_web::HttpRequest;
use actix_web::web::{Json, Path};
use mcpdepot_manifests::Repository;
use mcpdepot_manifests::api::{Contents, Feed};
use serde::Deserialize;

use crate::access::Caller;
use crate::error::Result;
use crate::http::{Shared, query};

pub(super) async fn changes(
    depot: Shared,
    caller: Caller,
    request: HttpRequest,
) -> Result<Json<Feed>> {
    #[derive(Deserialize)]
    struct Since {
        after: Option<String>,
    }
    depot.feed(&caller, query::<Since>(&request)?.after.as_deref()).await.map(Json)
}

pub(super) async fn contents(
    depot: Shared,
    caller: Caller,
    name: Path<Repository>,
) -> Result<Json<Contents>> {
    let mut partial = false;
    if let Some(fetch) = depot.fetch_for(&caller, &name).await? {
        fetch.tags().await?;
        partial = true;
    }
    let contents = depot.contents(&depot.readable(&caller, name.into_inner()).await?).await?;
    Ok(Json(Contents { partial, ..contents }))
}
