//! Passes bytes both ways between a connector and a host.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy, split};
use tokio_util::sync::CancellationToken;

use super::dial::Stream;

/// Copies until both sides have finished. Once the connector has, it has most likely closed its
/// socket, so a host that then stays silent for `timeout` is not waited for.
pub(crate) async fn relay(
    client: impl Stream,
    host: impl Stream,
    timeout: Duration,
) -> io::Result<()> {
    let ((mut from_client, mut to_client), (from_host, mut to_host)) = (split(client), split(host));
    let (mut from_host, all_sent) = (BufReader::new(from_host), CancellationToken::new());
    let send = async {
        copy(&mut from_client, &mut to_host).await?;
        all_sent.cancel();
        to_host.shutdown().await
    };
    let receive = async {
        loop {
            let give_up = async {
                all_sent.cancelled().await;
                tokio::time::sleep(timeout).await;
            };
            let bytes = tokio::select! {
                bytes = from_host.fill_buf() => bytes?,
                () = give_up => return Err(io::ErrorKind::TimedOut.into()),
            };
            let length @ 1.. = bytes.len() else { return to_client.shutdown().await };
            to_client.write_all(bytes).await?;
            from_host.consume(length);
        }
    };
    tokio::try_join!(send, receive).map(drop)
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, duplex};

    use super::*;

    #[tokio::test]
    async fn a_host_may_answer_after_the_connector_has_finished_but_is_not_waited_for_forever() {
        let [(mut connector, client), (mut server, host)] = [(); 2].map(|()| duplex(64));
        connector.shutdown().await.unwrap();
        server.write_all(b"late").await.unwrap();
        let ended = relay(client, host, Duration::from_millis(20)).await;
        assert_eq!(ended.unwrap_err().kind(), io::ErrorKind::TimedOut);
        let mut received = String::new();
        connector.read_to_string(&mut received).await.unwrap();
        assert_eq!(received, "late");
    }
}
