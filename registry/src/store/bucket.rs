//! An S3 bucket, or a prefix in one.

use std::io;
use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::path::Path;
use object_store::signer::Signer;
use object_store::{ClientConfigKey, GetOptions, ObjectStore, ObjectStoreExt, RetryConfig};
use tokio::io::AsyncReadExt;

use crate::error::{STORE_UNAVAILABLE, StartError};
use crate::settings::Settings;

/// How long a request without a body may take, with its retries.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// How long one part of an object may take to send.
const TRANSFER_TIMEOUT: Duration = Duration::from_secs(60);
const PART_SIZE: u64 = 8 << 20;
const MAX_PARTS: u64 = 10_000;
const SIGNED_URL_LIFETIME: Duration = Duration::from_mins(5);

#[derive(Clone)]
pub(super) struct Bucket {
    s3: AmazonS3,
    prefix: String,
}

pub(crate) struct Object {
    s3: AmazonS3,
    path: Path,
    pub(super) size: u64,
}

fn to_io_error(error: object_store::Error) -> io::Error {
    let is_absent = matches!(error, object_store::Error::NotFound { .. });
    io::Error::new(if is_absent { io::ErrorKind::NotFound } else { STORE_UNAVAILABLE }, error)
}

async fn with_timeout<T>(
    limit: Duration,
    request: impl Future<Output = object_store::Result<T>>,
) -> io::Result<T> {
    let timed_out = |_| io::Error::new(STORE_UNAVAILABLE, "the object store does not answer");
    tokio::time::timeout(limit, request).await.map_err(timed_out)?.map_err(to_io_error)
}

impl Bucket {
    /// `url` is `s3://BUCKET[/PREFIX]`. The rest comes from the usual `AWS_*` variables.
    pub(super) fn open(url: &str, settings: &Settings) -> Result<Self, StartError> {
        let wrong = |why: &dyn ToString| StartError::Storage(why.to_string());
        let named =
            url.strip_prefix("s3://").map(|rest| rest.split_once('/').unwrap_or((rest, "")));
        let (name, prefix) = named
            .filter(|(name, _)| !name.is_empty())
            .ok_or_else(|| wrong(&"write it as s3://BUCKET/PREFIX"))?;
        let builder = AmazonS3Builder::from_env()
            .with_bucket_name(name)
            // Google Cloud Storage does not have S3's call for deleting several objects.
            .with_disable_bulk_delete(true)
            .with_retry(RetryConfig { max_retries: 3, ..RetryConfig::default() })
            .with_config(AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), "1day")
            .with_config(AmazonS3ConfigKey::Client(ClientConfigKey::ReadTimeout), "60s");
        let value = |key| builder.get_config_value(&key).filter(|value| !value.is_empty());
        if value(AmazonS3ConfigKey::AccessKeyId).is_none() && !settings.instance_credentials {
            return Err(wrong(
                &"set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or pass --instance-credentials to use the credentials of this cloud instance",
            ));
        }
        let is_plain =
            value(AmazonS3ConfigKey::Endpoint).is_some_and(|url| url.starts_with("http:"));
        let allows_it = value(AmazonS3ConfigKey::Client(ClientConfigKey::AllowHttp));
        if is_plain && allows_it.is_none_or(|allows| allows == "false") {
            return Err(wrong(
                &"its address uses plain HTTP; use HTTPS, or set AWS_ALLOW_HTTP=true to allow that",
            ));
        }
        Ok(Self {
            s3: builder.build().map_err(|why| wrong(&why))?,
            prefix: prefix.trim_matches('/').to_owned(),
        })
    }

    fn path(&self, name: &str) -> Path {
        format!("{}/{name}", self.prefix).into()
    }

    pub(super) async fn object(&self, name: &str) -> io::Result<Option<Object>> {
        let path = self.path(name);
        let found =
            super::unless_missing(with_timeout(REQUEST_TIMEOUT, self.s3.head(&path)).await)?;
        Ok(found.map(|found| Object { s3: self.s3.clone(), path, size: found.size }))
    }

    pub(super) async fn put_bytes(&self, name: &str, bytes: Vec<u8>) -> io::Result<()> {
        // The timeout grows with the size, so that a small write fails quickly.
        let limit =
            REQUEST_TIMEOUT + TRANSFER_TIMEOUT.mul_f64(bytes.len() as f64 / PART_SIZE as f64);
        with_timeout(limit, self.s3.put(&self.path(name), bytes.into())).await.map(drop)
    }

    /// Uploads a file atomically: the object appears either complete or not at all.
    pub(super) async fn put_file(&self, name: &str, file: &std::path::Path) -> io::Result<()> {
        let mut file = fs_err::tokio::File::open(file).await?;
        let size = file.metadata().await?.len();
        let length = PART_SIZE.max(size.div_ceil(MAX_PARTS));
        let mut next = async || {
            let mut part = Vec::with_capacity(length.min(size) as usize);
            (&mut file).take(length).read_to_end(&mut part).await.map(|_| part)
        };
        if size <= length {
            return self.put_bytes(name, next().await?).await;
        }
        let mut upload =
            with_timeout(REQUEST_TIMEOUT, self.s3.put_multipart(&self.path(name))).await?;
        let sent = async {
            for _ in 0..size.div_ceil(length) {
                with_timeout(TRANSFER_TIMEOUT, upload.put_part(next().await?.into())).await?;
            }
            with_timeout(TRANSFER_TIMEOUT, upload.complete()).await.map(drop)
        };
        let sent = sent.await;
        if sent.is_err() {
            drop(with_timeout(REQUEST_TIMEOUT, upload.abort()).await);
        }
        sent
    }

    pub(super) async fn delete(&self, name: &str) -> io::Result<()> {
        super::unless_missing(with_timeout(REQUEST_TIMEOUT, self.s3.delete(&self.path(name))).await)
            .map(drop)
    }

    /// The names of the objects and the folders right inside `folder`.
    pub(super) async fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        let listed =
            with_timeout(TRANSFER_TIMEOUT, self.s3.list_with_delimiter(Some(&self.path(folder))))
                .await?;
        let paths = listed
            .common_prefixes
            .iter()
            .chain(listed.objects.iter().map(|object| &object.location));
        Ok(paths.filter_map(|path| path.filename().map(str::to_owned)).collect())
    }
}

impl Object {
    pub(super) fn stream(self, range: Range<u64>) -> BoxStream<'static, io::Result<Bytes>> {
        if range.is_empty() {
            return stream::empty().boxed();
        }
        let get = async move {
            let options = GetOptions { range: Some(range.into()), ..GetOptions::default() };
            with_timeout(REQUEST_TIMEOUT, self.s3.get_opts(&self.path, options))
                .await
                .map(|answer| answer.into_stream().map_err(to_io_error))
        };
        stream::once(get).try_flatten().boxed()
    }

    /// An address from which anyone can fetch it, for a few minutes.
    pub(crate) async fn signed_url(&self) -> io::Result<String> {
        Ok(with_timeout(
            REQUEST_TIMEOUT,
            self.s3.signed_url(http::Method::GET, &self.path, SIGNED_URL_LIFETIME),
        )
        .await?
        .into())
    }
}
