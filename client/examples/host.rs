//! A small MCP host. It pulls a connector, starts it, and prints the names of its tools:
//!
//! ```text
//! cargo run --no-default-features --example host -- acme/mcp/wiki:1.2.0
//! ```
//!
//! It writes the JSON-RPC messages by hand, to show all that happens. A real host would give the
//! `RunningConnector` to an MCP library, as the transport.

use std::error::Error;

use mcpdepot::{Client, ErrorKind, Event, LaunchOptions, Options, Reference, RunningConnector};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

type Connection = BufReader<RunningConnector>;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let reference: Reference = std::env::args().nth(1).ok_or("give a reference")?.parse()?;
    let client = Client::new(Options::default().on_event(|event| {
        if let Event::Warning(warning) = event {
            eprintln!("warning: {}", warning.escape_debug());
        }
    }))?;

    // Look for a newer version, but start the cached one if the registry is down.
    match client.pull(&reference).await {
        Err(error) if error.kind() != ErrorKind::Unavailable => return Err(explain(&error)),
        _ => {}
    }
    let launched = client.launch(&reference, LaunchOptions::default()).await;
    let mut connection = BufReader::new(launched.map_err(|error| explain(&error))?);

    let about = json!({ "name": "example-host", "version": "1.0.0" });
    let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": about });
    request(&mut connection, 1, "initialize", hello).await?;
    send(&mut connection, json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }))
        .await?;
    let listed = request(&mut connection, 2, "tools/list", json!({})).await?;
    for tool in listed["tools"].as_array().into_iter().flatten() {
        println!("{}", tool["name"].as_str().unwrap_or_default().escape_debug());
    }

    connection.into_inner().stop().await?;
    Ok(())
}

/// Sends a request, and skips other messages until its answer comes.
async fn request(
    connection: &mut Connection,
    id: u32,
    method: &str,
    params: Value,
) -> Result<Value, Box<dyn Error>> {
    send(connection, json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }))
        .await?;
    while let Some(line) = (&mut *connection).lines().next_line().await? {
        let mut message: Value = serde_json::from_str(&line)?;
        if message["id"] == id && message["method"].is_null() {
            return match message.get("error") {
                Some(error) => Err(format!("{method} failed: {}", error["message"]).into()),
                None => Ok(message["result"].take()),
            };
        }
    }
    Err(format!("the connector exited: {}", connection.get_ref().stderr()).into())
}

async fn send(connection: &mut Connection, message: Value) -> std::io::Result<()> {
    connection.write_all(format!("{message}\n").as_bytes()).await
}

/// The error's message, the messages of its causes, and its hint.
fn explain(error: &mcpdepot::Error) -> Box<dyn Error> {
    let causes = std::iter::successors(Some(error as &dyn Error), |&error| error.source());
    causes.map(ToString::to_string).chain(error.hint()).collect::<Vec<_>>().join(": ").into()
}
