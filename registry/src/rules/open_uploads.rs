//! Opening an upload, and dropping those that have been abandoned.
//!
//! Most uploads get all their bytes in one request. So an upload has no row in the database until
//! some bytes have to be remembered, unless another server may get the next request.

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use mcpdepot_manifests::api::Time;
use mcpdepot_manifests::{Repository, Username};

use crate::access::Writable;
use crate::db::{Actor, Dialect, Sql};
use crate::error::{Error, Result};
use crate::rules::Depot;
use crate::store::UploadId;

/// An upload that has been idle for this long may be dropped to make room for a new one.
const MIN_IDLE_TIME: Duration = Duration::from_secs(3);

/// The uploads that have no row yet.
#[derive(Default)]
pub(super) struct UnsavedUploads(Mutex<HashMap<UploadId, Unsaved>>);

struct Unsaved {
    repository: Repository,
    user: Username,
    opened_at: Time,
}

impl UnsavedUploads {
    fn lock(&self) -> MutexGuard<'_, HashMap<UploadId, Unsaved>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether the holder of `permit` has opened the upload `id`.
    pub(super) fn has(&self, id: &UploadId, permit: &Writable) -> bool {
        self.lock().get(id).is_some_and(|upload| {
            upload.repository == permit.repository && upload.user == permit.account.user
        })
    }

    pub(super) fn remove(&self, id: &UploadId) -> bool {
        self.lock().remove(id).is_some()
    }
}

/// Gives an upload its row, unless it has one.
pub(super) async fn save(sql: &mut Sql<'_>, id: &UploadId, permit: &Writable) -> Result<()> {
    sql.add_upload(id, &permit.repository, &permit.account.user).await
}

impl Depot {
    /// Opens an upload. `is_session` says whether its bytes will come in later requests.
    pub(crate) async fn start_upload(
        &self,
        permit: &Writable,
        is_session: bool,
    ) -> Result<UploadId> {
        if !permit.is_for_caching() {
            self.make_room_for_upload(permit).await?;
        }
        let id = UploadId::random();
        let save = async |sql: &mut Sql<'_>| save(sql, &id, permit).await;
        // Opening an upload adds no content to the repository. So the caller's right is checked
        // again only if the namespace has to be created.
        if !permit.has_namespace {
            self.access.write(permit, save).await?;
        } else if is_session && self.db.dialect == Dialect::Postgres {
            self.db.write_under(id.as_str(), permit.actor(), save).await?;
        } else {
            let (repository, user) = (permit.repository.clone(), permit.account.user.clone());
            let upload = Unsaved { repository, user, opened_at: Time::now() };
            self.unsaved_uploads.lock().insert(id.clone(), upload);
        }
        Ok(id)
    }

    /// Runs `receive`. Other servers cannot see the lock on this upload's file, so meanwhile this
    /// keeps its row from looking idle.
    pub(super) async fn while_receiving<T>(
        &self,
        id: &UploadId,
        receive: impl Future<Output = T>,
    ) -> T {
        let keep_touching = async || {
            loop {
                tokio::time::sleep(MIN_IDLE_TIME / 3).await;
                let touch = async |sql: &mut Sql<'_>| sql.touch_upload(id).await;
                // If the database is down, the request finds that out by itself.
                drop(self.db.write_under(id.as_str(), "(server)", touch).await);
            }
        };
        match self.db.dialect {
            Dialect::Sqlite => receive.await,
            Dialect::Postgres => tokio::select! {
                received = receive => received,
                never = Box::pin(keep_touching()) => never,
            },
        }
    }

    /// Saves every upload that has no row, so that it can go on after a restart.
    pub(crate) async fn save_uploads(&self) -> Result<()> {
        let unsaved = std::mem::take(&mut *self.unsaved_uploads.lock());
        let save = async |sql: &mut Sql<'_>| {
            for (id, Unsaved { repository, user, .. }) in &unsaved {
                sql.add_upload(id, repository, user).await?;
            }
            Ok(())
        };
        if unsaved.is_empty() { Ok(()) } else { self.db.write("(server)", save).await }
    }

    /// The uploads of one user or of all, each with the time when it was last written to.
    async fn open_uploads(&self, user: Option<&Username>) -> Result<HashMap<UploadId, Time>> {
        // An upload gets its row before it leaves the memory, so this order misses none.
        let mut open: HashMap<_, _> = (self.unsaved_uploads.lock().iter())
            .filter(|(_, upload)| user.is_none_or(|user| *user == upload.user))
            .map(|(id, upload)| (id.clone(), upload.opened_at))
            .collect();
        open.extend(self.db.read(async |sql| sql.uploads(user).await).await?);
        Ok(open)
    }

    /// If the user is at their limit, drops the uploads that have been idle the longest.
    async fn make_room_for_upload(&self, permit: &Writable) -> Result<()> {
        let mut open = Vec::from_iter(self.open_uploads(Some(&permit.account.user)).await?);
        let (max, cutoff) = (self.settings.open_uploads, Time::now().minus(MIN_IDLE_TIME));
        let mut excess = (open.len() + 1).saturating_sub(max as usize);
        open.sort_by_key(|(_, touched_at)| *touched_at);
        for (id, touched_at) in open {
            if excess > 0 && touched_at <= cutoff {
                excess -= usize::from(self.drop_upload(permit.actor(), &id, Some(cutoff)).await?);
            }
        }
        if excess == 0 {
            return Ok(());
        }
        let why = format!(
            "you have {max} uploads under way, which is the limit (the setting `open_uploads` \
             raises it)"
        );
        Err(Error::TooMany { why, retry_after: MIN_IDLE_TIME })
    }

    /// Removes the files in the folder for uploads that belong to none. A crash leaves those, as
    /// well as the temporary files of a backup or of an import of advisories.
    pub(crate) async fn remove_leftover_files(&self) -> Result<()> {
        self.clear_uploads("(server)".into(), Time::from_millis(0), false).await.map(drop)
    }

    /// Removes the uploads last written to before `cutoff`, and files that no upload owns.
    pub(super) async fn clear_uploads(
        &self,
        actor: Actor<'_>,
        cutoff: Time,
        dry_run: bool,
    ) -> Result<u64> {
        // List the files first. An upload is opened before its file is created, so a listed file
        // that belongs to no open upload is a leftover.
        let mut stale: HashSet<_> = self.store.uploads().await?.into_iter().collect();
        let open = self.open_uploads(None).await?;
        stale.extend(open.keys().cloned());
        stale.retain(|id| open.get(id).is_none_or(|touched_at| *touched_at <= cutoff));
        if dry_run {
            return Ok(stale.len() as u64);
        }
        let mut cleared = 0;
        for id in stale {
            let cutoff = open.contains_key(&id).then_some(cutoff);
            cleared += u64::from(self.drop_upload(actor, &id, cutoff).await?);
        }
        Ok(cleared)
    }

    /// Removes an upload, unless a request is writing to it or has done so since `cutoff`. With no
    /// `cutoff`, `id` names only a leftover file.
    async fn drop_upload(
        &self,
        actor: Actor<'_>,
        id: &UploadId,
        cutoff: Option<Time>,
    ) -> Result<bool> {
        let file = match self.store.lock_upload(id).await {
            Err(Error::UploadBusy) => return Ok(false),
            lock => lock?,
        };
        if let Some(cutoff) = cutoff
            && !self.unsaved_uploads.remove(id)
            && !self.db.write(actor, async |sql| sql.remove_stale_upload(id, cutoff).await).await?
        {
            return Ok(false);
        }
        file.delete().await?;
        Ok(self.store.delete_parts(id).await.map(|()| true)?)
    }
}
