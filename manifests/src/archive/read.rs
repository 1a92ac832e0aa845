//! Reads a tar.gz entry by entry, enforcing the archive rules and the limits.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io::{self, BufReader, Read};

use flate2::read::MultiGzDecoder;
use tar::EntryType;

use super::rules::Rules;
use super::{ArchiveError, Inventory, Item, Kind, Violation};
use crate::{Exceeded, Hasher, Limit, Limits};

/// The number of bytes allowed for padding and ordinary headers between the contents of two
/// entries.
const FRAMING_BYTES: u64 = 8 * 512;

/// An entry that the archive rules have accepted.
pub(crate) struct Admitted<'a> {
    pub path: String,
    pub kind: Kind,
    /// For a hard link, the path of the earlier file that has its content.
    pub hard_link_to: Option<String>,
    pub content: &'a mut dyn Read,
}

/// Checks a layer against the archive rules without writing anything.
pub fn check(layer: impl Read, limits: &Limits) -> Result<(), ArchiveError> {
    check_and_visit(layer, limits, |_| Ok(()))
}

/// Like [`check`], but also calls `visit` for each entry.
pub(crate) fn check_and_visit(
    layer: impl Read,
    limits: &Limits,
    visit: impl FnMut(Admitted<'_>) -> Result<(), ArchiveError>,
) -> Result<(), ArchiveError> {
    let mut rules = Rules::new(limits);
    walk(layer, limits, &mut rules, visit)?;
    rules.finish()
}

/// Reads into memory each file whose path satisfies `wanted`, truncated to `max_bytes`. The result
/// is keyed by path.
pub fn extract(
    layer: impl Read,
    wanted: impl Fn(&str) -> bool,
    max_bytes: u64,
    limits: &Limits,
) -> Result<BTreeMap<String, Vec<u8>>, ArchiveError> {
    let mut files = BTreeMap::new();
    walk(layer, limits, &mut Rules::new(limits), |Admitted { path, kind, content, .. }| {
        if matches!(kind, Kind::File { .. }) && wanted(&path) {
            content
                .take(max_bytes)
                .read_to_end(files.entry(path).or_default())
                .map_err(ArchiveError::Malformed)?;
        }
        Ok(())
    })?;
    Ok(files)
}

/// Lists the files and links that unpacking a layer would create, without writing anything. Also
/// returns what is left of `limits`, so that several layers can share them.
pub fn list(layer: impl Read, limits: &Limits) -> Result<(Inventory, Limits), ArchiveError> {
    let (mut inventory, mut rules) = (Inventory::new(), Rules::new(limits));
    walk(layer, limits, &mut rules, |Admitted { path, kind, hard_link_to, content }| {
        let item = match (kind, hard_link_to) {
            (Kind::Folder, _) => return Ok(()),
            (Kind::Link { target }, _) => Item::Link { target },
            (Kind::File { .. }, Some(earlier)) => inventory[&earlier].clone(),
            (Kind::File { executable, .. }, None) => {
                let hashed = Hasher::copy(content, io::sink());
                let (digest, size) = hashed.map_err(ArchiveError::Malformed)?;
                Item::File { size, executable, digest }
            }
        };
        inventory.insert(path, item);
        Ok(())
    })?;
    let remaining = rules.remaining();
    rules.finish().map(|()| (inventory, remaining))
}

/// Calls `visit` for each entry of `layer`, after `rules` has accepted the entry.
pub(super) fn walk(
    layer: impl Read,
    limits: &Limits,
    rules: &mut Rules,
    mut visit: impl FnMut(Admitted<'_>) -> Result<(), ArchiveError>,
) -> Result<(), ArchiveError> {
    let budget = ReadBudget::default();
    let inflated = BufReader::with_capacity(64 * 1024, MultiGzDecoder::new(layer));
    let mut archive = tar::Archive::new(BudgetedReader { inner: inflated, budget: &budget });
    let mut entries = archive.entries().map_err(ArchiveError::Malformed)?;
    let mut name = "(the start)".to_owned();
    let mut extended_header_bytes = 0;
    loop {
        // The tar crate reads an extended header into memory, however large it claims to be, so
        // limit how much it can read.
        let allowance = limits.header_size().max().saturating_add(FRAMING_BYTES);
        budget.remaining.set(allowance);
        let explain = |error| budget.explain(error, limits.header_size(), &name);
        let Some(mut entry) = entries.next().transpose().map_err(explain)? else { break };
        if entry.header().entry_type() == EntryType::XGlobalHeader {
            io::copy(&mut entry, &mut io::sink()).map_err(explain)?;
        }

        name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        extended_header_bytes += (allowance - budget.remaining.get()).saturating_sub(FRAMING_BYTES);
        let admitted = limits.names_size().check(extended_header_bytes).map_err(Violation::from);
        let admitted = admitted.and_then(|()| admit(&mut entry, rules));
        let Some((path, kind, hard_link_to)) =
            admitted.map_err(|violation| violation.in_entry(&name))?
        else {
            continue;
        };

        let size = entry.size();
        budget.remaining.set(size);
        let mut content = entry.take(size);
        let visited = visit(Admitted { path, kind, hard_link_to, content: &mut content });
        match visited {
            Err(ArchiveError::Io { source, .. }) if budget.failed.get() => {
                return Err(ArchiveError::Malformed(source));
            }
            visited => visited?,
        }
        io::copy(&mut content, &mut io::sink()).map_err(ArchiveError::Malformed)?;
        if content.limit() > 0 {
            let message = format!("it ends in the middle of {name:?}");
            return Err(ArchiveError::Malformed(io::Error::other(message)));
        }
    }
    // Read the trailing padding too, because the gzip decoder verifies its checksum only at the end
    // of the stream.
    let mut padding = archive.into_inner().inner.take(limits.header_size().max());
    io::copy(&mut padding, &mut io::sink()).map_err(ArchiveError::Malformed)?;
    Ok(())
}

/// Checks an entry against the rules, and returns its path, its kind and the target if it is a hard
/// link. Returns `None` for an entry that creates nothing: a global header or the root folder.
fn admit(
    entry: &mut tar::Entry<'_, impl Read>,
    rules: &mut Rules,
) -> Result<Option<(String, Kind, Option<String>)>, Violation> {
    let entry_type = entry.header().entry_type();
    if entry_type == EntryType::XGlobalHeader {
        return rules.count(0).map(|()| None);
    }
    let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).map_err(|_| Violation::BadName);
    let name = text(&entry.path_bytes())?;
    let link = text(&entry.link_name_bytes().unwrap_or_default());

    let mut hard_link_to = None;
    let kind = match entry_type {
        _ if is_pax_sparse(entry) => return Err(Violation::Special("a sparse file in PAX form")),
        EntryType::Directory => Kind::Folder,
        // Archives from before POSIX mark a folder by its trailing slash alone.
        EntryType::Regular if name.ends_with('/') => Kind::Folder,
        EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
            Kind::file(entry.size(), entry.header().mode().unwrap_or_default())
        }
        EntryType::Symlink => Kind::Link { target: link? },
        EntryType::Link => {
            let (path, kind) = rules.earlier_file(&link?)?;
            hard_link_to = Some(path);
            kind
        }
        EntryType::Char | EntryType::Block => return Err(Violation::Special("a device")),
        EntryType::Fifo => return Err(Violation::Special("a pipe")),
        _ => return Err(Violation::Special("of an unknown type")),
    };
    let has_content = matches!(kind, Kind::File { .. }) && hard_link_to.is_none();
    if !has_content && entry.size() > 0 {
        return Err(Violation::Special("a folder or link with content of its own"));
    }
    let path = rules.admit(&name, &kind)?;
    Ok((!path.is_empty()).then_some((path, kind, hard_link_to)))
}

/// Whether the entry is a sparse file in PAX format. These are refused, because the tar crate would
/// return the file's map of holes as part of its content.
fn is_pax_sparse(entry: &mut tar::Entry<'_, impl Read>) -> bool {
    // Check the type first. Calling `pax_extensions` on an entry that is itself an extension header
    // would read all of it into memory.
    entry.header().entry_type().is_file()
        && entry.pax_extensions().ok().flatten().is_some_and(|records| {
            records.flatten().any(|record| record.key_bytes().starts_with(b"GNU.sparse."))
        })
}

/// How many more bytes may be read, and whether the underlying reader has failed.
#[derive(Default)]
struct ReadBudget {
    remaining: Cell<u64>,
    failed: Cell<bool>,
}

impl ReadBudget {
    /// Converts an error from reading headers. If the budget is used up, the headers after the
    /// entry `previous` exceeded `limit`. Otherwise the archive is malformed.
    fn explain(&self, error: io::Error, limit: Limit, previous: &str) -> ArchiveError {
        match self.remaining.get() {
            0 => Violation::TooLarge(Exceeded(limit)).in_entry(&format!("after {previous}")),
            _ => ArchiveError::Malformed(error),
        }
    }
}

struct BudgetedReader<'a, R> {
    inner: R,
    budget: &'a ReadBudget,
}

impl<R: Read> Read for BudgetedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let remaining = self.budget.remaining.get();
        if remaining == 0 {
            return Err(io::Error::other("more was read than the entry allows"));
        }
        let read = (&mut self.inner).take(remaining).read(buffer);
        let read = read.inspect_err(|_| self.budget.failed.set(true))?;
        self.budget.remaining.set(remaining - read as u64);
        Ok(read)
    }
}
