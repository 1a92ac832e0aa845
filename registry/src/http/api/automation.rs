//! A namespace's robots and trusted publishers.

use actix_web::web::{Json, Path, Payload};
use mcpdepot_manifests::api::{IssuedToken, Robot, TrustedPublisher};
use mcpdepot_manifests::{Namespace, Username};

use crate::access::Caller;
use crate::error::Result;
use crate::http::{Shared, body};

pub(super) async fn robots(
    depot: Shared,
    caller: Caller,
    name: Path<Namespace>,
) -> Result<Json<Vec<Robot>>> {
    depot.robots(&caller, &name).await.map(Json)
}

pub(super) async fn add_robot(
    depot: Shared,
    caller: Caller,
    name: Path<Namespace>,
    body: Payload,
) -> Result<Json<IssuedToken>> {
    caller.signed_in()?;
    depot.add_robot(&caller, &name, body::json(&depot, body).await?).await.map(Json)
}

pub(super) async fn remove_robot(
    depot: Shared,
    caller: Caller,
    path: Path<(Namespace, Username)>,
) -> Result<Json<Robot>> {
    depot.remove_robot(&caller, &path.0, &path.1).await.map(Json)
}

pub(super) async fn publishers(
    depot: Shared,
    caller: Caller,
    name: Path<Namespace>,
) -> Result<Json<Vec<TrustedPublisher>>> {
    depot.publishers(&caller, &name).await.map(Json)
}

pub(super) async fn add_publisher(
    depot: Shared,
    caller: Caller,
    name: Path<Namespace>,
    body: Payload,
) -> Result<Json<TrustedPublisher>> {
    caller.signed_in()?;
    depot.add_publisher(&caller, &name, body::json(&depot, body).await?).await.map(Json)
}

pub(super) async fn remove_publisher(
    depot: Shared,
    caller: Caller,
    path: Path<(Namespace, String)>,
) -> Result<Json<TrustedPublisher>> {
    depot.remove_publisher(&caller, &path.0, &path.1).await.map(Json)
}
