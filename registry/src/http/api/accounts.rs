//! A caller's own account: who they are, and their tokens.

use actix_web::HttpRequest;
use actix_web::web::{Json, Path, Payload};
use mcpdepot_manifests::Username;
use mcpdepot_manifests::api::{IssuedToken, RevokedToken, Token, Whoami};
use serde::Deserialize;

use crate::access::Caller;
use crate::error::Result;
use crate::http::{Shared, body, query};

pub(super) async fn whoami(depot: Shared, caller: Caller) -> Result<Json<Whoami>> {
    depot.whoami(&caller).await.map(Json)
}

#[derive(Deserialize, schemars::JsonSchema)]
pub(super) struct UserFilter {
    user: Option<Username>,
}

pub(super) async fn tokens(
    depot: Shared,
    caller: Caller,
    request: HttpRequest,
) -> Result<Json<Vec<Token>>> {
    depot.tokens(&caller, query::<UserFilter>(&request)?.user).await.map(Json)
}

pub(super) async fn create_token(
    depot: Shared,
    caller: Caller,
    body: Payload,
) -> Result<Json<IssuedToken>> {
    caller.signed_in()?;
    depot.create_token(&caller, body::json(&depot, body).await?).await.map(Json)
}

pub(super) async fn revoke_token(
    depot: Shared,
    caller: Caller,
    id: Path<String>,
    body: Payload,
) -> Result<Json<RevokedToken>> {
    caller.signed_in()?;
    let options: Option<_> = body::json(&depot, body).await?;
    depot.revoke_token(&caller, &id, options.unwrap_or_default()).await.map(Json)
}
