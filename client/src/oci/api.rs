//! Requests to `/api/v1/`, which only an mcpdepot registry has.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, stream};
use reqwest::{Method, RequestBuilder};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::connection::Connection;
use super::error::Result;
use super::failure::Failure;
use super::retry::retry;

/// The timeout for garbage collection, scrubbing and backups, whose duration grows with the size of
/// the store.
const JOB_TIMEOUT: Duration = Duration::from_hours(24);

impl Connection {
    fn api(&self, method: Method, path: &str) -> Result<RequestBuilder, Failure> {
        if !self.is_ours() {
            return Err(Failure::NotMcpdepot);
        }
        self.with_own_token(self.http.request(method, self.url(&format!("/api/v1/{path}"))))
    }

    pub(crate) async fn get<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &(impl Serialize + Sync),
    ) -> Result<T> {
        self.read_retrying(|| Ok(self.api(Method::GET, path)?.query(query))).await
    }

    /// Sends a POST request that changes nothing, and so can be retried.
    pub(super) async fn ask<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &(impl Serialize + Sync),
    ) -> Result<T> {
        self.read_retrying(|| Ok(self.api(Method::POST, path)?.json(body))).await
    }

    async fn read_retrying<T: DeserializeOwned>(
        &self,
        request: impl Fn() -> Result<RequestBuilder, Failure> + Sync,
    ) -> Result<T> {
        let read = || async { self.json(self.send(request()?, self.timeout()).await?).await };
        retry(read).await.map_err(|failure| self.error(failure))
    }

    /// Sends a request that changes something. Such a request is never retried.
    pub(crate) async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &(impl Serialize + Sync),
    ) -> Result<T> {
        let timeout = if path.starts_with("admin/") { JOB_TIMEOUT } else { self.timeout() };
        let call = async {
            self.json(self.send(self.api(method, path)?.json(body), timeout).await?).await
        };
        call.await.map_err(|failure| self.error(failure))
    }

    /// Sends a GET request and streams the response's body, with no limit on its size.
    pub(crate) async fn download(
        &self,
        path: &str,
    ) -> Result<impl Stream<Item = io::Result<Bytes>> + use<>> {
        let start = async { self.send(self.api(Method::GET, path)?, self.timeout()).await };
        let response = start.await.map_err(|failure| self.error(failure))?;
        Ok(stream::try_unfold(response, |mut response| async {
            let chunk = tokio::time::timeout(JOB_TIMEOUT, response.chunk()).await?;
            Ok(chunk.map_err(io::Error::other)?.map(|chunk| (chunk, response)))
        }))
    }
}
