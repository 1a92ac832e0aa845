//! Makes the connections that the policy allows, directly or through the user's company proxy.

use std::io;
use std::net::IpAddr;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use http_body_util::Empty;
use hyper::body::Bytes;
use hyper::header::{HOST, HeaderValue, PROXY_AUTHORIZATION};
use hyper::{Request, Uri};
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::TokioIo;
use mcpdepot_manifests::connector::{Host, LOCALHOST};
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::{sleep, timeout};
use tokio_rustls::rustls::pki_types::ServerName;

use super::{Destination, Failure, Rules};

/// How long one address has to answer before the next one is tried too, as RFC 8305 recommends.
const ATTEMPT_DELAY: Duration = Duration::from_millis(250);
/// How long a connection may be idle before the kernel checks that the host is still there.
const KEEPALIVE_TIME: Duration = Duration::from_secs(60);

pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// What a connection is going to carry.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Protocol {
    /// HTTP requests that we send on.
    Http,
    /// HTTP requests that we send on, and must encrypt.
    Https,
    /// The bytes of a web client, which we do not read.
    Tunnel,
    /// The bytes of any other client, such as a database driver. A company proxy is not used.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux relays these"))]
    Tcp,
}

pub(crate) struct Connection {
    pub stream: Box<dyn Stream>,
    /// The company proxy, if it is the other end and expects requests with whole URLs.
    pub forward_proxy: Option<Intercept>,
}

impl Rules {
    /// Connects to `destination` if the policy allows it, and reports a failure.
    pub(crate) async fn connect(
        &self,
        destination: &Destination,
        protocol: Protocol,
    ) -> Result<Connection, Failure> {
        let connected = timeout(self.timeout, self.dial(destination, protocol)).await;
        let too_late =
            |_| Failure::Unreachable(destination.clone(), io::ErrorKind::TimedOut.into());
        connected.map_err(too_late).flatten().inspect_err(&self.report)
    }

    async fn dial(&self, to: &Destination, protocol: Protocol) -> Result<Connection, Failure> {
        self.policy.check(to)?;
        let unreachable = |error| Failure::Unreachable(to.clone(), error);
        let proxy = match protocol {
            Protocol::Http | Protocol::Https => {
                self.upstream.proxy_for(to, protocol == Protocol::Https)
            }
            Protocol::Tunnel => self.upstream.proxy_for(to, to.port != 80),
            Protocol::Tcp => None,
        };
        let mut stream = match &proxy {
            Some(proxy) => self.through(proxy, to, protocol).await.map_err(|error| {
                unreachable(io::Error::other(format!("your proxy {} failed: {error}", proxy.uri())))
            })?,
            None => {
                // The name is resolved only here, so the address that is checked is the one used.
                let addresses = self.policy.usable(to, resolve(to).await.map_err(unreachable)?)?;
                first_to_answer(addresses, to.port).await.map_err(unreachable)?
            }
        };
        if protocol == Protocol::Https {
            stream = self.encrypted(stream, &to.host).await.map_err(unreachable)?;
        }
        Ok(Connection { stream, forward_proxy: proxy.filter(|_| protocol == Protocol::Http) })
    }

    /// Connects to a company proxy. Except for plain HTTP, this asks it for a tunnel to `to`.
    async fn through(
        &self,
        proxy: &Intercept,
        to: &Destination,
        protocol: Protocol,
    ) -> io::Result<Box<dyn Stream>> {
        let address = Destination::of(proxy.uri())
            .ok_or_else(|| io::Error::other("SOCKS is not supported; set HTTPS_PROXY to an http:// address, or list the host in NO_PROXY"))?;
        let mut stream = first_to_answer(resolve(&address).await?, address.port).await?;
        if proxy.uri().scheme_str() == Some("https") {
            stream = self.encrypted(stream, &address.host).await?;
        }
        match protocol {
            Protocol::Http => Ok(stream),
            _ => tunnel(stream, to, proxy.basic_auth()).await.map_err(io::Error::other),
        }
    }

    async fn encrypted(&self, stream: Box<dyn Stream>, host: &Host) -> io::Result<Box<dyn Stream>> {
        let name = match host {
            Host::Name(name) => ServerName::try_from(name.clone()).map_err(io::Error::other)?,
            Host::Address(address) => ServerName::from(*address),
        };
        Ok(Box::new(self.upstream.tls()?.connect(name, stream).await?))
    }
}

impl Destination {
    /// Returns the destination of an HTTP or HTTPS URL, or of the `HOST:PORT` in a CONNECT request.
    pub(super) fn of(uri: &Uri) -> Option<Self> {
        let port = match uri.scheme_str() {
            Some("http") => uri.port_u16().unwrap_or(80),
            Some("https") => uri.port_u16().unwrap_or(443),
            Some(_) => return None,
            None => uri.port_u16()?,
        };
        Some(Self { host: uri.host()?.parse().ok()?, port }).filter(|_| port != 0)
    }
}

async fn resolve(destination: &Destination) -> io::Result<Vec<IpAddr>> {
    Ok(match &destination.host {
        Host::Address(address) => vec![*address],
        _ if destination.is_localhost() => LOCALHOST.into(),
        Host::Name(name) => lookup_host((&**name, 0)).await?.map(|found| found.ip()).collect(),
    })
}

/// Tries the addresses in order, without waiting for one that is silent. If all of them fail, this
/// returns the first error.
async fn first_to_answer(addresses: Vec<IpAddr>, port: u16) -> io::Result<Box<dyn Stream>> {
    let (mut untried, mut attempts, mut failure) =
        (addresses.into_iter(), FuturesUnordered::new(), None);
    loop {
        attempts.extend(untried.next().map(|address| TcpStream::connect((address, port))));
        tokio::select! {
            attempt = attempts.next() => match attempt {
                Some(Ok(stream)) => return with_options(stream),
                Some(Err(error)) => failure = failure.or(Some(error)),
                None => return Err(failure.unwrap_or(io::ErrorKind::AddrNotAvailable.into())),
            },
            () = sleep(ATTEMPT_DELAY), if untried.len() > 0 => {}
        }
    }
}

/// Sets the options that clients usually ask for. We cannot see those of the connector's own socket.
fn with_options(stream: TcpStream) -> io::Result<Box<dyn Stream>> {
    stream.set_nodelay(true)?;
    SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE_TIME))?;
    Ok(Box::new(stream))
}

/// Sends a CONNECT request to the proxy at the other end of `stream`.
async fn tunnel(
    stream: Box<dyn Stream>,
    to: &Destination,
    login: Option<&HeaderValue>,
) -> Result<Box<dyn Stream>, Box<dyn std::error::Error + Send + Sync>> {
    let (mut sender, connection) = hyper::client::conn::http1::Builder::new()
        .title_case_headers(true)
        .handshake(TokioIo::new(stream))
        .await?;
    tokio::spawn(connection.with_upgrades());
    let mut request =
        Request::connect(to.to_string()).header(HOST, to.to_string()).body(Empty::<Bytes>::new())?;
    request.headers_mut().extend(login.map(|login| (PROXY_AUTHORIZATION, login.clone())));
    let response = sender.send_request(request).await?;
    if !response.status().is_success() {
        return Err(format!("it answered {}", response.status()).into());
    }
    Ok(Box::new(TokioIo::new(hyper::upgrade::on(response).await?)))
}
