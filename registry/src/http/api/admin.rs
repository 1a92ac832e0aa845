//! What only an administrator may do.

use actix_web::web::{Json, Path, Payload};
use actix_web::{HttpRequest, HttpResponse};
use futures_util::stream;
use mcpdepot_manifests::Username;
use mcpdepot_manifests::api::{
    Change, ChangeFilter, Collected, IssuedToken, Key, KeyChoice, Scrubbed, User, UserChange,
};
use tokio::sync::mpsc;
use tracing::Instrument;

use crate::access::Caller;
use crate::error::{Error, Result};
use crate::http::{Shared, body, query};
use crate::rules::backup::Tar;

pub(super) async fn users(depot: Shared, caller: Caller) -> Result<Json<Vec<User>>> {
    caller.admin()?;
    depot.db.read(async |sql| sql.users().await).await.map(Json)
}

pub(super) async fn add_user(
    depot: Shared,
    caller: Caller,
    body: Payload,
) -> Result<Json<IssuedToken>> {
    depot.add_user(caller.admin()?, body::json(&depot, body).await?).await.map(Json)
}

pub(super) async fn change_user(
    depot: Shared,
    caller: Caller,
    name: Path<Username>,
    body: Payload,
) -> Result<Json<User>> {
    let admin = caller.admin()?;
    let UserChange { disabled } = body::json(&depot, body).await?;
    depot.set_disabled(admin, &name, disabled).await.map(Json)
}

pub(super) async fn keys(depot: Shared, caller: Caller) -> Result<Json<Vec<Key>>> {
    caller.admin()?;
    depot.db.read(async |sql| sql.keys().await).await.map(Json)
}

pub(super) async fn approve_key(depot: Shared, caller: Caller, body: Payload) -> Result<Json<Key>> {
    depot.approve_key(caller.admin()?, body::json(&depot, body).await?).await.map(Json)
}

pub(super) async fn remove_key(depot: Shared, caller: Caller, body: Payload) -> Result<Json<Key>> {
    let admin = caller.admin()?;
    let KeyChoice { fingerprint, .. } = body::json(&depot, body).await?;
    depot.remove_key(admin, &fingerprint).await.map(Json)
}

pub(super) async fn audit(
    depot: Shared,
    caller: Caller,
    request: HttpRequest,
) -> Result<Json<Vec<Change>>> {
    caller.admin()?;
    let filter: ChangeFilter = query(&request)?;
    let limit = filter.limit.unwrap_or(100).min(1000).into();
    depot.db.read(async |sql| sql.changes(&filter, limit).await).await.map(Json)
}

pub(super) async fn collect(
    depot: Shared,
    caller: Caller,
    body: Payload,
) -> Result<Json<Collected>> {
    depot.collect_garbage(caller.admin()?.actor(), body::json(&depot, body).await?).await.map(Json)
}

pub(super) async fn scrub(depot: Shared, caller: Caller) -> Result<Json<Scrubbed>> {
    depot.scrub(caller.admin()?.actor()).await.map(Json)
}

pub(super) async fn backup(depot: Shared, caller: Caller) -> Result<HttpResponse> {
    let admin = caller.admin()?.clone();
    if depot.settings.database.is_some() {
        return Err(Error::Conflict(
            "this registry is in PostgreSQL, so back it up with pg_dump and a copy of its blobs"
                .into(),
        ));
    }
    let (sender, mut receiver) = mpsc::channel(4);
    // On a task of its own, so that it cleans up even if the caller goes away.
    let back_up = async move {
        let tar = Tar(sender);
        if let Err(error) = depot.back_up(admin.actor(), &tar).await {
            tracing::error!(%error, "the backup failed");
            drop(tar.0.send(Err(error)).await);
        }
    };
    actix_web::rt::spawn(back_up.in_current_span());
    let tar = stream::poll_fn(move |context| receiver.poll_recv(context));
    Ok(HttpResponse::Ok().content_type("application/x-tar").streaming(tar))
}
