//! Closing connections that make no progress.
//!
//! actix has timeouts only for a connection's first request head, and for silence between requests.
//! A client could hold a connection for ever by sending a later head very slowly, or by not reading
//! a response.

use std::any::Any;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use actix_tls::accept::rustls_0_23::TlsStream;
use actix_web::body::{BodySize, BoxBody, MessageBody};
use actix_web::dev::{Extensions, ServiceRequest, ServiceResponse};
use actix_web::middleware::Next;
use actix_web::rt::net::TcpStream;
use bytes::Bytes;
use socket2::SockRef;
use tokio::time::Instant;

use super::connections::{Activity, Admitted, Connection, Connections};

/// Admits a new connection, and closes it once it has kept us waiting for `limit`.
pub(super) fn watch(
    all: &Arc<Connections>,
    stream: &dyn Any,
    data: &mut Extensions,
    limit: Duration,
) {
    let secure = || Some(stream.downcast_ref::<TlsStream<TcpStream>>()?.get_ref().0);
    let Some(stream) = stream.downcast_ref::<TcpStream>().or_else(secure) else { return };
    // A connection has no peer if the client has closed it already.
    let Ok(peer) = stream.peer_addr() else { return };
    let admitted = match SockRef::from(stream).try_clone() {
        Ok(socket) => all.admit(socket, peer.ip().to_canonical()),
        Err(error) => {
            return tracing::warn!(%error, "cannot apply the idle timeout to a connection");
        }
    };
    let Some(admitted) = admitted else { return };
    let weak = Arc::downgrade(&admitted.connection);
    data.insert(admitted);
    actix_web::rt::spawn(async move {
        while let Some(connection) = weak.upgrade() {
            let deadline = connection.activity().waiting_since.unwrap_or_else(Instant::now) + limit;
            if deadline <= Instant::now() {
                return connection.close();
            }
            drop(connection);
            tokio::time::sleep_until(deadline).await;
        }
    });
}

/// Pauses the idle timer while a handler runs, and restarts it with each piece of the response.
pub(super) async fn pause_while_handling(
    request: ServiceRequest,
    next: Next<impl MessageBody + 'static>,
) -> actix_web::Result<ServiceResponse<impl MessageBody>> {
    let exchange =
        Exchange(request.conn_data::<Admitted>().map(|open| Arc::clone(&open.connection)));
    exchange.set_waiting(false);
    let response = next.call(request).await;
    exchange.set_waiting(true);
    Ok(response?.map_body(|_, body| Timed { body: body.boxed(), exchange }))
}

/// One request and its response. The connection is idle again when this is dropped.
struct Exchange(Option<Arc<Connection>>);

impl Exchange {
    fn set_waiting(&self, is_waiting: bool) {
        if let Some(connection) = &self.0 {
            *connection.activity() =
                Activity { waiting_since: is_waiting.then(Instant::now), has_request: true };
        }
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.0.iter().for_each(|connection| connection.activity().has_request = false);
    }
}

struct Timed {
    body: BoxBody,
    exchange: Exchange,
}

impl MessageBody for Timed {
    type Error = Box<dyn std::error::Error>;

    fn size(&self) -> BodySize {
        self.body.size()
    }

    fn poll_next(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Bytes, Self::Error>>> {
        let next = Pin::new(&mut self.body).poll_next(context);
        self.exchange.set_waiting(next.is_ready());
        next
    }
}
