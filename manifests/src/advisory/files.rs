//! Reads OSV records from a JSON file, a zip, or a folder of either, one record at a time.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use super::{Advisory, osv};
use crate::Limits;
use crate::text::Diagnostic;

/// A batch holds about 2,000 ordinary records, and fewer if they list many versions.
const BATCH_WEIGHT: usize = 220_000;

/// What [`read_all`] found.
#[derive(Debug, Default)]
pub struct ReadReport {
    /// The number of records that were read.
    pub records: u64,
    /// The number of files that are not OSV records.
    pub invalid: u64,
    /// What is wrong with the first of those files.
    pub first_invalid: Option<Diagnostic>,
}

impl ReadReport {
    /// Fails if any file is not an OSV record.
    pub fn require_valid(self) -> Result<u64, Diagnostic> {
        let advice = format!(
            "repair or remove the files that are not OSV records ({} in all)",
            self.invalid
        );
        self.first_invalid.map_or(Ok(self.records), |first| Err(first.suggest(advice)))
    }
}

/// Calls `visit` for each record under `path`, and stops if that fails. A file that is not a record
/// does not stop the others from being read.
pub fn read_all<E: From<Diagnostic>>(
    path: &Path,
    limits: &Limits,
    visit: impl FnMut(Advisory) -> Result<(), E>,
) -> Result<ReadReport, E> {
    let mut reader = Reader { limits, visit, report: ReadReport::default(), bytes: Vec::new() };
    let is_wanted = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.')
    };
    for entry in walkdir::WalkDir::new(path).follow_links(true).into_iter().filter_entry(is_wanted)
    {
        let entry = entry.map_err(|error| match error.io_error() {
            Some(cause) => Diagnostic::new(error.path().unwrap_or(path), cause),
            None => Diagnostic::new(path, error),
        })?;
        let file = entry.path();
        let open = || File::open(file).map_err(|error| Diagnostic::new(file, error));
        if entry.file_type().is_dir() {
            continue;
        } else if has_extension(file, "json") {
            reader.record(file, open()?)?;
        } else if has_extension(file, "zip") || entry.depth() == 0 {
            reader.zip(file, open()?)?;
        }
    }
    Ok(reader.report)
}

/// Like [`read_all`], but passes on lists of records that are small enough to store at once.
pub fn read_in_batches<E: From<Diagnostic>>(
    path: &Path,
    limits: &Limits,
    mut visit: impl FnMut(Vec<Advisory>) -> Result<(), E>,
) -> Result<ReadReport, E> {
    let (mut batch, mut weight) = (Vec::new(), 0);
    let report = read_all(path, limits, |advisory| {
        let entries = advisory.affected.iter();
        weight += 100 + entries.map(|entry| 10 + entry.versions.len()).sum::<usize>();
        batch.push(advisory);
        if weight < BATCH_WEIGHT {
            return Ok(());
        }
        weight = 0;
        visit(std::mem::take(&mut batch))
    })?;
    if !batch.is_empty() {
        visit(batch)?;
    }
    Ok(report)
}

fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
}

struct Reader<'a, F> {
    limits: &'a Limits,
    visit: F,
    report: ReadReport,
    bytes: Vec<u8>,
}

impl<E: From<Diagnostic>, F: FnMut(Advisory) -> Result<(), E>> Reader<'_, F> {
    fn zip(&mut self, path: &Path, file: File) -> Result<(), E> {
        let failed = |error| {
            Diagnostic::new(path, error)
                .suggest("give a zip of OSV records, a folder or a .json file")
        };
        let mut archive = zip::ZipArchive::new(BufReader::new(file)).map_err(failed)?;
        for index in 0..archive.len() {
            let entry = archive.by_index(index).map_err(failed)?;
            let name = String::from_utf8_lossy(entry.name_raw()).into_owned();
            // macOS adds a hidden file to a zip for each real one.
            let is_hidden = name.rsplit('/').next().is_some_and(|name| name.starts_with('.'));
            if has_extension(name.as_ref(), "json") && !is_hidden {
                self.record(&path.join(name.trim_start_matches('/')), entry)?;
            }
        }
        Ok(())
    }

    fn record(&mut self, path: &Path, content: impl Read) -> Result<(), E> {
        let limit = self.limits.document_size();
        self.bytes.clear();
        let read = content.take(limit.max().saturating_add(1)).read_to_end(&mut self.bytes);
        let size = read.map_err(|error| Diagnostic::new(path, error))?;
        let parsed = match limit.check(size as u64) {
            Ok(()) => osv::parse(&encoding_rs::UTF_8.decode(&self.bytes).0),
            Err(exceeded) => Err(format!("it is {exceeded}")),
        };
        match parsed {
            Ok(advisory) => {
                self.report.records += 1;
                (self.visit)(advisory)
            }
            Err(why) => {
                let diagnostic =
                    Diagnostic::new(path, format!("cannot read this OSV record: {why}"));
                self.report.invalid += 1;
                self.report.first_invalid.get_or_insert(diagnostic);
                Ok(())
            }
        }
    }
}
