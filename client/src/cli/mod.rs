//! The command line, with one file for each command. A command reads its input, calls one operation
//! and prints the result. No code outside this module prints.

mod admin;
mod allow;
mod approve;
mod audit;
mod authorize;
mod browser;
mod cache;
mod call;
mod completions;
mod delete;
mod diff;
mod doctor;
mod error;
mod export;
mod grant;
mod help;
mod init;
mod keygen;
mod list;
mod login;
mod logout;
mod mirror;
mod namespace;
mod project;
mod prompt;
mod publish;
mod pull;
mod recipes;
mod remove;
mod review;
mod revoke;
mod run;
mod runtime;
mod sbom;
mod search;
mod secret;
#[cfg(feature = "server")]
mod serve;
mod show;
mod sign;
mod start;
mod terminal;
mod token;
mod trust;
mod verify;
mod whoami;
mod yank;

use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use mcpdepot_manifests::Registry;

use self::error::{explain, hinted, wrong_usage};
use crate::project::EntryAction;

use self::terminal::Terminal;
use crate::account::{Account, AccountError};
use crate::client::{Client, Options};
use crate::project::update_editors_copy;
use crate::sys::{scratch, stop_signal};

const STACK_SIZE: usize = 8 << 20;

/// A package manager for MCP servers, with a registry that you can run yourself
#[derive(Parser)]
#[command(
    name = "mcpdepot",
    version,
    after_help = "Examples:
  mcpdepot serve
  mcpdepot publish recipe:memory acme/mcp/memory
  mcpdepot add acme/mcp/memory && mcpdepot sync"
)]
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
    /// Do not print progress or notes
    #[arg(long, short, global = true)]
    quiet: bool,
    /// Use only the cache, and do not contact any registry
    #[arg(long, global = true)]
    offline: bool,
    /// The registry to use when a reference does not name one [default: $MCPDEPOT_REGISTRY, then
    /// the default that `login` saved, then 127.0.0.1:5750]
    #[arg(long, global = true, value_name = "HOST")]
    registry: Option<Registry>,
    /// Use plain HTTP even for addresses that are not loopback
    #[arg(long, global = true)]
    insecure: bool,
}

#[derive(Subcommand)]
enum Command {
    Init(init::Init),
    Publish(Box<publish::Publish>),
    Recipes(recipes::Recipes),
    Yank(yank::Yank),
    Sbom(sbom::Sbom),
    Audit(audit::Audit),
    Review(review::Review),
    Approve(approve::Approve),
    Reject(approve::Reject),
    Revoke(revoke::Revoke),
    Delete(delete::Delete),
    Keygen(keygen::Keygen),
    Sign(sign::Sign),
    Export(export::Export),
    Search(search::Search),
    Pull(pull::Pull),
    Run(run::Run),
    Call(call::Call),
    Show(show::Show),
    Diff(diff::Diff),
    Doctor(doctor::Doctor),
    #[command(subcommand)]
    Secret(secret::Secret),
    Authorize(authorize::Authorize),
    Grant(grant::Grant),
    Verify(verify::Verify),
    #[command(subcommand)]
    Trust(trust::Trust),
    List(list::List),
    Remove(remove::Remove),
    #[command(subcommand)]
    Cache(cache::Cache),
    Add(project::add::Add),
    /// Remove connectors from mcpdepot.toml and mcpdepot.lock
    #[command(after_help = "Example: mcpdepot drop wiki")]
    Drop(project::change::Change),
    Sync(project::sync::Sync),
    Import(project::import::Import),
    Update(project::update::Update),
    Outdated(project::outdated::Outdated),
    /// Enable connectors that were disabled, so that `sync` adds them to your editors again
    #[command(after_help = "Example: mcpdepot enable wiki")]
    Enable(project::change::Change),
    /// Keep connectors in the project, but make `sync` leave them out of your editors
    #[command(after_help = "Example: mcpdepot disable wiki")]
    Disable(project::change::Change),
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
    Runtime(runtime::Runtime),
    Mirror(Box<mirror::Mirror>),
    #[command(subcommand)]
    Admin(admin::Admin),
    Completions(completions::Completions),
}

/// The client and the terminal, which every command needs.
struct Context {
    client: Client,
    terminal: Terminal,
}

impl Context {
    /// Connects to the default registry with the user's login, if there is one.
    async fn account(&self) -> Result<Account, AccountError> {
        self.account_at(None).await
    }

    /// Like [`Self::account`], but for `registry` if one is given.
    async fn account_at(&self, registry: Option<&Registry>) -> Result<Account, AccountError> {
        Account::at(&self.client.registries, &self.client.config.registry(registry)).await
    }
}

/// Runs the command. Exits with 0, with 1 for a failure, or with 2 for wrong usage.
pub fn main() -> ExitCode {
    // On Windows the main thread has a stack of only 1 MiB, which is too small for some commands.
    let thread = std::thread::Builder::new().name("main".into()).stack_size(STACK_SIZE);
    let outcome = thread.spawn(parse_and_run).expect("a new process can start a thread").join();
    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn parse_and_run() -> ExitCode {
    allow::refuse_detached_host();
    let Cli { flags, command } = Cli::try_parse().unwrap_or_else(|error| help::exit(error));
    let terminal = Terminal::new(flags.json, flags.quiet);
    match run(flags, command, terminal.clone()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<error::Reported>() => ExitCode::FAILURE,
        Err(error) => {
            terminal.fail(&error, explain(&error));
            ExitCode::FAILURE
        }
    }
}

fn run(flags: Flags, command: Command, terminal: Terminal) -> anyhow::Result<()> {
    let listener = terminal.clone();
    let mut options = Options::default().on_event(move |event| listener.event(event));
    (options.registry, options.offline, options.insecure) =
        (flags.registry, flags.offline, flags.insecure);
    let context = &Context { client: Client::new(options)?, terminal };

    let config = &context.client.config;
    if let Err(error) = update_editors_copy(&config.home) {
        config.reporter.warn(&format!("cannot update the editors' copy of mcpdepot: {error}"));
    }

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(async {
        if !command.must_clean_up() {
            return command.run(context).await;
        }
        // The programs that the command starts are in their own process groups, so they do not
        // receive our signals. Dropping the command's future kills them, and removes temporary files.
        let stop = stop_signal()?;
        tokio::select! {
            result = command.run(context) => result,
            () = stop => Err(anyhow::anyhow!("stopped by a signal")),
        }
    });
    // After a failure, a thread may still be waiting for a lock that nobody needs any more.
    runtime.shutdown_background();
    scratch::remove_all();
    result
}

impl Command {
    /// Whether the command starts programs or makes large temporary files.
    fn must_clean_up(&self) -> bool {
        matches!(
            self,
            Self::Publish(_)
                | Self::Pull(_)
                | Self::Run(_)
                | Self::Call(_)
                | Self::Doctor(_)
                | Self::Export(_)
                | Self::Add(_)
                | Self::Sync(_)
                | Self::Import(_)
                | Self::Diff(_)
                | Self::Show(_)
                | Self::Sbom(_)
                | Self::Audit(_)
                | Self::Review(_)
                | Self::Runtime(_)
        ) || matches!(self, Self::Admin(admin) if admin.is_backup())
    }

    async fn run(self, context: &Context) -> anyhow::Result<()> {
        match self {
            Self::Init(command) => command.run(context),
            Self::Publish(command) => command.run(context).await,
            Self::Recipes(command) => command.run(context),
            Self::Yank(command) => command.run(context).await,
            Self::Sbom(command) => command.run(context).await,
            Self::Audit(command) => command.run(context).await,
            Self::Review(command) => command.run(context).await,
            Self::Approve(command) => command.run(context).await,
            Self::Reject(command) => command.run(context).await,
            Self::Revoke(command) => command.run(context).await,
            Self::Delete(command) => command.run(context).await,
            Self::Pull(command) => command.run(context).await,
            Self::Run(command) => command.run(context).await,
            Self::Call(command) => command.run(context).await,
            Self::Show(command) => command.run(context).await,
            Self::Diff(command) => command.run(context).await,
            Self::Doctor(command) => command.run(context).await,
            Self::List(command) => command.run(context).await,
            Self::Remove(command) => command.run(context).await,
            Self::Cache(command) => command.run(context).await,
            Self::Login(command) => command.run(context).await,
            Self::Logout(command) => command.run(context).await,
            Self::Whoami(command) => command.run(context).await,
            Self::Token(command) => command.run(context).await,
            Self::Namespace(command) => command.run(context).await,
            #[cfg(feature = "server")]
            Self::Serve(command) => command.run(context).await,
            Self::Add(command) => command.run(context).await,
            Self::Drop(command) => command.run(EntryAction::Drop, context).await,
            Self::Enable(command) => command.run(EntryAction::Enable, context).await,
            Self::Disable(command) => command.run(EntryAction::Disable, context).await,
            Self::Sync(command) => command.run(context).await,
            Self::Import(command) => command.run(context).await,
            Self::Update(command) => command.run(context).await,
            Self::Outdated(command) => command.run(context).await,
            Self::Completions(command) => command.run(),
            Self::Export(command) => command.run(context).await,
            Self::Search(command) => command.run(context).await,
            Self::Keygen(command) => command.run(context),
            Self::Sign(command) => command.run(context).await,
            Self::Verify(command) => command.run(context).await,
            Self::Trust(command) => command.run(context).await,
            Self::Secret(command) => command.run(context).await,
            Self::Authorize(command) => command.run(context).await,
            Self::Grant(command) => command.run(context).await,
            Self::Runtime(command) => command.run(context).await,
            Self::Mirror(command) => command.run(context).await,
            Self::Admin(command) => command.run(context).await,
        }
    }
}
