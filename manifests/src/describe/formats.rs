//! Detects from a file's content which other tool's format it is in, and calls the reader for that
//! format.

use std::path::Path;

use serde_json::Value;

use super::{Description, Folder, librefang, mcpb, server_json, skald};
use crate::text::{Diagnostic, TextFile};

type Reader = fn(&Folder<'_>, &TextFile, &Value, &mut Description) -> Result<(), Diagnostic>;
/// A format's name, a function that detects the format, and its reader.
type Format = (&'static str, fn(&Value) -> bool, Reader);

const MCPB: &str = "an MCPB manifest";
const FORMATS: [Format; 4] = [
    (MCPB, mcpb::detect, mcpb::read),
    ("a server.json", server_json::detect, server_json::read),
    ("a Skald connector.json", skald::detect, skald::read),
    ("a librefang entry", librefang::detect, librefang::read),
];

impl Description {
    /// Whether it was read from an MCPB or DXT manifest.
    pub fn is_mcpb(&self) -> bool {
        self.format == Some(MCPB)
    }

    /// Reads `file` if it is in one of the known formats, and returns whether it was.
    pub(super) fn read_foreign(
        &mut self,
        folder: &Folder<'_>,
        file: &TextFile,
    ) -> Result<bool, Diagnostic> {
        let is_toml = file.path.extension().is_some_and(|end| end.eq_ignore_ascii_case("toml"));
        let document: Value = if is_toml { file.toml()? } else { file.json()? };
        let Some((name, _, read)) = FORMATS.iter().find(|(_, detect, _)| detect(&document)) else {
            return Ok(false);
        };
        self.format = Some(name);
        read(folder, file, &document, self)?;
        self.recognize_runner().map_err(|why| file.diagnostic_near("command", why))?;
        Ok(true)
    }

    /// Reads the file `name` if it exists and no earlier source gave a way to start the connector.
    ///
    /// An error is recorded in `skipped` instead of being returned, because another source may
    /// still work. For example, a folder may contain a bundle's manifest that refers to files that
    /// have not been built yet.
    pub(super) fn try_read_foreign(&mut self, folder: &Folder<'_>, name: &str) {
        let Some(file) = folder.read(name).transpose().filter(|_| self.lacks_start()) else {
            return;
        };
        let mut tried = Self { connector: self.connector.clone(), ..Self::default() };
        let read = file.and_then(|file| {
            let is_read = tried.read_foreign(folder, &file)?;
            tried.missing_file(folder, &file).map_or(Ok(is_read), Err)
        });
        match read {
            Ok(true) => {
                tried.required_files.append(&mut self.required_files);
                *self = Self { files_patterns: std::mem::take(&mut self.files_patterns), ..tried };
            }
            Ok(false) => {}
            Err(diagnostic) => self.skipped.push(diagnostic),
        }
    }

    /// Returns a diagnostic if the start command refers to a file that is not in `folder`.
    fn missing_file(&self, folder: &Folder<'_>, file: &TextFile) -> Option<Diagnostic> {
        let mut named = self
            .connector
            .run
            .iter()
            .flat_map(|run| run.templates())
            .filter_map(|word| word.path_in_root());
        let missing = named.find(|path| !folder.path.join(path).exists())?;
        Some(
            file.diagnostic_near(missing, format!("{missing:?} is not in this folder"))
                .suggest("build the project first"),
        )
    }

    /// Fails if the start command refers to a file that does not exist. `file` is the description
    /// file, and paths are resolved from its folder.
    pub fn require_files(self, file: &Path) -> Result<Self, Diagnostic> {
        let folder = Folder::containing(file, "", &crate::Limits::default());
        self.missing_file(&folder, &TextFile::required(file)?).map_or(Ok(self), Err)
    }
}

pub(super) fn unknown_format(file: &Path) -> Diagnostic {
    let known = FORMATS.map(|(name, ..)| name).join(", ");
    Diagnostic::new(file, "this file is not in a format that mcpdepot can read")
        .suggest(format!("use one of these formats: connector.toml, {known}"))
}
