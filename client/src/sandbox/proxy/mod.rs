//! The proxy through which a connector reaches the hosts that it is allowed.
//!
//! The proxy decides where a connection may go, and makes it. The kernel blocks every other way
//! out, which is the job of the rest of the sandbox.

mod address;
mod dial;
pub(super) mod http;
mod policy;
mod relay;
mod upstream;

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::sync::{Semaphore, oneshot};

pub(super) use self::policy::Destination;
pub(crate) use self::policy::{Failure, Policy, Refusal};
pub(crate) use self::upstream::Upstream;
#[cfg(target_os = "linux")]
pub(super) use self::{dial::Protocol, relay::relay};

/// How long to wait before accepting again, when this process has run out of file descriptors.
const ACCEPT_DELAY: Duration = Duration::from_millis(100);

/// What a connector's proxy allows, and how it connects.
pub(crate) struct Rules {
    pub policy: Policy,
    pub upstream: Upstream,
    /// How long a host may take to accept a connection, or to close one.
    pub timeout: Duration,
    /// One permit for each further connection that the connector may open.
    pub connections: Arc<Semaphore>,
    /// Is told of each failure before the connector learns of it.
    pub report: Box<dyn Fn(&Failure) + Send + Sync>,
}

impl Rules {
    /// Serves one of the connector's connections in the background, unless it has too many.
    pub(super) fn spawn(
        &self,
        connection: impl Future<Output = ()> + Send + 'static,
    ) -> Result<(), Failure> {
        let permit = Arc::clone(&self.connections).try_acquire_owned();
        let permit = permit.map_err(|_| Failure::TooManyConnections).inspect_err(&self.report)?;
        tokio::spawn(async move {
            connection.await;
            drop(permit);
        });
        Ok(())
    }
}

/// A running proxy. Dropping this closes all its connections.
///
/// It has its own thread and runtime, so a connector cannot stall the program that started it, and
/// that program may block while the connector runs.
pub(crate) struct Proxy {
    /// The environment variables that make a program use this proxy.
    pub variables: BTreeMap<String, String>,
    _stop: oneshot::Sender<()>,
}

impl Proxy {
    /// Starts a proxy that listens on a free loopback port, and returns it with that port.
    pub(super) fn listen(rules: &Arc<Rules>) -> io::Result<(Self, u16)> {
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let (address, own_rules) = (listener.local_addr()?, Arc::clone(rules));
        let accept = async move {
            let listener = TcpListener::from_std(listener)?;
            loop {
                match listener.accept().await {
                    Ok((client, _)) => {
                        drop(own_rules.spawn(http::serve(Arc::clone(&own_rules), client)));
                    }
                    Err(_) => tokio::time::sleep(ACCEPT_DELAY).await,
                }
            }
        };
        Ok((Self::start(rules, address, accept)?, address.port()))
    }

    /// Runs `serve`, which must pass the connections that are made to `address` to [`http::serve`].
    pub(super) fn start(
        rules: &Arc<Rules>,
        address: SocketAddr,
        serve: impl Future<Output = io::Result<()>> + Send + 'static,
    ) -> io::Result<Self> {
        let ((stop, stopped), rules) = (oneshot::channel::<()>(), Arc::clone(rules));
        let run = move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            let served = runtime.block_on(async {
                tokio::select! {
                    served = serve => served,
                    _ = stopped => Ok(()),
                }
            });
            // A name lookup cannot be cancelled, so do not wait for one.
            runtime.shutdown_background();
            served
        };
        let run = move || run().unwrap_or_else(|error| (rules.report)(&Failure::Stopped(error)));
        std::thread::Builder::new().name("proxy".into()).spawn(run)?;
        Ok(Self { variables: variables(address), _stop: stop })
    }
}

/// Returns the variables that lead a program to a proxy at `address`. They replace the user's own,
/// so the connector does not see the password of a company proxy.
fn variables(address: SocketAddr) -> BTreeMap<String, String> {
    let url = format!("http://{address}");
    let mut variables = BTreeMap::from([("NODE_USE_ENV_PROXY".to_owned(), "1".to_owned())]);
    for (name, value) in [
        ("HTTP_PROXY", &url),
        ("HTTPS_PROXY", &url),
        ("ALL_PROXY", &url),
        // Without this, Node would send a library's own requests to the proxy through the proxy.
        ("NO_PROXY", &address.to_string()),
    ] {
        variables.extend([name.to_owned(), name.to_lowercase()].map(|name| (name, value.clone())));
    }
    variables
}
