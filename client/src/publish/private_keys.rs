//! Detecting private keys in the author's own files. Dependencies are not searched, because they
//! are already public, and nearly every set of installed packages has a test key somewhere.

use std::io::Read;
use std::path::Path;
use std::sync::LazyLock;

use mcpdepot_manifests::archive::{Entry, Kind};
use regex::bytes::Regex;

use super::error::{PublishError, Result};
use super::ignore_files::dependency_folder;

/// How many bytes are searched at the start of each file.
const MAX_SEARCHED_BYTES: u64 = 4 << 20;

/// Matches a key's header followed by key material, either in a key file or in a JSON string. It
/// does not match code that only mentions the header, because a quote follows the header there.
static KEY: LazyLock<Regex> = LazyLock::new(|| {
    let pem =
        r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----(?:[\r\n]|\\[rn])+[ \t]*[A-Za-z0-9+/]";
    Regex::new(&format!(r"{pem}|\APuTTY-User-Key-File-")).expect("the pattern is a constant")
});

pub(super) fn refuse(folder: &Path, entries: &[Entry]) -> Result<()> {
    let mut found = Vec::new();
    let mut content = Vec::new();
    for Entry { path, kind } in entries {
        if matches!(kind, Kind::File { .. }) && dependency_folder(path).is_none() {
            content.clear();
            fs_err::File::open(folder.join(path))?
                .take(MAX_SEARCHED_BYTES)
                .read_to_end(&mut content)?;
            // PKCS #12 is a binary format, so it is recognized by the file's extension.
            if KEY.is_match(&content) || path.ends_with(".p12") || path.ends_with(".pfx") {
                found.push(path.clone());
            }
        }
    }
    if found.is_empty() { Ok(()) } else { Err(PublishError::PrivateKeys(found)) }
}
