//! The path by which an editor starts mcpdepot.
//!
//! The path must outlive the command that wrote it, and must survive an upgrade. That is not so for
//! a program that `npx` or `uvx` has downloaded, or for one inside `node_modules`, whose path can
//! include the version of the package or of Node. Editors get a copy of such a program, which is
//! kept in mcpdepot's own folder.

use std::env::consts::EXE_SUFFIX;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use semver::Version;

use crate::config::Home;
use crate::runtime::search;
use crate::sys::{self, atomic, canonicalize, with_slashes};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Whether `program` is in the cache of `npx`, `pnpm dlx`, `bunx`, `uvx` or `pipx run`.
fn is_temporary(program: &Path) -> bool {
    static CACHE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)/(_npx|dlx|bunx-[^/]*|(archive|builds|environments)-v\d+|(\.cache|Caches)/pipx|pipx/\.?cache)/")
            .expect("the pattern is a constant")
    });
    CACHE.is_match(&with_slashes(program))
}

fn needs_copy(program: &Path) -> bool {
    program.iter().any(|part| part == "node_modules") || is_temporary(program)
}

fn file_name() -> String {
    format!("mcpdepot{EXE_SUFFIX}")
}

fn this_program() -> io::Result<PathBuf> {
    canonicalize(std::env::current_exe()?)
}

/// Whether an editor is likely to find the command `mcpdepot` by name. It will not if the program
/// was downloaded for this one run. On Windows, it also will not find the batch file that npm
/// installs, because most editors start only `.exe` files.
pub(super) fn is_found_by_name() -> bool {
    let is_in_doubt =
        |program: PathBuf| is_temporary(&program) || (cfg!(windows) && needs_copy(&program));
    let mut on_path = search::path().into_iter().map(|folder| folder.join(file_name()));
    !this_program().is_ok_and(is_in_doubt)
        || on_path.any(|file| !is_temporary(&file) && file.is_file())
}

/// Returns the path to write in an editor's settings. Unless this is a `dry_run`, that also makes
/// the copy if one is needed.
pub(super) fn for_editors(home: &Home, dry_run: bool) -> io::Result<PathBuf> {
    let program = this_program()?;
    if needs_copy(&program) {
        let copy = ProgramCopy::in_home(home);
        if !dry_run {
            copy.update()?;
        }
        return Ok(copy.path);
    }
    // Prefer a link on `PATH`. A package manager keeps the link in place, but moves its target.
    let leads_here = |link: &PathBuf| canonicalize(link).is_ok_and(|target| target == program);
    Ok(search::program("mcpdepot", None).filter(leads_here).unwrap_or(program))
}

/// Replaces the editors' copy with this program, if there is a copy and it is of an older version.
/// Editors then follow an upgrade without another `sync`.
pub(crate) fn update_editors_copy(home: &Home) -> io::Result<()> {
    let copy = ProgramCopy::in_home(home);
    if copy.path.exists() { copy.update() } else { Ok(()) }
}

struct ProgramCopy {
    path: PathBuf,
    version_file: PathBuf,
}

impl ProgramCopy {
    fn in_home(home: &Home) -> Self {
        let folder = home.programs();
        Self { path: folder.join(file_name()), version_file: folder.join("version") }
    }

    fn is_current(&self) -> bool {
        let recorded = std::fs::read_to_string(&self.version_file).unwrap_or_default();
        self.path.exists() && Version::parse(recorded.trim()).ok() >= Version::parse(VERSION).ok()
    }

    /// Copies this program, unless the copy is already of this version or a newer one.
    fn update(&self) -> io::Result<()> {
        if self.is_current() {
            return Ok(());
        }
        let lock = atomic::lock_file(&self.path.with_extension("lock"))?;
        lock.lock()?;
        if self.is_current() {
            return Ok(());
        }
        let new = self.path.with_extension("new");
        fs_err::copy(this_program()?, &new)?;
        fs_err::File::options().write(true).open(&new)?.sync_all()?;
        // Windows cannot replace or delete a program that is running, but can move it. A later
        // update deletes what is left there.
        let old = self.path.with_file_name("old");
        if cfg!(windows) && self.path.exists() {
            fs_err::create_dir_all(&old)?;
            sys::rename(&self.path, tempfile::tempdir_in(&old)?.keep().join(file_name()))?;
        }
        sys::rename(new, &self.path)?;
        drop(std::fs::remove_dir_all(old));
        atomic::write(&self.version_file, VERSION.as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_programs_in_a_runners_cache_or_in_node_modules_are_copied() {
        for (folder, temporary, copied) in [
            ("/h/.npm/_npx/1f2e/node_modules/mcpdepot-linux-x64", true, true),
            ("/h/.cache/pnpm/dlx/ab/cd/node_modules/mcpdepot-linux-x64", true, true),
            ("/h/.cache/uv/archive-v0/Xy/bin", true, true),
            ("/h/.cache/pipx/0a1b/bin", true, true),
            ("/h/.nvm/versions/node/v22.1.0/lib/node_modules/mcpdepot", false, true),
            ("/h/.local/share/uv/tools/mcpdepot/bin", false, false),
            ("/h/.local/pipx/venvs/mcpdepot/bin", false, false),
            ("/usr/local/bin", false, false),
        ] {
            let program = Path::new(folder).join("mcpdepot");
            assert_eq!(
                (is_temporary(&program), needs_copy(&program)),
                (temporary, copied),
                "{folder}"
            );
        }
    }
}
