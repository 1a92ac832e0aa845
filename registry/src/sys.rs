//! What the server needs from the operating system: blocking threads, random bytes and files.

pub(crate) use mcpdepot_manifests::sys::{
    Readers, create_file, create_private_folder, folder_lock, is_same_file, protect_sqlite_files,
    read_exact_at, rename, rename_temporary, sync_folder, try_lock_writer,
};

/// Starts blocking work at once, off the threads that serve requests.
pub(crate) fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> impl Future<Output = T> {
    let started = tokio::task::spawn_blocking(work);
    async {
        match started.await {
            Ok(value) => value,
            Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
            // The runtime is shutting down, and is about to drop this task too.
            Err(_) => std::future::pending().await,
        }
    }
}

pub(crate) fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system gives random bytes");
    bytes
}

/// `N` random bytes in hexadecimal.
pub(crate) fn random_hex<const N: usize>() -> String {
    hex::encode(random_bytes::<N>())
}

/// Raises the soft limit on open files towards `wanted`, and returns the limit that then applies.
#[cfg(unix)]
pub(crate) fn raise_file_limit(wanted: u64) -> u64 {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    /// macOS refuses more than this unless it has been told otherwise, whatever the hard limit is.
    const OPEN_MAX: u64 = 10_240;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let [now, hard] = [current, maximum].map(|limit| limit.unwrap_or(u64::MAX));
    let attempts = [wanted, wanted.min(OPEN_MAX)].map(|files| files.min(hard));
    let is_raised = |files: &u64| {
        *files > now
            && setrlimit(Resource::Nofile, Rlimit { current: Some(*files), maximum }).is_ok()
    };
    attempts.into_iter().find(is_raised).unwrap_or(now)
}

/// Windows has no such limit.
#[cfg(windows)]
pub(crate) fn raise_file_limit(wanted: u64) -> u64 {
    wanted
}
