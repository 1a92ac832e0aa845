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
