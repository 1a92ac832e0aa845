//! A TCP relay on loopback that is slow, far away or unreliable.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

/// What happens to the bytes that a client sends. Responses pass unchanged.
#[derive(Clone, Copy, Default)]
pub struct Link {
    /// Each connection breaks once it has carried this many.
    pub breaks_after: Option<u64>,
    pub bytes_per_second: Option<u32>,
    pub delay: Duration,
}

impl Link {
    /// Starts the relay, and returns its address.
    pub fn to(self, target: &str) -> String {
        let (listener, target) = (TcpListener::bind("127.0.0.1:0").unwrap(), target.to_owned());
        let address = listener.local_addr().unwrap().to_string();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let server = TcpStream::connect(&target);
                thread::spawn(move || self.relay(&client, &server?));
            }
        });
        address
    }

    fn relay(self, mut client: &TcpStream, mut server: &TcpStream) -> io::Result<()> {
        [client, server].iter().try_for_each(|end| end.set_nodelay(true))?;
        let close = move || [client, server].map(|end| drop(end.shutdown(Shutdown::Both)));
        let (mut requests, mut to_server) =
            (client.take(self.breaks_after.unwrap_or(u64::MAX)), server);
        thread::scope(|scope| {
            scope.spawn(move || (io::copy(&mut server, &mut client), close()));
            let mut buffer = vec![0; 16 << 10];
            while let Ok(length @ 1..) = requests.read(&mut buffer) {
                let sending =
                    self.bytes_per_second.map(|rate| Duration::from_secs(length as u64) / rate);
                thread::sleep(self.delay + sending.unwrap_or_default());
                if to_server.write_all(&buffer[..length]).is_err() {
                    break;
                }
            }
            close();
        });
        Ok(())
    }
}
