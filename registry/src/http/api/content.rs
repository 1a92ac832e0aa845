//! The routes that describe the registry's content, for search and for mirrors.

use actix_web::HttpRequest;
use actix_web::web::{Json, Path};
use mcpdepot_manifests::api::{Contents, Feed, Found, Release};
use mcpdepot_manifests::{Digest, Repository, Tag};
use serde::Deserialize;

use crate::access::Caller;
use crate::error::Result;
use crate::http::{Shared, SharedCatalogue, SharedPullThrough, query};

#[derive(Deserialize, schemars::JsonSchema)]
pub(super) struct FeedPosition {
    /// A cursor, or `now`.
    after: Option<String>,
}

pub(super) async fn search(
    catalogue: SharedCatalogue,
    caller: Caller,
    request: HttpRequest,
) -> Result<Json<Found>> {
    catalogue.search(&caller, query(&request)?).await.map(Json)
}

pub(super) async fn changes(
    depot: Shared,
    caller: Caller,
    request: HttpRequest,
) -> Result<Json<Feed>> {
    depot.feed(&caller, query::<FeedPosition>(&request)?.after.as_deref()).await.map(Json)
}

pub(super) async fn contents(
    depot: Shared,
    pull_through: SharedPullThrough,
    caller: Caller,
    name: Path<Repository>,
) -> Result<Json<Contents>> {
    let mut partial = false;
    if let Some(cache) = pull_through.get_ref()
        && let Some(fetch) = cache.fetch_for(&caller, &name).await?
    {
        fetch.tags().await?;
        partial = true;
    }
    let contents =
        depot.contents(&depot.access.readable(&caller, name.into_inner()).await?).await?;
    Ok(Json(Contents { partial, ..contents }))
}

pub(super) async fn digest_of(
    depot: Shared,
    caller: Caller,
    path: Path<(Repository, Tag)>,
) -> Result<Json<Digest>> {
    depot.digest_of(&depot.access.readable(&caller, path.0.clone()).await?, &path.1).await.map(Json)
}

pub(super) async fn releases(
    depot: Shared,
    catalogue: SharedCatalogue,
    caller: Caller,
    name: Path<Repository>,
) -> Result<Json<Vec<Release>>> {
    let permit = depot.access.readable(&caller, name.into_inner()).await?;
    let (releases, builds) = (catalogue.releases(&permit).await?, depot.builds(&permit).await?);
    let current =
        releases.into_iter().filter(|release| !release.is_deleted).map(|release| Release {
            build: builds.get(&release.digest).cloned(),
            tag: release.tag,
            digest: release.digest,
            publisher: release.publisher,
            published_at: release.published_at,
        });
    Ok(Json(current.collect()))
}
