//! `GET /token`: the Bearer flow that docker, oras and the rest expect.

use actix_web::{HttpRequest, HttpResponse};
use mcpdepot_manifests::api::Time;
use serde_json::json;

use super::{Shared, query};
use crate::access::{Caller, GRANT_LIFETIME};
use crate::error::Result;

pub(super) async fn grant(
    depot: Shared,
    caller: Caller,
    request: HttpRequest,
) -> Result<HttpResponse> {
    let pairs: Vec<(String, String)> = query(&request)?;
    let lists = pairs.iter().filter(|(key, _)| key == "scope");
    let asked: Vec<&str> = lists.flat_map(|(_, list)| list.split_whitespace()).collect();
    let (token, grant) = depot.access.grant(&caller, &asked).await?;
    Ok(HttpResponse::Ok().json(json!({
        "token": token,
        "access_token": token,
        "expires_in": GRANT_LIFETIME.as_secs(),
        "issued_at": Time::now(),
        "scope": grant.scopes().join(" "),
    })))
}
