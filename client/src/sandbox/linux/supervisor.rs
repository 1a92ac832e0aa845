//! Answers the `connect` calls of a connector that is limited to a list of hosts.
//!
//! The connector's own socket is never connected. It is replaced with one that we have connected:
//! to the proxy over loopback, to our resolver, or to a Unix socket that was granted. So a client
//! that ignores the proxy variables works too, and no user namespace is needed.

use std::ffi::OsStr;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mcpdepot_manifests::connector::{LOCALHOST, WEB_PORTS};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::net::sockopt::socket_domain;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use tokio::net::{TcpStream, UnixDatagram};

use super::notify::{Call, Listener};
use super::resolver::{self, Resolver, is_name_server};
use crate::sandbox::proxy::{Destination, Failure, Protocol, Proxy, Rules, http, relay};

/// The address that the connector is told its proxy has. Nothing listens there, so no other program
/// can use the proxy.
const PROXY_ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::new(198, 18, 0, 1)), 3128);

/// Starts a proxy for one connector, which may also connect to the Unix sockets under `sockets`.
/// Returns the channel on which the connector's process must send its seccomp listener.
pub(super) fn start(rules: &Arc<Rules>, sockets: Vec<PathBuf>) -> io::Result<(Proxy, UnixStream)> {
    let (ours, theirs) = UnixStream::pair()?;
    let resolver = Arc::new(Resolver::new(Arc::clone(rules)));
    let loopback = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let supervisor = Supervisor { rules: Arc::clone(rules), resolver, sockets, loopback };
    let mut proxy = Proxy::start(rules, PROXY_ADDRESS, supervisor.serve(ours))?;
    proxy.variables.extend(resolver::VARIABLES.map(|(name, value)| (name.into(), value.into())));
    Ok((proxy, theirs))
}

struct Supervisor {
    rules: Arc<Rules>,
    resolver: Arc<Resolver>,
    sockets: Vec<PathBuf>,
    /// Used only to make pairs of sockets. With a new listener for each, a busy connector would use
    /// up the machine's ports, because each stays taken for a minute.
    loopback: TcpListener,
}

/// The address in a `connect` call.
enum Address {
    Ip(SocketAddr),
    Path(PathBuf),
    Other,
}

impl Supervisor {
    async fn serve(self, channel: UnixStream) -> io::Result<()> {
        let Some(listener) = Listener::receive(channel).await? else { return Ok(()) };
        while let Some(call) = listener.next().await? {
            let result = match call.number() {
                libc::SYS_connect => self.connect(&call).map(|()| 0),
                libc::SYS_socket => udp_stand_in(&call),
                _ => self.listen(&call).map(|()| 0),
            };
            call.answer(result);
            // A connector that calls without a pause must not starve its own connections.
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    fn refuse(&self, failure: Failure) -> io::Error {
        (self.rules.report)(&failure);
        Errno::ACCESS.into()
    }

    /// Lets the connector listen on a Unix socket, which Landlock has let it create. If it listened
    /// on a port, any host could connect to it.
    fn listen(&self, call: &Call<'_>) -> io::Result<()> {
        let socket = call.descriptor(0).ok();
        match socket.filter(|socket| socket_domain(socket) == Ok(AddressFamily::UNIX)) {
            Some(socket) => Ok(rustix::net::listen(socket, call.integer(1))?),
            None => Err(self.refuse(Failure::Listening)),
        }
    }

    fn connect(&self, call: &Call<'_>) -> io::Result<()> {
        let descriptor = call.integer(0);
        let (flags, is_tcp) = inspect(call, descriptor)?;
        let address = match address_in(call) {
            // A hardened system lets no process read another's memory. Clients that use the proxy
            // still work there, if every connection leads to it.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                (self.rules.report)(&Failure::Unreadable);
                Address::Ip(PROXY_ADDRESS)
            }
            address => address?,
        };
        let connected = match address {
            Address::Path(path) => self.granted_socket(&call.process_file("cwd").join(path))?,
            Address::Ip(address) if is_tcp => self.tcp(address)?,
            Address::Ip(address) if is_name_server(address) => {
                let (ours, theirs) = rustix::net::socketpair(
                    AddressFamily::UNIX,
                    SocketType::SEQPACKET,
                    SocketFlags::CLOEXEC | SocketFlags::NONBLOCK,
                    None,
                )?;
                let ours = UnixDatagram::from_std(ours.into())?;
                self.spawn(Arc::clone(&self.resolver).serve_datagrams(ours)).map(|()| theirs)?
            }
            // This is not reported, because resolvers connect UDP sockets only to sort addresses.
            Address::Ip(_) | Address::Other => return Err(Errno::ACCESS.into()),
        };
        call.give(connected, Some(descriptor), flags).map(drop)
    }

    fn spawn(&self, connection: impl Future<Output = ()> + Send + 'static) -> io::Result<()> {
        self.rules.spawn(connection).map_err(|_| Errno::MFILE.into())
    }

    /// Returns a socket that behaves as if it were connected to `address`.
    fn tcp(&self, address: SocketAddr) -> io::Result<OwnedFd> {
        let (rules, (ours, theirs)) = (Arc::clone(&self.rules), loopback_pair(&self.loopback)?);
        if address == PROXY_ADDRESS {
            return self.spawn(http::serve(rules, ours)).map(|()| theirs);
        }
        match self.destination(address) {
            Ok(destination) => {
                // A client that ignores the proxy variables would not use a company proxy either.
                // But for the web, that may be the only way out of the company's network.
                let is_web = WEB_PORTS.contains(&address.port());
                let protocol = if is_web { Protocol::Tunnel } else { Protocol::Tcp };
                self.spawn(join(rules, ours, destination, protocol))?;
            }
            Err(_) if is_name_server(address) => {
                self.spawn(Arc::clone(&self.resolver).serve_stream(ours))?;
            }
            Err(failure) => return Err(self.refuse(failure)),
        }
        Ok(theirs)
    }

    /// Returns the allowed destination that `address` stands for.
    fn destination(&self, address: SocketAddr) -> Result<Destination, Failure> {
        let (names, policy) = (self.resolver.names_of(address.ip()), &self.rules.policy);
        let at = |host| Destination { host, port: address.port() };
        // `localhost` is preferred to its addresses, because a client tries the other one only if
        // `connect` fails, and ours does not.
        let is_local = LOCALHOST.contains(&address.ip());
        let mut hosts = names.clone();
        hosts.insert(usize::from(is_local), address.ip().into());
        let allowed = hosts.into_iter().map(at).find(|known| policy.check(known).is_ok());
        let named = names.into_iter().next().filter(|_| !is_local);
        let destination = allowed.unwrap_or_else(|| at(named.unwrap_or(address.ip().into())));
        policy.check(&destination).map(|()| destination)
    }

    /// Connects to the Unix socket at `path`, if that is granted.
    fn granted_socket(&self, path: &Path) -> io::Result<OwnedFd> {
        // The check and the connection both use this handle, so swapping a link changes nothing.
        let handle = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        let opened = format!("/proc/self/fd/{}", handle.as_raw_fd());
        let real = std::fs::read_link(&opened)?;
        if !self.sockets.iter().any(|granted| real.starts_with(granted)) {
            return Err(Errno::ACCESS.into());
        }
        let socket = unix_socket(SocketType::STREAM)?;
        rustix::net::connect(&socket, &SocketAddrUnix::new(opened)?)?;
        Ok(socket)
    }
}

/// Joins `client` to `destination`. The connector's `connect` has returned already, because it must
/// not block, so a failure shows as a reset.
async fn join(rules: Arc<Rules>, mut client: TcpStream, to: Destination, protocol: Protocol) {
    let relayed = match rules.connect(&to, protocol).await {
        Ok(host) => relay(&mut client, host.stream, rules.timeout).await.is_ok(),
        Err(_) => false,
    };
    if !relayed {
        drop(client.set_zero_linger());
    }
}

fn unix_socket(kind: SocketType) -> io::Result<OwnedFd> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    Ok(rustix::net::socket_with(AddressFamily::UNIX, kind, flags, None)?)
}

/// Answers a request for a UDP socket with one that keeps packets apart too, but that can send only
/// to where it is connected. A real one could send anywhere, with no `connect` for us to see.
fn udp_stand_in(call: &Call<'_>) -> io::Result<RawFd> {
    // A socket's flags have the same values as a file's.
    let flags = OFlags::from_bits_truncate(call.integer(1).cast_unsigned());
    call.give(unix_socket(SocketType::SEQPACKET)?, None, flags)
}

/// Returns our end and the connector's end of a new TCP connection over loopback.
fn loopback_pair(listener: &TcpListener) -> io::Result<(TcpStream, OwnedFd)> {
    // Close the connections that other programs have made, so that there is room for ours.
    listener.set_nonblocking(true)?;
    while listener.accept().is_ok() {}
    listener.set_nonblocking(false)?;
    let theirs = std::net::TcpStream::connect(listener.local_addr()?)?;
    let ours = loop {
        match listener.accept()? {
            (ours, peer) if peer == theirs.local_addr()? => break ours,
            _another_program => {}
        }
    };
    [&ours, &theirs].into_iter().try_for_each(|end| end.set_nodelay(true))?;
    ours.set_nonblocking(true)?;
    Ok((TcpStream::from_std(ours)?, theirs.into()))
}

/// Returns the flags of one of the caller's descriptors, and whether it is a TCP socket.
fn inspect(call: &Call<'_>, descriptor: RawFd) -> io::Result<(OFlags, bool)> {
    let mut protocol = [0; 32];
    let socket = call.process_file(&format!("fd/{descriptor}"));
    rustix::fs::getxattr(socket, "system.sockprotoname", &mut protocol)?;
    let details = std::fs::read_to_string(call.process_file(&format!("fdinfo/{descriptor}")))?;
    let flags = details.lines().find_map(|line| line.strip_prefix("flags:"));
    let flags = flags.and_then(|octal| u32::from_str_radix(octal.trim(), 8).ok());
    Ok((OFlags::from_bits_truncate(flags.ok_or(Errno::BADF)?), protocol.starts_with(b"TCP")))
}

/// Reads the `sockaddr` of a `connect` call.
fn address_in(call: &Call<'_>) -> io::Result<Address> {
    let mut bytes = [0; size_of::<libc::sockaddr_storage>()];
    let length = usize::try_from(call.integer(2)).map_err(|_| Errno::INVAL)?;
    call.read(1, bytes.get_mut(..length).ok_or(Errno::INVAL)?)?;
    let with_port = |address: IpAddr| {
        Address::Ip((address.to_canonical(), u16::from_be_bytes([bytes[2], bytes[3]])).into())
    };
    match i32::from(u16::from_ne_bytes([bytes[0], bytes[1]])) {
        libc::AF_INET => Ok(with_port(std::array::from_fn::<_, 4, _>(|at| bytes[4 + at]).into())),
        libc::AF_INET6 => Ok(with_port(std::array::from_fn::<_, 16, _>(|at| bytes[8 + at]).into())),
        // A name that starts with a zero byte is an abstract socket, which cannot be granted.
        libc::AF_UNIX if bytes[2] != 0 => {
            let path = bytes[2..].split(|byte| *byte == 0).next().unwrap_or_default();
            Ok(Address::Path(OsStr::from_bytes(path).into()))
        }
        _ => Ok(Address::Other),
    }
}
