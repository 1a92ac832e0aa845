//! `mcpdepot add`.

use mcpdepot_manifests::Reference;
use mcpdepot_manifests::version::Requirement;
use serde_json::{Value, json};

use super::{ConfirmFlags, ProjectFlags, suggest_sync, version};
use crate::cli::allow::Allow;
use crate::cli::start::assignment;
use crate::cli::{Context, wrong_usage};
use crate::project::{Addition, ProjectError, Setup};

/// Add connectors to mcpdepot.toml, and pin their versions in mcpdepot.lock
///
/// If you name a version, as in REF:1.2.0, that version is locked, and `update` can later move to
/// any compatible version. To stay on one version, write REF@=1.2.0. Afterwards, run `sync` to
/// update your editors' settings.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcpdepot add acme/mcp/git acme/mcp/wiki@=1.2.0
  mcpdepot add acme/mcp/files --allow-write . -- .")]
pub(in crate::cli) struct Add {
    /// The connectors to add. Each can have a version requirement, as in REF@1.2 or REF@=1.2.3
    #[arg(value_name = "REF", required = true, value_parser = with_requirement)]
    references: Vec<(Reference, Option<Requirement>)>,
    /// The connector's name in your editors' settings [default: the last part of its reference]
    #[arg(long)]
    name: Option<String>,
    /// Set an environment variable for the connector. For a secret, use `secret set` instead
    #[arg(long, value_name = "NAME=VALUE", value_parser = plain_variable)]
    env: Vec<(String, String)>,
    /// Arguments to pass to the connector. You can use ${project}, ${home} and ${data} in these, in
    /// --env and in the --allow-* paths
    #[arg(last = true, value_name = "ARGS")]
    args: Vec<String>,
    #[command(flatten)]
    project_flags: ProjectFlags,
    #[command(flatten)]
    confirm_flags: ConfirmFlags,
    #[command(flatten)]
    allow: Allow,
    /// Run the connector in a sandbox, even if it declares no permissions
    #[arg(long)]
    sandbox: bool,
    /// Run the connector in a sandbox, and do not start it on a system that cannot enforce every rule
    #[arg(long)]
    require_sandbox: bool,
}

fn with_requirement(text: &str) -> anyhow::Result<(Reference, Option<Requirement>)> {
    match text
        .split_once('@')
        .filter(|(_, rest)| !rest.to_lowercase().starts_with("sha") && !text.starts_with("npm:"))
    {
        None => Ok((text.parse()?, None)),
        Some((name, "latest")) => Ok((name.parse()?, None)),
        Some((name, requirement)) => {
            let reference: Reference = name.parse()?;
            anyhow::ensure!(
                reference.tag.is_none(),
                "give a tag or a version requirement, not both"
            );
            Ok((reference, Some(requirement.parse()?)))
        }
    }
}

fn plain_variable(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = assignment(text)?;
    Ok((name, value.ok_or("expected NAME=VALUE; to store a secret, use `mcpdepot secret set`")?))
}

impl Add {
    pub(in crate::cli) async fn run(
        self,
        Context { client, terminal }: &Context,
    ) -> anyhow::Result<()> {
        let setup = Setup {
            args: self.args,
            env: self.env.into_iter().collect(),
            permissions: self.allow.as_typed(self.sandbox),
            require_sandbox: self.require_sandbox,
        };
        if self.references.len() > 1
            && (self.name.is_some() || !setup.args.is_empty() || !setup.env.is_empty())
        {
            wrong_usage(
                "--name, --env and arguments can be used only when you add one connector at a time",
            );
        }
        let addition = |(reference, requirement)| Addition {
            reference,
            requirement,
            name: self.name.clone(),
            setup: setup.clone(),
        };
        let additions = self.references.into_iter().map(addition).collect();
        let mut project = client.projects.open(self.project_flags.global, true).await?;
        let steps = match client
            .projects
            .add(&mut project, additions, &self.confirm_flags.dialog(terminal))
            .await
        {
            Err(error @ ProjectError::SameName(_)) => wrong_usage(error),
            steps => steps?,
        };
        let result = steps.iter().map(
            |step| json!({ "name": step.name, "reference": step.to, "digest": step.to.digest }),
        );
        terminal.result(
            &result.collect::<Value>(),
            steps.iter().map(|step| format!("Added {} {}", step.name, version(&step.to))),
        )?;
        suggest_sync(terminal, &project);
        Ok(())
    }
}
