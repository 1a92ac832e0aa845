//! Pulls a connector as an MCP host would, with neither the command line nor the server built in:
//!
//! ```text
//! cargo run --no-default-features --example pull -- acme/mcp/wiki:1.2.0
//! ```

use mcpdepot::{Client, Event, Options, Reference};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let reference: Reference = std::env::args().nth(1).ok_or("give a reference")?.parse()?;
    let client = Client::new(Options::default().on_event(|event| {
        if let Event::Warning(warning) = event {
            eprintln!("warning: {warning:?}");
        }
    }))?;

    // The files stay in the cache for at least as long as `pulled` is kept.
    let pulled = tokio::spawn(async move { client.pull(&reference).await }).await??;
    println!("{}", pulled.digest);
    println!("{}", pulled.path.display());
    Ok(())
}
