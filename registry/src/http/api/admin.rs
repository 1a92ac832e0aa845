//! The routes for administrators.
//!
//! Each rule checks the caller itself. A handler that has input to parse also checks first, so that
//! other callers are refused before their input is read.

use actix_web::web::{Json, Path, Payload};
use actix_web::{HttpRequest, HttpResponse};
use mcpdepot_manifests::api::{
    Change, ChangedUser, Collected, GroupMember, IssuedToken, Key, KeyChoice, Pulls, Scrubbed,
    User, UserChange, Webhook,
};
use mcpdepot_manifests::{Digest, Repository, Username};

use crate::access::Caller;
use crate::error::Result;
use crate::http::{Shared, SharedCatalogue, body, query};

pub(super) async fn users(depot: Shared, caller: Caller) -> Result<Json<Vec<User>>> {
    depot.users(&caller).await.map(Json)
}

pub(super) async fn add_user(
    depot: Shared,
    caller: Caller,
    body: Payload,
) -> Result<Json<IssuedToken>> {
    caller.admin()?;
    depot.add_user(&caller, body::json(&depot, body).await?).await.map(Json)
}

pub(super) async fn change_user(
    depot: Shared,
    caller: Caller,
    name: Path<Username>,
    body: Payload,
) -> Result<Json<ChangedUser>> {
    caller.admin()?;
    let UserChange { disabled } = body::json(&depot, body).await?;
    depot.set_disabled(&caller, &name, disabled).await.map(Json)
}

pub(super) async fn link_user(
    depot: Shared,
    caller: Caller,
    name: Path<Username>,
    body: Payload,
) -> Result<Json<User>> {
    caller.admin()?;
    depot.link_user(&caller, &name, body::json(&depot, body).await?).await.map(Json)
}

pub(super) async fn unlink_user(
    depot: Shared,
    caller: Caller,
    name: Path<Username>,
) -> Result<Json<User>> {
    depot.unlink_user(&caller, &name).await.map(Json)
}

pub(super) async fn groups(depot: Shared, caller: Caller) -> Result<Json<Vec<GroupMember>>> {
    depot.group_members(&caller).await.map(Json)
}

pub(super) async fn change_group<const JOIN: bool>(
    depot: Shared,
    caller: Caller,
    body: Payload,
) -> Result<Json<Vec<GroupMember>>> {
    caller.admin()?;
    depot.change_group(&caller, body::json(&depot, body).await?, JOIN).await.map(Json)
}

pub(super) async fn keys(depot: Shared, caller: Caller) -> Result<Json<Vec<Key>>> {
    depot.keys(&caller).await.map(Json)
}

pub(super) async fn approve_key(depot: Shared, caller: Caller, body: Payload) -> Result<Json<Key>> {
    caller.admin()?;
    depot.approve_key(&caller, body::json(&depot, body).await?).await.map(Json)
}

pub(super) async fn remove_key(depot: Shared, caller: Caller, body: Payload) -> Result<Json<Key>> {
    caller.admin()?;
    let KeyChoice { fingerprint, .. } = body::json(&depot, body).await?;
    depot.remove_key(&caller, &fingerprint).await.map(Json)
}

pub(super) async fn audit(
    depot: Shared,
    caller: Caller,
    request: HttpRequest,
) -> Result<Json<Vec<Change>>> {
    caller.admin()?;
    depot.audit_log(&caller, &query(&request)?).await.map(Json)
}

pub(super) async fn collect(
    depot: Shared,
    caller: Caller,
    body: Payload,
) -> Result<Json<Collected>> {
    caller.admin()?;
    depot.collect_garbage(&caller, body::json(&depot, body).await?).await.map(Json)
}

pub(super) async fn scrub(depot: Shared, caller: Caller) -> Result<Json<Scrubbed>> {
    depot.scrub(&caller).await.map(Json)
}

pub(super) async fn backup(depot: Shared, caller: Caller) -> Result<HttpResponse> {
    Ok(HttpResponse::Ok().content_type("application/x-tar").streaming(depot.start_backup(&caller)?))
}

pub(super) async fn pulls(
    depot: Shared,
    catalogue: SharedCatalogue,
    caller: Caller,
    path: Path<(Repository, Digest)>,
) -> Result<Json<Pulls>> {
    caller.admin()?;
    // The indexer saves the pulls that are still in memory.
    catalogue.catch_up().await;
    depot.pulls(&caller, &path.0, path.1.clone()).await.map(Json)
}

pub(super) async fn webhooks(depot: Shared, caller: Caller) -> Result<Json<Vec<Webhook>>> {
    depot.webhooks(&caller).await.map(Json)
}

pub(super) async fn add_webhook(
    depot: Shared,
    caller: Caller,
    body: Payload,
) -> Result<Json<Webhook>> {
    caller.admin()?;
    depot.add_webhook(&caller, body::json(&depot, body).await?).await.map(Json)
}

pub(super) async fn remove_webhook(
    depot: Shared,
    caller: Caller,
    id: Path<String>,
) -> Result<Json<Webhook>> {
    depot.remove_webhook(&caller, &id).await.map(Json)
}
