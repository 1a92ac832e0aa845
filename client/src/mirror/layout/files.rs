//! The files of an OCI image layout, either in a folder or in a tar, which is read without
//! unpacking it.
//!
//! Files that are added to a tar are first written to a folder next to it, so that a killed run
//! loses nothing. At the end of the run, a new tar replaces the old one.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use mcpdepot_manifests::Digest;

use crate::sys::{rename, tree, unless_missing};

pub(super) const INDEX: &str = "index.json";
pub(super) const MARKER: &str = "oci-layout";

pub(super) fn blob_name(digest: &Digest) -> String {
    format!("blobs/{}/{}", digest.algorithm().as_str(), digest.hex())
}

pub(super) struct Files {
    /// Where files are written.
    pub folder: PathBuf,
    /// If the layout is a tar: its path, and the byte range of each file in it.
    tar: Option<(PathBuf, BTreeMap<String, Range<u64>>)>,
}

impl Files {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        if path.is_dir()
            || !(path.is_file() || path.extension().is_some_and(|extension| extension == "tar"))
        {
            return Ok(Self { folder: path.to_owned(), tar: None });
        }
        let mut ranges = BTreeMap::new();
        if let Some(file) = unless_missing(fs_err::File::open(path))? {
            // Replace the `tar` crate's error message, which quotes the bytes that it could not
            // read.
            let not_tar = |_| {
                io::Error::other(format!("{} is not a complete, uncompressed tar", path.display()))
            };
            for entry in tar::Archive::new(file).entries_with_seek()? {
                let entry = entry.map_err(not_tar)?;
                let (name, start) =
                    (entry.path()?.to_string_lossy().into_owned(), entry.raw_file_position());
                ranges
                    .insert(name.trim_start_matches("./").to_owned(), start..start + entry.size());
            }
        }
        Ok(Self {
            folder: path.with_added_extension("partial"),
            tar: Some((path.to_owned(), ranges)),
        })
    }

    pub(super) fn is_tar(&self) -> bool {
        self.tar.is_some()
    }

    /// Opens the file `name` at `offset`, or returns `None` if it does not exist. The reader's
    /// limit is the number of bytes that remain.
    pub(super) fn read(
        &self,
        name: &str,
        offset: u64,
    ) -> io::Result<Option<io::Take<std::fs::File>>> {
        let loose = unless_missing(fs_err::File::open(self.folder.join(name)))?;
        let (range, file) = match (loose, &self.tar) {
            (Some(file), _) => (file.metadata().map(|found| 0..found.len())?, file),
            (None, Some((tar, ranges))) if ranges.contains_key(name) => {
                (ranges[name].clone(), fs_err::File::open(tar)?)
            }
            _ => return Ok(None),
        };
        let (mut file, _) = file.into_parts();
        file.seek(SeekFrom::Start(range.start + offset))?;
        Ok(Some(file.take((range.end - range.start).saturating_sub(offset))))
    }

    /// Keeps only the files in `names`. In a folder, this deletes the other blobs. For a tar, it
    /// writes a new tar with just those files.
    pub(super) fn keep_only(&self, names: &BTreeSet<String>) -> io::Result<()> {
        let Some((path, _)) = &self.tar else {
            let blobs = tree::entries(&self.folder)?.into_iter().map(|entry| entry.path);
            let mut stale = blobs.filter(|name| {
                name.starts_with("blobs/")
                    && name.matches('/').count() == 2
                    && !names.contains(name)
            });
            return stale.try_for_each(|name| fs_err::remove_file(self.folder.join(name)));
        };
        let new = self.folder.join("new.tar");
        let mut tar = tar::Builder::new(io::BufWriter::new(fs_err::File::create(&new)?));
        for name in names {
            let Some(content) = self.read(name, 0)? else { continue };
            let mut header = tar::Header::new_gnu();
            header.set_mode(0o644);
            header.set_mtime(0);
            header.set_size(content.limit());
            tar.append_data(&mut header, name, content)?;
        }
        tar.into_inner()?.into_inner()?.sync_all()?;
        rename(new, path)
    }
}
