//! Unpacks layers into an empty folder. Creating a small file takes longer than decompressing it,
//! so small files are written by worker threads.

use std::fs::File;
use std::io::{self, Read};
use std::sync::mpsc::{self, Receiver, SyncSender, TrySendError};
use std::sync::{Mutex, PoisonError};
use std::{panic, thread};

use cap_std::fs::Dir;

use super::error::failed;
use super::names::Names;
use super::read::{Admitted, walk};
use super::rules::Rules;
use super::{ArchiveError, Inventory, Item, Kind, System, create_links};
use crate::{Digest, Hasher, Limits, sys};

const MAX_WORKERS: usize = 3;
const MAX_SMALL_FILE_SIZE: u64 = 128 << 10;
const BATCH_SIZE: usize = 32;

/// A small file that waits to be written.
struct SmallFile {
    path: String,
    executable: bool,
    content: Vec<u8>,
}

struct Unpacker<'a> {
    into: &'a Dir,
    inventory: Inventory,
    batch: Vec<SmallFile>,
    to_workers: SyncSender<Vec<SmallFile>>,
    /// Each hard link's path and target. A hard link is unpacked as a copy of its target.
    hard_links: Vec<(String, String)>,
}

/// Unpacks `layers`, as one tree, into the empty folder `into`. Files are made read-only, except
/// on Windows. The inventory lists links as links, even where they are stored as copies.
///
/// After an error the folder may hold part of the tree, and the caller should delete it.
pub fn unpack(
    layers: impl IntoIterator<Item = impl Read>,
    into: &Dir,
    limits: &Limits,
) -> Result<Inventory, ArchiveError> {
    let count =
        thread::available_parallelism().map_or(1, |cores| cores.get().clamp(1, MAX_WORKERS));
    let (to_workers, batches) = mpsc::sync_channel(2 * count);
    let batches = Mutex::new(batches);
    let (mut inventory, hard_links) = thread::scope(|scope| {
        let workers: Vec<_> =
            (0..count).map(|_| scope.spawn(|| run_worker(into, &batches))).collect();
        let (inventory, batch, hard_links) = Default::default();
        let read = Unpacker { into, inventory, batch, to_workers, hard_links }.read(layers, limits);
        for worker in workers {
            worker.join().unwrap_or_else(|panic| panic::resume_unwind(panic))?;
        }
        read
    })?;

    for (path, earlier) in hard_links {
        let item = inventory[&earlier].clone();
        let executable = matches!(item, Item::File { executable: true, .. });
        let copy = || io::copy(&mut into.open(&earlier)?, &mut create(into, &path, executable)?);
        copy().map_err(failed("write", &path))?;
        inventory.insert(path, item);
    }
    // Create symbolic links last, so that no file is written through one, even on a file system
    // that ignores the case of names.
    create_links(into, &inventory, limits)?;
    Ok(inventory)
}

impl Unpacker<'_> {
    fn read(
        mut self,
        layers: impl IntoIterator<Item = impl Read>,
        limits: &Limits,
    ) -> Result<(Inventory, Vec<(String, String)>), ArchiveError> {
        let (mut rules, system) = (Rules::new(limits), System::current());
        let mut names = Names::new(system);
        for layer in layers {
            walk(layer, limits, &mut rules, |entry| {
                let path = entry.path.clone();
                names.admit(&path).map_err(|reason| reason.in_entry(&path, system))?;
                self.add(entry).map_err(failed("write", &path))?;
                if self.batch.len() < BATCH_SIZE {
                    return Ok(());
                }
                match self.to_workers.try_send(std::mem::take(&mut self.batch)) {
                    Ok(()) => Ok(()),
                    Err(TrySendError::Full(unsent) | TrySendError::Disconnected(unsent)) => {
                        write(self.into, unsent)
                    }
                }
            })?;
        }
        rules.finish()?;
        write(self.into, self.batch)?;
        Ok((self.inventory, self.hard_links))
    }

    fn add(
        &mut self,
        Admitted { path, kind, hard_link_to, content }: Admitted<'_>,
    ) -> io::Result<()> {
        let parents = path.rmatch_indices('/').map(|(at, _)| &path[..at]);
        let missing: Vec<&str> =
            parents.take_while(|parent| !self.inventory.contains_key(*parent)).collect();
        for folder in missing.into_iter().rev() {
            self.into.create_dir(folder)?;
            self.inventory.insert(folder.to_owned(), Item::Folder);
        }
        if let Some(earlier) = hard_link_to {
            self.hard_links.push((path, earlier));
            return Ok(());
        }

        let item = match kind {
            Kind::Folder if self.inventory.contains_key(&path) => return Ok(()),
            Kind::Folder => self.into.create_dir(&path).map(|()| Item::Folder)?,
            Kind::Link { target } => Item::Link { target },
            Kind::File { size: size @ ..=MAX_SMALL_FILE_SIZE, executable } => {
                let mut bytes = Vec::with_capacity(size as usize);
                content.read_to_end(&mut bytes)?;
                let digest = Digest::of(&bytes);
                self.batch.push(SmallFile { path: path.clone(), executable, content: bytes });
                Item::File { size, executable, digest }
            }
            Kind::File { executable, .. } => {
                let file = io::BufWriter::with_capacity(
                    MAX_SMALL_FILE_SIZE as usize,
                    create(self.into, &path, executable)?,
                );
                let (digest, size) = Hasher::copy(content, file)?;
                Item::File { size, executable, digest }
            }
        };
        self.inventory.insert(path, item);
        Ok(())
    }
}

/// Writes batches until the channel closes or a write fails. If no worker is free to take a batch,
/// the reading thread writes it itself.
fn run_worker(into: &Dir, batches: &Mutex<Receiver<Vec<SmallFile>>>) -> Result<(), ArchiveError> {
    let next = || batches.lock().unwrap_or_else(PoisonError::into_inner).recv().ok();
    std::iter::from_fn(next).try_for_each(|batch| write(into, batch))
}

fn write(into: &Dir, batch: Vec<SmallFile>) -> Result<(), ArchiveError> {
    batch.into_iter().try_for_each(|SmallFile { path, executable, content }| {
        let written = create(into, &path, executable)
            .and_then(|mut file| io::Write::write_all(&mut file, &content));
        written.map_err(failed("write", &path))
    })
}

fn create(into: &Dir, path: &str, executable: bool) -> io::Result<File> {
    sys::create_in(into, path, if executable { 0o555 } else { 0o444 })
}
