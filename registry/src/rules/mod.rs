//! The registry's operations, as methods of [`Depot`]. Nothing here depends on HTTP.

mod accounts;
mod admission;
mod advisories;
mod approving;
mod backup;
mod deleting;
mod device_login;
mod eviction;
mod examining;
mod feed;
mod full_disk;
mod gc;
mod groups;
mod identities;
mod keys;
mod lease;
mod linking;
mod namespaces;
mod open_uploads;
mod publishing;
mod pulls;
pub(crate) mod reading;
mod revoking;
mod robots;
mod scrub;
mod signing_keys;
mod status;
mod tokens;
mod trusted_publishing;
pub(crate) mod uploads;
mod versions;
mod webhooks;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use mcpdepot_manifests::oci::Manifest;
use mcpdepot_manifests::{Digest, Repository, Selector};
use tokio::sync::Semaphore;

pub(crate) use self::namespaces::Member;
use self::reading::{ServedBlob, ServedManifest};
use crate::access::AccessControl;
use crate::db::{Database, PullCount, Puller};
use crate::error::{Error, Result};
use crate::folder::DataFolder;
use crate::oidc::{Issuer, Provider};
use crate::read_cache::ReadCache;
use crate::settings::Settings;
use crate::store::Store;

const CONCURRENT_ARCHIVE_CHECKS: usize = 2;
/// The most memory that one connector's config may take here once it is parsed.
pub(crate) const MAX_CONFIG_TREE: usize = 16 << 20;

/// The registry's content and accounts, with the operations on them.
///
/// The database and the store are private to this module, so a handler has to call an operation.
pub(crate) struct Depot {
    /// Distinguishes this server from others that use the same database.
    pub id: String,
    pub settings: Arc<Settings>,
    pub access: AccessControl,
    /// Limits how many archives are read at once, and with that the memory and cores they use.
    pub archive_checks: Semaphore,
    provider: Option<Provider>,
    /// Held while a refresh token is in use, until the one that replaces it has been stored.
    rechecking: tokio::sync::Mutex<()>,
    ci_issuers: Vec<Issuer>,
    db: Arc<Database>,
    store: Store,
    folder: DataFolder,
    manifest_cache: ReadCache<(Repository, Selector), Arc<ServedManifest>>,
    blob_cache: ReadCache<(Repository, Digest), ServedBlob>,
    /// The last few status manifests that were pushed. They are not stored, but `oras` reads a
    /// manifest back after it has pushed it, and may do that without its login.
    pub pushed_statuses: quick_cache::sync::Cache<(Repository, String), Manifest>,
    /// Who has fetched which manifest since the catalogue last saved that.
    pulls: Mutex<HashMap<Puller, PullCount>>,
    unsaved_uploads: open_uploads::UnsavedUploads,
    /// Held while this server examines connectors.
    examining: tokio::sync::Mutex<()>,
    /// Held during garbage collection or a scrub.
    maintenance: tokio::sync::Mutex<()>,
    /// Shared by the work that may use the disk reserve, and held exclusively to fill it.
    reserve_users: tokio::sync::RwLock<()>,
}

impl Depot {
    pub(crate) fn new(
        id: String,
        settings: Arc<Settings>,
        access: AccessControl,
        db: Arc<Database>,
        store: Store,
        folder: DataFolder,
    ) -> Self {
        Self {
            id,
            provider: settings.oidc.clone().filter(|_| !settings.no_auth).map(Provider::new),
            rechecking: Default::default(),
            ci_issuers: settings.ci_issuers.iter().cloned().map(Issuer::new).collect(),
            settings,
            access,
            archive_checks: Semaphore::new(CONCURRENT_ARCHIVE_CHECKS),
            db,
            store,
            folder,
            manifest_cache: ReadCache::new(4 << 20, |manifest| manifest.content.len()),
            blob_cache: ReadCache::new(8 << 20, |blob| {
                blob.content.as_ref().map_or(0, |all| all.len())
            }),
            pushed_statuses: quick_cache::sync::Cache::new(4),
            pulls: Default::default(),
            unsaved_uploads: Default::default(),
            examining: Default::default(),
            maintenance: Default::default(),
            reserve_users: Default::default(),
        }
    }
}

/// Refuses text that could not be shown on one short line.
fn check_label(what: &str, text: &str) -> Result<()> {
    const MAX_LENGTH: usize = 500;
    if text.len() > MAX_LENGTH || text.contains(char::is_control) {
        return Err(Error::BadRequest(format!(
            "{what} must be one line of at most {MAX_LENGTH} bytes"
        )));
    }
    Ok(())
}
