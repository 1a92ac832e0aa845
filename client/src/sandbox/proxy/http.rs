//! Speaks HTTP's proxy protocol with a connector: CONNECT for a tunnel, or a request with a whole
//! URL, which is sent on.

use std::sync::Arc;

use http_body_util::{Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper::client::conn::http1::SendRequest;
use hyper::header::{CONNECTION, HOST, HeaderMap, HeaderValue, PROXY_AUTHORIZATION, UPGRADE};
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, StatusCode};
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::sync::Mutex;

use super::dial::{Connection, Protocol, Stream};
use super::relay::relay;
use super::{Destination, Failure, Rules};

type Response = hyper::Response<Either<Incoming, Full<Bytes>>>;

/// An error ends the connection to the connector, as it would have ended without a proxy.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
enum Error {
    Exchange(#[from] hyper::Error),
    Request(#[from] hyper::http::Error),
}

type Result<T, E = Error> = std::result::Result<T, E>;

/// The headers that apply to one connection, and so are not sent on.
const HOP_BY_HOP: [&str; 6] =
    ["connection", "keep-alive", "proxy-authorization", "proxy-connection", "te", "upgrade"];

/// Serves one connection from a connector until it is closed.
pub(crate) async fn serve(rules: Arc<Rules>, client: TcpStream) {
    drop(client.set_nodelay(true));
    let session = Mutex::new(Session { rules, origin: None, tunnel: None });
    let answer = |request| async { session.lock().await.answer(request).await };
    let connection = hyper::server::conn::http1::Builder::new()
        .preserve_header_case(true)
        .auto_date_header(false)
        .serve_connection(TokioIo::new(client), service_fn(answer));
    drop(connection.with_upgrades().await);
    if let Session { rules, tunnel: Some((client, host)), .. } = session.into_inner()
        && let Ok(client) = client.await
    {
        drop(relay(TokioIo::new(client), host, rules.timeout).await);
    }
}

struct Session {
    rules: Arc<Rules>,
    /// The connection that the last request was sent on. The next one can often use it too.
    origin: Option<Origin>,
    /// The two ends to join once the last response has been written.
    tunnel: Option<(OnUpgrade, Box<dyn Stream>)>,
}

struct Origin {
    key: (Destination, Protocol),
    sender: SendRequest<Incoming>,
    forward_proxy: Option<Intercept>,
}

impl Session {
    async fn answer(&mut self, mut request: Request<Incoming>) -> Result<Response> {
        // Only the request line counts. A `Host` header could name a different host.
        let Some(destination) = Destination::of(request.uri()) else {
            let expected = "this is a proxy, so a request needs a whole http:// or https:// URL";
            return Ok(text(StatusCode::BAD_REQUEST, expected));
        };
        let protocol = match request.uri().scheme_str() {
            // A company proxy would echo the request, and so the password that we add to it.
            _ if request.method() == Method::TRACE => {
                return Ok(text(StatusCode::METHOD_NOT_ALLOWED, "TRACE is not sent on"));
            }
            _ if request.method() == Method::CONNECT => Protocol::Tunnel,
            // Older versions of axios send an HTTPS request in the clear, in place of a CONNECT.
            Some("https") => Protocol::Https,
            _ => Protocol::Http,
        };
        let key = (destination, protocol);
        if let Some(origin) = self.origin.take().filter(|origin| origin.key == key)
            && let Some(origin) = origin.if_still_open().await
        {
            return self.forward(origin, request).await;
        }
        match self.rules.connect(&key.0, protocol).await {
            Ok(Connection { stream, .. }) if protocol == Protocol::Tunnel => {
                self.tunnel = Some((hyper::upgrade::on(&mut request), stream));
                Ok(Response::new(Either::Right(Full::default())))
            }
            Ok(connection) => self.forward(Origin::over(connection, key).await?, request).await,
            Err(failure @ Failure::Refused(..)) => Ok(text(StatusCode::FORBIDDEN, failure)),
            Err(failure) => Ok(text(StatusCode::BAD_GATEWAY, failure)),
        }
    }

    async fn forward(
        &mut self,
        mut origin: Origin,
        mut request: Request<Incoming>,
    ) -> Result<Response> {
        let client = hyper::upgrade::on(&mut request);
        origin.address(&mut request)?;
        let mut response = origin.sender.send_request(request).await?;
        remove_hop_by_hop(response.headers_mut());
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            let host = TokioIo::new(hyper::upgrade::on(&mut response).await?);
            self.tunnel = Some((client, Box::new(host)));
        }
        self.origin = Some(origin);
        Ok(response.map(Either::Left))
    }
}

impl Origin {
    async fn over(connection: Connection, key: (Destination, Protocol)) -> Result<Self> {
        let (sender, task) = hyper::client::conn::http1::Builder::new()
            .preserve_header_case(true)
            .handshake(TokioIo::new(connection.stream))
            .await?;
        tokio::spawn(task.with_upgrades());
        Ok(Self { key, sender, forward_proxy: connection.forward_proxy })
    }

    async fn if_still_open(mut self) -> Option<Self> {
        self.sender.ready().await.ok().map(|()| self)
    }

    /// Rewrites a request for this connection. It then names the host only as it was checked, so a
    /// company proxy cannot read an unusual spelling as another host.
    fn address(&self, request: &mut Request<Incoming>) -> Result<(), hyper::http::Error> {
        let (destination, _) = &self.key;
        let authority = match request.uri().port() {
            Some(_) => destination.to_string(),
            None => destination.host.to_string(),
        };
        let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
        let path = format!("{}{query}", request.uri().path());
        *request.uri_mut() = match self.forward_proxy {
            Some(_) => format!("http://{authority}{path}").parse()?,
            None => path.parse()?,
        };
        let (headers, login) =
            (request.headers_mut(), self.forward_proxy.as_ref().and_then(Intercept::basic_auth));
        remove_hop_by_hop(headers);
        headers.insert(HOST, authority.parse()?);
        headers.extend(login.map(|login| (PROXY_AUTHORIZATION, login.clone())));
        Ok(())
    }
}

/// Removes the [`HOP_BY_HOP`] headers, except for an upgrade such as a WebSocket's.
fn remove_hop_by_hop(headers: &mut HeaderMap) {
    let upgrade = headers.get(UPGRADE).cloned();
    HOP_BY_HOP.into_iter().for_each(|name| drop(headers.remove(name)));
    if let Some(protocol) = upgrade {
        headers.extend([(CONNECTION, HeaderValue::from_static("upgrade")), (UPGRADE, protocol)]);
    }
}

fn text(status: StatusCode, message: impl std::fmt::Display) -> Response {
    let mut response = Response::new(Either::Right(format!("mcpdepot: {message}\n").into()));
    *response.status_mut() = status;
    // Node does not close a refused tunnel itself, and then never exits.
    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    response
}
