//! The local HTTP listener that the browser is redirected to after an OAuth login.

use std::io;

use futures_util::stream::{FuturesUnordered, StreamExt};
use reqwest::Url;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::{OAuthError, parameter};

const MAX_REQUEST_SIZE: u64 = 64 * 1024;

pub(crate) struct Callback {
    listener: TcpListener,
    pub url: Url,
}

impl Callback {
    /// Starts listening at `url`. Port 0 chooses any free port.
    ///
    /// If the host is `0.0.0.0`, as for a container with a published port, the redirect URL uses
    /// `127.0.0.1`, because a browser outside the container reaches that port through loopback.
    pub(crate) async fn at(mut url: Url) -> Result<Self, OAuthError> {
        let address = format!(
            "{}:{}",
            url.host_str().unwrap_or_default(),
            url.port_or_known_default().unwrap_or(0)
        );
        let failed = |error| OAuthError::Listen(address.clone(), error);
        let listener = TcpListener::bind(&address).await.map_err(failed)?;
        let bound = listener.local_addr().map_err(failed)?;
        // These two setters cannot fail for a URL that has a host.
        let _ = url.set_port(Some(bound.port()));
        if bound.ip().is_unspecified() {
            let _ = url.set_ip_host([127, 0, 0, 1].into());
        }
        Ok(Self { listener, url })
    }

    /// Whether `url` holds an authorization server's response, which is a `code` or an `error`.
    pub(crate) fn is_answer(url: &Url) -> bool {
        parameter(url, "code").or_else(|| parameter(url, "error")).is_some()
    }

    /// Waits for the browser's redirect, and returns its URL. Connections are handled concurrently,
    /// because a browser also opens speculative connections and requests a favicon.
    pub(crate) async fn answer(&self) -> io::Result<Url> {
        let mut visits = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = self.listener.accept() => visits.push(self.visit(accepted?.0)),
                Some(visit) = visits.next() => if let Some(answer) = visit {
                    return Ok(answer);
                },
            }
        }
    }

    async fn visit(&self, mut stream: TcpStream) -> Option<Url> {
        let mut lines = BufReader::new((&mut stream).take(MAX_REQUEST_SIZE)).lines();
        let url = self.url.join(lines.next_line().await.ok()??.split(' ').nth(1)?).ok()?;
        while !lines.next_line().await.ok()??.is_empty() {}
        let is_answer = url.path() == self.url.path() && Self::is_answer(&url);
        let (status, text) = match is_answer {
            true => (
                "200 OK",
                "mcpdepot has received the response. You can close this page and return to the \
                 terminal.",
            ),
            false => ("404 Not Found", ""),
        };
        let head = format!(
            "HTTP/1.1 {status}\r\ncontent-type: text/plain\r\nconnection: close\r\n\
             content-length: {}",
            text.len()
        );
        drop(stream.write_all(format!("{head}\r\n\r\n{text}").as_bytes()).await);
        is_answer.then_some(url)
    }
}
