//! Closing connections that make no progress.
//!
//! actix has timeouts only for a connection's first request head, and for silence between requests.
//! A client could hold a connection for ever by sending a later head very slowly, or by not reading
//! a response.

use std::any::Any;
use std::cell::Cell;
use std::net::Shutdown;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use actix_tls::accept::rustls_0_23::TlsStream;
use actix_web::body::{BodySize, BoxBody, MessageBody};
use actix_web::dev::{Extensions, ServiceRequest, ServiceResponse};
use actix_web::middleware::Next;
use actix_web::rt::net::TcpStream;
use bytes::Bytes;
use socket2::{SockRef, Socket};
use tokio::time::Instant;

struct Watched {
    socket: Socket,
    /// Since when we have been waiting for the client; `None` while it is waiting for us.
    waiting_since: Cell<Option<Instant>>,
}

/// Shuts a new connection down once it has kept us waiting for `limit`.
pub(super) fn watch(stream: &dyn Any, data: &mut Extensions, limit: Duration) {
    let secure = || Some(stream.downcast_ref::<TlsStream<TcpStream>>()?.get_ref().0);
    let Some(stream) = stream.downcast_ref::<TcpStream>().or_else(secure) else { return };
    let socket = match SockRef::from(stream).try_clone() {
        Ok(socket) => socket,
        Err(error) => {
            return tracing::warn!(%error, "cannot apply the idle timeout to a connection");
        }
    };
    let watched = Rc::new(Watched { socket, waiting_since: Cell::new(Some(Instant::now())) });
    let weak = Rc::downgrade(&watched);
    data.insert(watched);
    actix_web::rt::spawn(async move {
        while let Some(watched) = weak.upgrade() {
            let deadline = watched.waiting_since.get().unwrap_or_else(Instant::now) + limit;
            if deadline <= Instant::now() {
                // This fails only if the client has just closed the connection itself.
                return drop(watched.socket.shutdown(Shutdown::Both));
            }
            drop(watched);
            tokio::time::sleep_until(deadline).await;
        }
    });
}

/// Pauses the idle timer while a handler runs, and restarts it with each piece of the response.
pub(super) async fn pause_while_handling(
    request: ServiceRequest,
    next: Next<impl MessageBody + 'static>,
) -> actix_web::Result<ServiceResponse<impl MessageBody>> {
    let watched = request.conn_data::<Rc<Watched>>().cloned();
    set_waiting(&watched, false);
    let response = next.call(request).await;
    set_waiting(&watched, true);
    Ok(response?.map_body(|_, body| Timed { body: body.boxed(), watched }))
}

fn set_waiting(watched: &Option<Rc<Watched>>, waiting: bool) {
    if let Some(watched) = watched {
        watched.waiting_since.set(waiting.then(Instant::now));
    }
}

struct Timed {
    body: BoxBody,
    watched: Option<Rc<Watched>>,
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
        set_waiting(&self.watched, next.is_ready());
        next
    }
}
