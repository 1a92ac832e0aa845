//! `mcpdepot runtime`.

use std::path::PathBuf;

use anyhow::Context as _;
use serde_json::json;

use super::project::{ConfirmFlags, ProjectFlags, suggest_sync};
use super::prompt::read_private_key;
use super::{Context, wrong_usage};
use crate::publish::{Published, Push, RuntimeSource, Target, Targets};
use crate::runtime::RuntimeSpec;

/// Store Node or Python in a registry, for machines that have none that fits
#[derive(clap::Subcommand)]
#[command(after_help = "Example: mcpdepot runtime publish node@24")]
pub(super) enum Runtime {
    Publish(Publish),
    Pin(Pin),
}

/// Download the official builds of a runtime, check them, and upload them. Only an administrator can
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcpdepot runtime publish node@24
  mcpdepot runtime publish node@24 --from ./node-v24.1.0-linux-x64.tar.gz")]
pub(super) struct Publish {
    /// The runtime and the start of its version, such as node@24 or python@3.12
    #[arg(value_name = "NAME@VERSION")]
    spec: RuntimeSpec,
    /// A download site, or an official archive on this machine. Repeat it for several archives
    /// [default: the setting `runtime_sources`]
    #[arg(long, value_name = "URL|FILE")]
    from: Vec<String>,
    /// The platforms to download builds for [default: desktop]
    #[arg(long, value_name = "OS/CPU", value_delimiter = ',', value_parser = Target::parse)]
    platform: Vec<Targets>,
    /// Sign the runtime with the private key in this file
    #[arg(long, value_name = "KEY")]
    sign: Option<PathBuf>,
    /// Download and check the builds, without uploading anything
    #[arg(long)]
    dry_run: bool,
}

/// Make everyone in a project start its connectors with the same runtime from the registry
#[derive(clap::Args)]
#[command(after_help = "Example: mcpdepot runtime pin node@24")]
pub(super) struct Pin {
    /// The runtime and the start of its version, such as node@24 or python@3.12
    #[arg(value_name = "NAME@VERSION")]
    spec: RuntimeSpec,
    #[command(flatten)]
    project_flags: ProjectFlags,
    #[command(flatten)]
    confirm_flags: ConfirmFlags,
}

impl Runtime {
    pub(super) async fn run(self, context: &Context) -> anyhow::Result<()> {
        let Context { client, terminal } = context;
        match self {
            Self::Publish(command) => command.run(context).await,
            Self::Pin(Pin { spec, project_flags, confirm_flags }) => {
                let mut project = client.projects.open(project_flags.global, false).await?;
                let pinned = client
                    .projects
                    .pin_runtime(&mut project, &spec, &confirm_flags.dialog(terminal))
                    .await?;
                terminal.result(
                    &json!({ "reference": pinned, "digest": pinned.digest }),
                    [format!("Pinned {pinned}")],
                )?;
                suggest_sync(terminal, &project);
                Ok(())
            }
        }
    }
}

impl Publish {
    async fn run(self, Context { client, terminal }: &Context) -> anyhow::Result<()> {
        let Self { spec, from, platform, sign, dry_run } = self;
        let source = match from.iter().filter(|source| source.contains("://")).count() {
            0 if !from.is_empty() && !platform.is_empty() => {
                wrong_usage("--platform cannot be used with a file, whose name gives its platform")
            }
            0 if !from.is_empty() => {
                RuntimeSource::Archives(from.into_iter().map(Into::into).collect())
            }
            _ if from.len() > 1 => wrong_usage("--from takes either one URL, or files"),
            _ if platform.is_empty() => {
                RuntimeSource::Site(from.into_iter().next(), Target::parse("desktop")?)
            }
            _ => RuntimeSource::Site(from.into_iter().next(), platform.concat()),
        };
        let (key, failed) = (sign.as_deref().map(read_private_key).transpose()?, || {
            format!("cannot publish {spec}")
        });
        let package = client.publisher.pack_runtime(&spec, &source).await.with_context(failed)?;
        let push =
            Push { package: Some(&package), dry_run, sign_with: key.as_ref(), ..Push::default() };
        let repository = spec.language.repository(&client.config.default_registry);
        let Published { reference, digest, .. } =
            client.publisher.push(push, &repository).await.with_context(failed)?;
        let platforms = package.variants.iter().flat_map(|variant| &variant.connector.platform);
        let platforms: Vec<_> = platforms.map(ToString::to_string).collect();
        terminal.result(
            &json!({ "reference": reference, "digest": digest, "platforms": platforms }),
            [
                format!("{} {reference}", if dry_run { "Would publish" } else { "Published" }),
                format!("Digest    {digest}"),
                format!("For       {}", platforms.join(", ")),
            ],
        )
    }
}
