//! The command line: one file a command, each reading its input, calling one operation and
//! rendering the result. Nothing outside this module prints.

mod admin;
mod cache;
mod init;
mod list;
mod login;
mod logout;
mod namespace;
mod publish;
mod pull;
mod remove;
#[cfg(feature = "server")]
mod serve;
mod show;
mod terminal;
mod token;
mod whoami;
mod yank;

use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};

use self::terminal::Terminal;
use crate::error::Fault;
use crate::remote::Connection;
use crate::{Client, Options, Registry};

/// A content-addressed registry for MCP connectors, and its client.
#[derive(Parser)]
#[command(name = "mcpdepot", version)]
struct Cli {
    #[command(flatten)]
    flags: Flags,
    #[command(subcommand)]
    command: Command,
}

#[derive(Args)]
#[command(next_help_heading = "Options for every command")]
struct Flags {
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
    /// Leave out progress and notes
    #[arg(long, short, global = true)]
    quiet: bool,
    /// Use the cache, and never the network
    #[arg(long, global = true)]
    offline: bool,
    /// Where a reference with no host points [default: $MCPDEPOT_REGISTRY, else the last login,
    /// else 127.0.0.1:5750]
    #[arg(long, global = true, value_name = "HOST")]
    registry: Option<Registry>,
    /// Speak plain HTTP, also off loopback
    #[arg(long, global = true)]
    insecure: bool,
}

#[derive(Subcommand)]
enum Command {
    Init(init::Init),
    Publish(publish::Publish),
    Yank(yank::Yank),
    Pull(pull::Pull),
    Show(show::Show),
    List(list::List),
    Remove(remove::Remove),
    #[command(subcommand)]
    Cache(cache::Cache),
    Login(login::Login),
    Logout(logout::Logout),
    Whoami(whoami::Whoami),
    #[command(subcommand)]
    Token(token::Token),
    #[command(subcommand)]
    Namespace(namespace::Namespace),
    #[cfg(feature = "server")]
    Serve(serve::Serve),
    #[command(subcommand)]
    Admin(admin::Admin),
}

/// What every command works with.
struct Context {
    client: Client,
    terminal: Terminal,
}

impl Context {
    /// The default registry, as whoever the user is there.
    async fn connect(&self) -> Result<Connection, Fault> {
        self.client.connect(&self.client.default_registry).await
    }
}

/// Runs the command. Exits with 0, with 1 for a failure, or with 2 for wrong usage.
pub fn main() -> ExitCode {
    let Cli { flags, command } = Cli::parse();
    let terminal = Terminal::new(flags.json, flags.quiet);
    match run(flags, command, terminal.clone()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let hint = error.chain().find_map(|cause| {
                let public = cause.downcast_ref::<crate::Error>().map(|error| &error.0);
                let stated = cause.downcast_ref::<Hinted>().map(|error| error.hint.clone());
                public.or(cause.downcast_ref()).and_then(Fault::hint).or(stated)
            });
            terminal.fail(&error, hint);
            ExitCode::FAILURE
        }
    }
}

/// A failure that a command found for itself, with what to do next.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Hinted {
    message: String,
    hint: String,
}

fn hinted(message: impl ToString, hint: impl ToString) -> anyhow::Error {
    Hinted { message: message.to_string(), hint: hint.to_string() }.into()
}

fn run(flags: Flags, command: Command, terminal: Terminal) -> anyhow::Result<()> {
    let listener = terminal.clone();
    let mut options = Options::default().on_event(move |event| listener.event(event));
    (options.registry, options.offline, options.insecure) =
        (flags.registry, flags.offline, flags.insecure);
    let context = &Context { client: Client::new(options)?, terminal };

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(async {
        match command {
            Command::Init(command) => command.run(context),
            Command::Publish(command) => command.run(context).await,
            Command::Yank(command) => command.run(context).await,
            Command::Pull(command) => command.run(context).await,
            Command::Show(command) => command.run(context).await,
            Command::List(command) => command.run(context).await,
            Command::Remove(command) => command.run(context).await,
            Command::Cache(command) => command.run(context).await,
            Command::Login(command) => command.run(context).await,
            Command::Logout(command) => command.run(context),
            Command::Whoami(command) => command.run(context).await,
            Command::Token(command) => command.run(context).await,
            Command::Namespace(command) => command.run(context).await,
            #[cfg(feature = "server")]
            Command::Serve(command) => command.run(context).await,
            Command::Admin(command) => command.run(context).await,
        }
    });
    // After a failure, a thread may still be waiting for a lock that nobody needs any more.
    runtime.shutdown_background();
    result
}
