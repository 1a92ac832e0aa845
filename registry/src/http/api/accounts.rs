//! A caller's own account: who they are, their tokens, and signing in with a key.

use actix_web::HttpRequest;
use actix_web::web::{Json, Path, Payload};
use mcpdepot_manifests::Username;
use mcpdepot_manifests::api::{IssuedToken, Nonce, Token, Whoami};
use serde::Deserialize;

use crate::access::Caller;
use crate::error::Result;
use crate::http::{Shared, body, peer, query};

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
) -> Result<Json<Token>> {
    depot.revoke_token(&caller, &id).await.map(Json)
}

pub(super) async fn nonce(depot: Shared) -> Result<Json<Nonce>> {
    Ok(Json(Nonce { nonce: depot.nonce() }))
}

pub(super) async fn log_in_with_key(
    depot: Shared,
    request: HttpRequest,
    body: Payload,
) -> Result<Json<IssuedToken>> {
    let login = body::json(&depot, body).await?;
    depot.log_in_with_key(&login, peer::address(&request)).await.map(Json)
}
