//! An OCI image layout as the source or the target of a mirror.
//!
//! One layout holds many repositories. Each tag is an entry in `index.json` with the name
//! `REPOSITORY:TAG`. A referrer's entry has no name, so an annotation says which repository it is
//! in. Each repository's status is an annotation on the index itself, where other tools do not take
//! it for an image.

mod files;
mod repository;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use mcpdepot_manifests::graph::TooLarge;
use mcpdepot_manifests::oci::{Descriptor, Manifest};
use mcpdepot_manifests::status::Status;
use mcpdepot_manifests::text::Diagnostic;
use mcpdepot_manifests::verify::Verifier;
use mcpdepot_manifests::{Algorithm, Digest, Limits, Reference, Repository, Tag};

use self::files::{Files, INDEX, MARKER, blob_name};
pub(super) use self::repository::LayoutRepository;
use super::MirrorError;
use super::error::Result;
use crate::sys::{FOLDER_LOCK, atomic, folder_lock};

const NAME: &str = "org.opencontainers.image.ref.name";
/// The annotation in which containerd and Docker store the full reference.
const FULL_NAME: &str = "io.containerd.image.name";
const REPOSITORY: &str = "vnd.mcpdepot.repository";
const YANKED: &str = "vnd.mcpdepot.yanked";
/// The start of the annotation that holds a status. The repository's name follows.
const STATUS: &str = "vnd.mcpdepot.status/";

/// The entries of the index, keyed by repository. The key is `None` for entries that name no
/// repository, as in layouts that other tools wrote.
type Entries = BTreeMap<Option<Repository>, Vec<Descriptor>>;

pub(super) struct Layout {
    files: Files,
    limits: Limits,
    entries: Mutex<Entries>,
    statuses: Mutex<BTreeMap<Repository, Status>>,
    /// The [fingerprint](Self::fingerprint) of the index as it was last saved.
    saved: Mutex<String>,
    lock: Mutex<Option<std::fs::File>>,
}

/// Returns the repository and the tag that an entry's annotations name.
fn name_of(entry: &Descriptor) -> (Option<Repository>, Option<Tag>) {
    let annotation = |key| entry.annotations.get(key).map(String::as_str);
    if let Some((repository, tag)) = annotation(NAME).and_then(|name| name.rsplit_once(':'))
        && let (Ok(repository), Ok(tag)) = (repository.parse::<Repository>(), tag.parse())
        && (annotation(REPOSITORY).is_some() || !repository.namespace().as_str().contains('.'))
    {
        return (Some(repository), Some(tag));
    }
    let with_registry =
        annotation(FULL_NAME).or(annotation(NAME)).and_then(|name| name.parse::<Reference>().ok());
    match with_registry.filter(|reference| reference.registry.is_some()) {
        Some(Reference { repository, tag, .. }) => (Some(repository), tag),
        None => (
            annotation(REPOSITORY).and_then(|name| name.parse().ok()),
            annotation(NAME).and_then(|name| name.parse().ok()),
        ),
    }
}

/// Whether `path`, which has no index, is a file or a folder that is not ours to write to.
fn holds_something_else(path: &Path) -> io::Result<bool> {
    if !path.is_dir() || path.join(MARKER).exists() {
        return Ok(path.is_file());
    }
    Ok(fs_err::read_dir(path)?.flatten().any(|entry| entry.file_name() != FOLDER_LOCK))
}

impl Layout {
    /// Opens the layout at `path`. With `writing`, this creates the layout if necessary, and locks
    /// it so that no other mirror can write to it.
    pub(super) fn open(path: &Path, writing: bool, limits: Limits) -> Result<Self> {
        let (mut files, mut lock, mut entries) = (Files::open(path)?, None, Entries::new());
        let mut statuses = BTreeMap::new();
        if files.read(INDEX, 0)?.is_none() && holds_something_else(path)? {
            return Err(MirrorError::NotLayout(path.to_owned()));
        }
        if writing {
            fs_err::create_dir_all(&files.folder)?;
            let file = lock.insert(folder_lock(&files.folder)?);
            file.try_lock().map_err(|_| MirrorError::Busy(path.to_owned()))?;
            // Another mirror may have replaced the tar before we had the lock.
            files = Files::open(path)?;
        }
        if let Some(index) = files.read(INDEX, 0)? {
            let malformed =
                |error: &dyn ToString| Diagnostic::new(&path.join(INDEX), error.to_string());
            let text = io::read_to_string(index.take(limits.names_size().max()))
                .map_err(|e| malformed(&e))?;
            let index =
                Manifest::parse(text, None, Algorithm::Sha256).map_err(|e| malformed(&e))?;
            index
                .children()
                .iter()
                .for_each(|entry| entries.entry(name_of(entry).0).or_default().push(entry.clone()));
            for (key, json) in index.annotations() {
                if let Some(name) = key.strip_prefix(STATUS) {
                    let status = Status::from_json(json).map_err(|e| malformed(&e))?;
                    statuses.insert(name.parse().map_err(|e| malformed(&e))?, status);
                }
            }
        }
        if writing {
            atomic::write_shared(&files.folder.join(MARKER), br#"{"imageLayoutVersion":"1.0.0"}"#)?;
        }
        let (entries, statuses, lock) =
            (Mutex::new(entries), Mutex::new(statuses), Mutex::new(lock));
        let mut layout = Self { files, limits, entries, statuses, saved: Mutex::default(), lock };
        layout.saved = Mutex::new(layout.fingerprint());
        Ok(layout)
    }

    fn statuses(&self) -> MutexGuard<'_, BTreeMap<Repository, Status>> {
        self.statuses.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn entries(&self) -> MutexGuard<'_, Entries> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Lists the layout's repositories. The list includes `None` if some entries name no
    /// repository.
    pub(super) fn repositories(&self) -> Vec<Option<Repository>> {
        let with_status = self.statuses().keys().cloned().map(Some).collect::<BTreeSet<_>>();
        self.entries()
            .keys()
            .cloned()
            .chain(with_status)
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect()
    }

    /// Assigns the entries that name no repository to `repository`.
    pub(super) fn assign_unnamed_entries(&self, repository: &Repository) {
        let mut entries = self.entries();
        let unnamed = entries.remove(&None).unwrap_or_default();
        entries.entry(Some(repository.clone())).or_default().extend(unnamed);
    }

    fn index(&self) -> Manifest {
        let mut all: Vec<Descriptor> = self.entries().values().flatten().cloned().collect();
        all.sort_by_cached_key(|entry| (name_of(entry), entry.digest.clone()));
        let annotation =
            |(name, status): (&Repository, &Status)| (format!("{STATUS}{name}"), status.to_json());
        Manifest::annotated_index(all, self.statuses().iter().map(annotation).collect())
    }

    /// Returns a hash that changes whenever an entry or a status does.
    pub(super) fn fingerprint(&self) -> String {
        self.index().digest().to_string()
    }

    fn manifest(&self, digest: &Digest) -> Result<Manifest> {
        let mut file = self
            .files
            .read(&blob_name(digest), 0)?
            .ok_or_else(|| MirrorError::MissingBlob(digest.clone()))?;
        let (limit, mut bytes) = (self.limits.document_size(), Vec::new());
        limit
            .check(file.limit())
            .map_err(|exceeded| TooLarge { digest: digest.clone(), exceeded })?;
        file.read_to_end(&mut bytes)?;
        Verifier::for_digest(digest).check(&bytes)?;
        Ok(Manifest::parse(bytes, None, digest.algorithm())?)
    }

    /// Writes the index, which makes the new tags visible. With `sweep`, this also deletes the
    /// blobs that cannot be reached from the index. A tar is always rewritten without them.
    pub(super) fn save(&self, sweep: bool) -> Result<()> {
        let mut saved = self.saved.lock().unwrap_or_else(PoisonError::into_inner);
        let (index, folder) = (self.index(), &self.files.folder);
        let is_new = self.files.read(INDEX, 0)?.is_none();
        let unfinished = self.files.is_tar() && folder.join(INDEX).exists();
        if *saved != index.digest().as_str() || is_new || unfinished {
            atomic::write_shared(&folder.join(INDEX), index.as_str().as_bytes())?;
            if sweep || self.files.is_tar() {
                self.files.keep_only(&self.reachable(&index)?)?;
            }
            *saved = index.digest().to_string();
        }
        if self.files.is_tar() {
            if cfg!(windows) {
                // The lock is an open file in the folder, and FAT file systems cannot delete that.
                self.lock.lock().unwrap_or_else(PoisonError::into_inner).take();
            }
            fs_err::remove_dir_all(folder)?;
        }
        Ok(())
    }

    fn reachable(&self, index: &Manifest) -> Result<BTreeSet<String>> {
        let (mut names, mut pending) =
            (BTreeSet::from([INDEX.into(), MARKER.into()]), index.children().to_vec());
        while let Some(Descriptor { digest, .. }) = pending.pop() {
            if names.insert(blob_name(&digest)) {
                let manifest = self.manifest(&digest)?;
                names.extend(manifest.blobs().map(|blob| blob_name(&blob.digest)));
                pending.extend_from_slice(manifest.children());
            }
        }
        Ok(names)
    }
}
