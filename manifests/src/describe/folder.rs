//! The folder that is being described.

use std::io::Read;
use std::path::Path;

use super::stays_inside;
use crate::text::{Diagnostic, TextFile};
use crate::{Limit, Limits, archive, sys};

pub(super) struct Folder<'a> {
    pub path: &'a Path,
    pub limit: Limit,
    /// The program or file that was chosen as the server with `--bin`, if any.
    pub bin: Option<&'a str>,
    /// The target operating system, by Node's name for it: `linux`, `darwin` or `win32`.
    pub os: &'a str,
}

impl<'a> Folder<'a> {
    /// `os` is the OCI name of the target operating system, or empty for this machine's.
    pub(super) fn new(path: &'a Path, os: &'a str, limits: &Limits) -> Self {
        let os = match if os.is_empty() { std::env::consts::OS } else { os } {
            "macos" => "darwin",
            "windows" => "win32",
            other => other,
        };
        Self { path, limit: limits.document_size(), bin: None, os }
    }

    pub(super) fn containing(file: &'a Path, os: &'a str, limits: &Limits) -> Self {
        Self::new(
            file.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new(".")),
            os,
            limits,
        )
    }

    pub(super) fn read(&self, name: &str) -> Result<Option<TextFile>, Diagnostic> {
        TextFile::read(&self.path.join(name), self.limit)
    }

    /// Whether `path` is a file within the folder.
    pub(super) fn has_file(&self, path: &str) -> bool {
        stays_inside(path) && self.path.join(path).is_file()
    }

    /// The sorted names of the entries in the subfolder `path`.
    pub(super) fn names(&self, path: &str) -> Vec<String> {
        let entries = self.path.join(path).read_dir().into_iter().flatten().flatten();
        let mut names: Vec<String> =
            entries.filter_map(|e| e.file_name().into_string().ok()).collect();
        names.sort();
        names
    }

    /// The first 256 bytes of a file. Read errors are ignored here, because packing reports them
    /// later.
    pub(super) fn head(&self, path: &str) -> String {
        String::from_utf8_lossy(&self.head_bytes(path)).into_owned()
    }

    fn head_bytes(&self, path: &str) -> Vec<u8> {
        let mut bytes = Vec::new();
        let file = std::fs::File::open(self.path.join(path));
        drop(file.and_then(|file| file.take(256).read_to_end(&mut bytes)));
        bytes
    }

    /// Whether `path` is a compiled program. A Windows program is known by its extension, because
    /// it may have no execute bit even on Unix.
    pub(super) fn is_compiled(&self, path: &str) -> bool {
        let Some(file) = self.path.join(path).metadata().ok().filter(|file| file.is_file()) else {
            return false;
        };
        let head = self.head_bytes(path);
        let is_program = (self.os == "win32" && path.to_ascii_lowercase().ends_with(".exe"))
            || sys::is_executable(&file).unwrap_or_else(|| archive::looks_executable(&head));
        is_program && head.contains(&0)
    }
}
