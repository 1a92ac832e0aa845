//! Namespaces, their members and signing keys, and yanking versions in them.

use actix_web::web::{Json, Path, Payload};
use mcpdepot_manifests::api::{
    Action, Count, GroupRoleChange, MemberChange, NamespaceDeletion, NamespaceDetails, SigningKey,
    Yank, Yanked,
};
use mcpdepot_manifests::{Namespace, Repository, Tag, Username};

use crate::access::Caller;
use crate::error::Result;
use crate::http::{Shared, body};
use crate::rules::Member;

pub(super) async fn list(depot: Shared, caller: Caller) -> Result<Json<Vec<NamespaceDetails>>> {
    depot.namespaces(&caller).await.map(Json)
}

pub(super) async fn get(
    depot: Shared,
    caller: Caller,
    name: Path<Namespace>,
) -> Result<Json<NamespaceDetails>> {
    depot.namespace(&caller, name.into_inner()).await.map(Json)
}

pub(super) async fn change(
    depot: Shared,
    caller: Caller,
    name: Path<Namespace>,
    body: Payload,
) -> Result<Json<NamespaceDetails>> {
    caller.signed_in()?;
    let change = body::json(&depot, body).await?;
    depot.change_namespace(&caller, name.into_inner(), change).await.map(Json)
}

pub(super) async fn delete(
    depot: Shared,
    caller: Caller,
    name: Path<Namespace>,
    body: Payload,
) -> Result<Json<Count>> {
    caller.signed_in()?;
    let NamespaceDeletion { force } = body::json(&depot, body).await?;
    Ok(Json(Count { count: depot.delete_namespace(&caller, &name, force).await? }))
}

pub(super) async fn set_member(
    depot: Shared,
    caller: Caller,
    path: Path<(Namespace, Username)>,
    body: Payload,
) -> Result<Json<NamespaceDetails>> {
    caller.signed_in()?;
    let MemberChange { role } = body::json(&depot, body).await?;
    depot.set_member(&caller, &path.0, Member::User(&path.1), Some(role)).await.map(Json)
}

pub(super) async fn remove_member(
    depot: Shared,
    caller: Caller,
    path: Path<(Namespace, Username)>,
) -> Result<Json<NamespaceDetails>> {
    depot.set_member(&caller, &path.0, Member::User(&path.1), None).await.map(Json)
}

/// The group's name is in the body, because it may have any characters, including `/`.
pub(super) async fn set_group_role(
    depot: Shared,
    caller: Caller,
    name: Path<Namespace>,
    body: Payload,
) -> Result<Json<NamespaceDetails>> {
    caller.signed_in()?;
    let GroupRoleChange { group, role } = body::json(&depot, body).await?;
    depot.set_member(&caller, &name, Member::Group(&group), role).await.map(Json)
}

pub(super) async fn signing_keys(
    depot: Shared,
    caller: Caller,
    name: Path<Namespace>,
) -> Result<Json<Vec<SigningKey>>> {
    depot.signing_keys(&caller, &name).await.map(Json)
}

pub(super) async fn add_signing_key(
    depot: Shared,
    caller: Caller,
    name: Path<Namespace>,
    body: Payload,
) -> Result<Json<SigningKey>> {
    caller.signed_in()?;
    depot.add_signing_key(&caller, &name, body::json(&depot, body).await?).await.map(Json)
}

pub(super) async fn remove_signing_key(
    depot: Shared,
    caller: Caller,
    path: Path<(Namespace, String)>,
) -> Result<Json<SigningKey>> {
    depot.remove_signing_key(&caller, &path.0, &path.1).await.map(Json)
}

pub(super) async fn yank(
    depot: Shared,
    caller: Caller,
    path: Path<(Repository, Tag)>,
    body: Payload,
) -> Result<Json<Yanked>> {
    let permit = depot.access.writable(&caller, Action::Push, path.0.clone()).await?;
    let Yank { reason } = body::json(&depot, body).await?;
    depot.yank(&permit, &path.1, Some(&reason)).await.map(Json)
}

pub(super) async fn unyank(
    depot: Shared,
    caller: Caller,
    path: Path<(Repository, Tag)>,
) -> Result<Json<Yanked>> {
    let permit = depot.access.writable(&caller, Action::Push, path.0.clone()).await?;
    depot.yank(&permit, &path.1, None).await.map(Json)
}
