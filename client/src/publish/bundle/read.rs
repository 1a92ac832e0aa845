//! Unpacking a bundle. The zip is first converted to a tar, so that the same archive rules apply as
//! for every other archive.

use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use mcpdepot_manifests::text::Diagnostic;
use mcpdepot_manifests::{Limits, archive};
use tar::{EntryType, Header};
use zip::ZipArchive;

use crate::publish::error::Result;
use crate::sys::tree;

/// Unpacks `bundle` into the new folder `into`.
pub(crate) fn unzip(bundle: &Path, into: &Path, limits: &Limits) -> Result<archive::Inventory> {
    let unusable = |why: &dyn ToString| {
        Diagnostic::new(bundle, format!("this is not a usable bundle: {}", why.to_string()))
    };
    let mut zip = ZipArchive::new(fs_err::File::open(bundle)?).map_err(|why| unusable(&why))?;
    let size = zip.decompressed_size().unwrap_or(0).try_into().unwrap_or(u64::MAX);
    limits
        .entries()
        .check(zip.len() as u64)
        .and(limits.unpacked_size().check(size))
        .map_err(|why| unusable(&why))?;
    fs_err::create_dir(into)?;
    let mut tar =
        as_tar(&mut zip, tempfile::tempfile_in(into)?, limits).map_err(|why| unusable(&why))?;
    tar.rewind()?;
    Ok(archive::unpack([tar], &tree::open(into)?, limits).map_err(|why| unusable(&why))?)
}

fn as_tar(
    zip: &mut ZipArchive<fs_err::File>,
    to: std::fs::File,
    limits: &Limits,
) -> io::Result<std::fs::File> {
    let (mut tar, mut total) = (tar::Builder::new(GzEncoder::new(to, Compression::none())), 0_u64);
    for index in 0..zip.len() {
        let entry = zip.by_index(index)?;
        // A zip that was made on Windows can have backslashes in its paths, and has no execute
        // bits.
        let name = String::from_utf8_lossy(entry.name_raw()).replace('\\', "/");
        let (size, mode, is_link) =
            (entry.size(), entry.unix_mode().unwrap_or(0), entry.is_symlink());
        total = total.saturating_add(size);
        limits.unpacked_size().check(total).map_err(io::Error::other)?;
        let (mut header, mut content) = (Header::new_gnu(), BufReader::new(entry));
        let head = content.fill_buf()?;
        let is_executable = mode & 0o111 != 0 || archive::looks_executable(head);
        header.set_mode(if is_executable { 0o755 } else { 0o644 });
        header.set_size(0);
        if is_link {
            header.set_entry_type(EntryType::Symlink);
            tar.append_link(&mut header, name, io::read_to_string(content.take(4097))?)?;
        } else if name.ends_with('/') {
            header.set_entry_type(EntryType::Directory);
            tar.append_data(&mut header, name, io::empty())?;
        } else {
            header.set_size(size);
            let mut body = (&mut content).take(size);
            tar.append_data(&mut header, &name, &mut body)?;
            // Reading an entry to its end also makes the zip reader verify its checksum.
            if body.limit() > 0 || !content.fill_buf()?.is_empty() {
                return Err(io::Error::other(format!(
                    "{name:?} does not have the size that the zip declares for it"
                )));
            }
        }
    }
    tar.into_inner()?.finish()
}
