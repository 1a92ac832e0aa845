//! The routes for approvals, advisories, packages and the freshness of revocations.

use actix_web::HttpRequest;
use actix_web::web::{Json, Path, Payload};
use mcpdepot_manifests::api::{
    Action, AdvisoryBatch, Count, Decided, Dependents, DependentsQuery, Freshness, KnownAdvisories,
    Waiting,
};
use mcpdepot_manifests::packages::Scan;
use mcpdepot_manifests::{Digest, Repository};

use crate::access::Caller;
use crate::error::Result;
use crate::http::{Shared, bad_request, body, query};

const MAX_QUERY_SIZE: u64 = 1 << 20;
const MAX_BATCH_SIZE: u64 = 16 << 20;

pub(super) async fn waiting(depot: Shared, caller: Caller) -> Result<Json<Vec<Waiting>>> {
    depot.waiting(&caller).await.map(Json)
}

pub(super) async fn decide(
    depot: Shared,
    caller: Caller,
    path: Path<(Repository, Digest)>,
    body: Payload,
) -> Result<Json<Decided>> {
    let (repository, digest) = path.into_inner();
    let permit = depot.access.writable(&caller, Action::Manage, repository).await?;
    depot.decide(&permit, digest, body::json(&depot, body).await?).await.map(Json)
}

pub(super) async fn packages(
    depot: Shared,
    caller: Caller,
    path: Path<(Repository, Digest)>,
) -> Result<Json<Scan>> {
    depot
        .layer_scan(&depot.access.readable(&caller, path.0.clone()).await?, &path.1)
        .await
        .map(Json)
}

pub(super) async fn dependents(
    depot: Shared,
    caller: Caller,
    request: HttpRequest,
) -> Result<Json<Dependents>> {
    let DependentsQuery { package } = query(&request)?;
    depot.dependents(&caller, &package.parse().map_err(bad_request)?).await.map(Json)
}

pub(super) async fn advisories(
    depot: Shared,
    caller: Caller,
    body: Payload,
) -> Result<Json<KnownAdvisories>> {
    depot.access.require_login_if_private(&caller)?;
    depot
        .advisories(&caller, &body::json_within(&depot, body, MAX_QUERY_SIZE).await?)
        .await
        .map(Json)
}

pub(super) async fn import_advisories(
    depot: Shared,
    caller: Caller,
    body: Payload,
) -> Result<Json<Count>> {
    caller.admin()?;
    let AdvisoryBatch { advisories } = body::json_within(&depot, body, MAX_BATCH_SIZE).await?;
    Ok(Json(Count { count: depot.import_advisories(&caller, &advisories).await? }))
}

pub(super) async fn freshness(depot: Shared, caller: Caller) -> Result<Json<Freshness>> {
    depot.freshness(&caller).await.map(Json)
}

pub(super) async fn renew(depot: Shared, caller: Caller, body: Payload) -> Result<Json<Count>> {
    caller.signed_in()?;
    let renewal = body::json_within(&depot, body, MAX_QUERY_SIZE).await?;
    Ok(Json(Count { count: depot.renew(&caller, &renewal).await? }))
}
