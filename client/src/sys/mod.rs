//! Access to the operating system: files, locks, links, processes and the environment.
//!
//! `unix.rs` and `windows.rs` define the same functions, one for each family of systems.

pub(crate) mod atomic;
mod boot;
pub(crate) mod certificates;
pub(crate) mod environment;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod native;
pub(crate) mod process;
mod read_only;
pub(crate) mod scratch;
pub(crate) mod tree;

pub(crate) use mcpdepot_manifests::sys::{
    FOLDER_LOCK, HAS_UNIX_FILES, Readers, canonicalize, create_file, create_in,
    create_private_folder, folder_lock, is_executable, rename, rename_temporary, retry_while_busy,
    symlink_in, sync_folder,
};

pub(crate) use self::atomic::{TEMPORARY_PREFIX, lock_exclusive, unless_missing};
pub(crate) use self::boot::boot_id;
pub(crate) use self::native::{
    discard_typed_input, find_program, fingerprint, stop_signal, symlink, system_settings,
};
pub(crate) use self::process::{ProcessGroup, Tail, TailReader};
pub(crate) use self::read_only::{substitutes, unless_read_only, writable_or_substitute};
pub(crate) use self::tree::real;

/// Runs `work` on tokio's pool of blocking threads, so that it does not stall async tasks.
pub(crate) async fn blocking<T, E>(
    work: impl FnOnce() -> Result<T, E> + Send + 'static,
) -> Result<T, E>
where
    T: Send + 'static,
    E: From<std::io::Error> + Send + 'static,
{
    tokio::task::spawn_blocking(work).await.map_err(std::io::Error::from)?
}

/// Returns the value of an environment variable, or `None` if it is unset or blank.
pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// Quotes `text` as one shell word, for use in a command that we suggest to the user. On Windows,
/// the shell is PowerShell.
pub(crate) fn shell_word(text: &str) -> String {
    if cfg!(unix) {
        return shlex::try_quote(text).map(Into::into).unwrap_or_default();
    }
    let is_plain = |c: char| c.is_ascii_alphanumeric() || r"\/:._-+=@".contains(c);
    if !text.is_empty() && !text.starts_with('@') && text.chars().all(is_plain) {
        return text.to_owned();
    }
    // PowerShell also accepts typographic quotes, and a quote is escaped by doubling it.
    let doubled = |c| std::iter::repeat_n(c, 1 + usize::from("'‘’‚‛".contains(c)));
    format!("'{}'", text.chars().flat_map(doubled).collect::<String>())
}

/// Returns `path` as text with `/` between its parts, which every system accepts.
pub(crate) fn with_slashes(path: &std::path::Path) -> String {
    path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}
