//! Packs files into a reproducible layer. Its bytes depend only on the entries' paths, contents and
//! executable bits, and not on owners or timestamps.

use std::io::{self, Read, Write};
use std::num::NonZeroUsize;

use cap_std::fs::Dir;
use tar::{EntryType, Header};

use super::error::failed;
use super::gzip::GzipWriter;
use super::rules::Rules;
use super::{ArchiveError, Kind};
use crate::digest::HashingWriter;
use crate::{Digest, Limits};

/// A file, folder or symbolic link to pack.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Its path within the folder, with `/` between the parts.
    pub path: String,
    /// The type of the entry.
    pub kind: Kind,
}

/// Writes the `entries` of the folder `from` to `out` as a tar.gz, compressing on `threads`
/// threads, and returns its digest and size. Nothing is written if an entry breaks a rule.
pub fn pack(
    from: &Dir,
    entries: &[Entry],
    out: impl Write,
    threads: NonZeroUsize,
    limits: &Limits,
) -> Result<(Digest, u64), ArchiveError> {
    let mut entries: Vec<&Entry> = entries.iter().collect();
    entries.sort_by(|a, b| a.path.split('/').cmp(b.path.split('/')));
    let mut rules = Rules::new(limits);
    for Entry { path, kind } in &entries {
        rules.admit(path, kind).map_err(|violation| violation.in_entry(path))?;
    }
    rules.finish()?;

    let gzip = GzipWriter::new(HashingWriter::new(out), threads).map_err(failed("pack", "."))?;
    let mut tar = tar::Builder::new(gzip);
    for entry in entries {
        append(&mut tar, from, entry).map_err(failed("pack", &entry.path))?;
    }
    let out = tar.into_inner().and_then(GzipWriter::finish).map_err(failed("pack", "."))?;
    Ok(out.finish())
}

fn append(tar: &mut tar::Builder<impl Write>, from: &Dir, entry: &Entry) -> io::Result<()> {
    let Entry { path, kind } = entry;
    let (entry_type, mode, size, name, link) = match kind {
        Kind::Folder => (EntryType::Directory, 0o755, 0, format!("{path}/"), ""),
        Kind::Link { target } => (EntryType::Symlink, 0o777, 0, path.clone(), target.as_str()),
        Kind::File { size, executable } => {
            (EntryType::Regular, if *executable { 0o755 } else { 0o644 }, *size, path.clone(), "")
        }
    };
    // Write names here instead of through the tar crate, which would normalize a link's target.
    for (long, text) in [(EntryType::GNULongName, &*name), (EntryType::GNULongLink, link)] {
        if text.len() > 100 {
            let header = header(long, 0o644, text.len() as u64 + 1, "././@LongLink", "");
            tar.append(&header, text.as_bytes().chain(&[0][..]))?;
        }
    }
    let header = header(entry_type, mode, size, &name, link);
    if entry_type != EntryType::Regular {
        return tar.append(&header, io::empty());
    }
    let mut content = from.open(path)?.take(size);
    tar.append(&header, &mut content)?;
    if content.limit() > 0 || content.into_inner().read(&mut [0])? > 0 {
        return Err(io::Error::other("it changed while it was being packed"));
    }
    Ok(())
}

fn header(entry_type: EntryType, mode: u32, size: u64, name: &str, link: &str) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(entry_type);
    header.set_mode(mode);
    header.set_size(size);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    let fields = header.as_old_mut();
    for (field, text) in [(&mut fields.name, name), (&mut fields.linkname, link)] {
        let length = text.len().min(field.len());
        field[..length].copy_from_slice(&text.as_bytes()[..length]);
    }
    header.set_cksum();
    header
}
