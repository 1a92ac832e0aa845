//! Access to the operating system: files, locks, links, processes and the environment.

pub(crate) mod atomic;
pub(crate) mod process;
#[cfg(feature = "cli")]
pub(crate) mod signals;
pub(crate) mod tree;

pub(crate) use self::atomic::{TEMPORARY_PREFIX, lock_exclusive, unless_missing};
pub(crate) use self::process::{ProcessGroup, Tail, TailReader};
#[cfg(feature = "cli")]
pub(crate) use self::signals::stop_signal;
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

/// Quotes `text` as one shell word, for use in a command that we suggest to the user.
pub(crate) fn shell_word(text: &str) -> String {
    shlex::try_quote(text).map(Into::into).unwrap_or_default()
}
