//! The ways to get a credential without having one: a key, a browser, or a CI job's ID token.

use actix_web::HttpRequest;
use actix_web::web::{Json, Payload};
use mcpdepot_manifests::api::{
    AccessToken, DeviceCode, DeviceLogin, IssuedToken, Nonce, RefreshToken,
};

use crate::error::Result;
use crate::http::{Shared, body, peer};

pub(super) async fn nonce(depot: Shared) -> Result<Json<Nonce>> {
    Ok(Json(Nonce { nonce: depot.nonce() }))
}

pub(super) async fn with_key(
    depot: Shared,
    request: HttpRequest,
    body: Payload,
) -> Result<Json<IssuedToken>> {
    let login = body::json(&depot, body).await?;
    depot.log_in_with_key(&login, peer::address(&request)).await.map(Json)
}

pub(super) async fn begin_device(depot: Shared, request: HttpRequest) -> Result<Json<DeviceLogin>> {
    depot.begin_device_login(peer::address(&request)).await.map(Json)
}

pub(super) async fn collect_device(
    depot: Shared,
    request: HttpRequest,
    body: Payload,
) -> Result<Json<Option<IssuedToken>>> {
    let DeviceCode { device_code } = body::json(&depot, body).await?;
    depot.collect_device_login(&device_code, peer::address(&request)).await.map(Json)
}

pub(super) async fn renew(
    depot: Shared,
    request: HttpRequest,
    body: Payload,
) -> Result<Json<AccessToken>> {
    let RefreshToken { refresh_token } = body::json(&depot, body).await?;
    depot.renew_login(&refresh_token, peer::address(&request)).await.map(Json)
}

pub(super) async fn as_job(
    depot: Shared,
    request: HttpRequest,
    body: Payload,
) -> Result<Json<IssuedToken>> {
    let login = body::json(&depot, body).await?;
    depot.log_in_job(&login, peer::address(&request)).await.map(Json)
}
