//! What the server needs from the operating system: blocking threads, random bytes and folders.

use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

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

/// `N` random bytes in hexadecimal.
pub(crate) fn random_hex<const N: usize>() -> String {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system gives random bytes");
    hex::encode(bytes)
}

/// Syncs a folder, so that the files created or renamed in it survive a crash.
pub(crate) fn sync_folder(path: &Path) -> io::Result<()> {
    fs_err::File::open(path)?.sync_all()
}

/// Makes a folder that only this user can enter, unless there is one.
pub(crate) fn create_private(path: &Path) -> io::Result<()> {
    let created = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(path);
    created.map_err(|e| io::Error::new(e.kind(), format!("cannot make {}: {e}", path.display())))
}
