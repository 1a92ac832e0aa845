//! The address on this machine that the browser is sent back to.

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
    /// Port 0 is any free one. All of a container's addresses are reached as loopback from outside.
    pub(crate) async fn at(mut url: Url) -> Result<Self, OAuthError> {
        let address = format!(
            "{}:{}",
            url.host_str().unwrap_or_default(),
            url.port_or_known_default().unwrap_or(0)
        );
        let failed = |error| OAuthError::Listen(address.clone(), error);
        let listener = TcpListener::bind(&address).await.map_err(failed)?;
        let bound = listener.local_addr().map_err(failed)?;
        // Neither can fail for a URL that has a host.
        let _ = url.set_port(Some(bound.port()));
        if bound.ip().is_unspecified() {
            let _ = url.set_ip_host([127, 0, 0, 1].into());
        }
        Ok(Self { listener, url })
    }

    /// Whether `url` is an authorization server's answer.
    pub(crate) fn is_answer(url: &Url) -> bool {
        parameter(url, "code").or_else(|| parameter(url, "error")).is_some()
    }

    /// Waits for the browser. That also opens connections on spec, and asks for an icon.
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
                "mcpdepot has the answer. You can close this, and go back to the terminal.",
            ),
            false => ("404 Not Found", ""),
        };
        let head = format!(
            "HTTP/1.1 {status}\r\ncontent-type: text/plain\r\nconnection: close\r\ncontent-length: {}",
            text.len()
        );
        drop(stream.write_all(format!("{head}\r\n\r\n{text}").as_bytes()).await);
        is_answer.then_some(url)
    }
}
