//! Finding an embedding model's files: in a folder, or by name on a Hugging Face hub.

use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::TryStreamExt;
use reqwest::StatusCode;
use tokio::io::AsyncWriteExt;

use super::model::{FILES, POOLING_FILE};
use crate::outbound::{describe, http_client};
use crate::sys::{blocking, folder_lock, rename};

const DEFAULT_HUB: &str = "https://huggingface.co";
/// The folder for a download in progress. If a crash leaves it behind, the next download removes it.
const PARTIAL: &str = "partial";
const STALL_TIMEOUT: Duration = Duration::from_mins(5);

#[derive(Debug, thiserror::Error)]
pub(crate) enum HubError {
    #[error("there is no such folder, and it is not a name such as OWNER/MODEL either")]
    NoSuchFolder,
    #[error("there is no such folder, and {hub} answered {status} when asked for its {file}")]
    Refused { hub: String, file: &'static str, status: StatusCode },
    #[error("there is no such folder, and it cannot be downloaded from {hub}: {cause}")]
    Unreachable { hub: String, cause: String },
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

/// Returns the folder of `model`, which is a path, `OWNER/MODEL` or `OWNER/MODEL@REVISION`. A model
/// from the hub is downloaded into `downloads` once, and never updated.
pub(crate) async fn locate(model: &str, downloads: &Path) -> Result<PathBuf, HubError> {
    if Path::new(model).is_dir() {
        return Ok(model.into());
    }
    let (name, revision) = parse_name(model).ok_or(HubError::NoSuchFolder)?;
    let folder = downloads.join(format!("{}@{revision}", name.replace('/', "--")));
    if folder.is_dir() {
        return Ok(folder);
    }
    tracing::info!(model, "downloading the search model");
    fs_err::create_dir_all(downloads)?;
    // Servers may share a data folder. One of them downloads, and the others wait for it.
    let lock = folder_lock(downloads)?;
    let _lock = blocking(move || lock.lock().map(|()| lock)).await?;
    if folder.is_dir() {
        return Ok(folder);
    }
    if downloads.join(PARTIAL).exists() {
        fs_err::remove_dir_all(downloads.join(PARTIAL))?;
    }
    let partial = tempfile::Builder::new().prefix(PARTIAL).rand_bytes(0).tempdir_in(downloads)?;
    for file in FILES {
        match download(&format!("{name}/resolve/{revision}"), file, partial.path()).await {
            Err(HubError::Refused { status: StatusCode::NOT_FOUND, .. })
                if file == POOLING_FILE => {}
            done => done?,
        }
    }
    rename(partial.path(), &folder)?;
    Ok(folder)
}

fn parse_name(model: &str) -> Option<(&str, &str)> {
    let (name, revision) = model.split_once('@').unwrap_or((model, "main"));
    let (owner, repository) = name.split_once('/')?;
    let is_plain = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    };
    [owner, repository, revision].into_iter().all(is_plain).then_some((name, revision))
}

/// Downloads `file` into `folder`. The hub's address and token come from the variables that Hugging
/// Face's own tools read.
async fn download(model: &str, file: &'static str, folder: &Path) -> Result<(), HubError> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let hub = variable("HF_ENDPOINT").unwrap_or(DEFAULT_HUB.to_owned());
    let failed = |error| HubError::Unreachable { hub: hub.clone(), cause: describe(error) };
    let client = http_client().read_timeout(STALL_TIMEOUT).build().map_err(failed)?;
    let mut request = client.get(format!("{}/{model}/{file}", hub.trim_end_matches('/')));
    if let Some(token) = variable("HF_TOKEN") {
        request = request.bearer_auth(token.trim());
    }
    let response = request.send().await.map_err(failed)?;
    if !response.status().is_success() {
        return Err(HubError::Refused { hub, file, status: response.status() });
    }
    let path = folder.join(file);
    fs_err::create_dir_all(path.parent().unwrap_or(folder))?;
    let (mut body, mut output) =
        (response.bytes_stream(), fs_err::tokio::File::create(path).await?);
    while let Some(bytes) = body.try_next().await.map_err(failed)? {
        output.write_all(&bytes).await?;
    }
    output.flush().await?;
    Ok(output.sync_all().await?)
}
