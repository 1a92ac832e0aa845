//! `mcpdepot doctor`.

use std::time::Duration;

use anyhow::{bail, ensure};
use mcpdepot_manifests::diff;

use super::Context;
use super::allow::describe_grants;
use super::project::import::unmanaged_lines;
use super::start::{ConnectorArg, LaunchFlags};
use super::terminal::{count, quoted};
use crate::config::short;
use crate::run::{Health, Refused, Report, ValueSource};
use crate::sandbox::SandboxStatus;
use crate::trust::{Policy, PolicyFile, TrustedKey};

/// Start each cached connector, and report whether it is ready or what it is missing
///
/// This also tests whether the sandbox works on this machine, shows the company's policy, and lists
/// the entries in your editors that mcpdepot does not manage or that hold keys in plain text.
#[derive(clap::Args)]
#[command(after_help = "Example: mcpdepot doctor acme/mcp/wiki")]
pub(super) struct Doctor {
    /// Check only this connector, or a folder such as ./my-server
    #[arg(value_name = "REF|DIR")]
    subject: Option<ConnectorArg>,
    #[command(flatten)]
    launch_flags: LaunchFlags,
}

impl Doctor {
    pub(super) async fn run(self, Context { client, terminal }: &Context) -> anyhow::Result<()> {
        let Policy(policy) = Policy::load()?;
        let unmanaged = if self.subject.is_none() { unmanaged_lines(client)? } else { Vec::new() };
        let subjects = match self.subject {
            Some(subject) => vec![subject],
            None => client
                .projects
                .cached_to_check()
                .await?
                .into_iter()
                .map(ConnectorArg::Published)
                .collect(),
        };
        let sandbox = client.launcher.test_sandbox().await?;
        match &sandbox {
            SandboxStatus::Enforced => terminal.note(
                "The sandbox works: a confined program could read a granted file, and not another.",
            ),
            SandboxStatus::Unavailable => terminal
                .note("This system has no sandbox, so a connector's permissions are not enforced."),
            SandboxStatus::Broken { .. } => {}
        }
        if subjects.is_empty() {
            terminal.note("The cache is empty. To add a connector, run `mcpdepot pull REF`.");
        }
        let (options, mut reports) = (self.launch_flags.launch_options(client)?, Vec::new());
        for subject in &subjects {
            let report = match subject {
                ConnectorArg::Published(reference) => {
                    client.projects.examine(reference, options.clone()).await
                }
                folder => {
                    client
                        .launcher
                        .examine_folder(folder.pull_to_start(client).await?, options.clone())
                        .await
                }
            };
            reports.push(Report {
                sandbox: Some(sandbox.clone()),
                policy: policy.clone(),
                ..report
            });
        }
        terminal.result(
            &reports,
            policy.iter().flat_map(policy_lines).chain(reports.iter().flat_map(lines)),
        )?;
        unmanaged.iter().for_each(|line| terminal.preview(line));
        if let SandboxStatus::Broken { problem } = sandbox {
            bail!("the sandbox does not work on this machine: {problem}");
        }
        let unready = reports.iter().filter(|report| report.status != Health::Ready).count();
        ensure!(unready == 0, "{unready} of {} cannot be used", count(reports.len(), "connector"));
        Ok(())
    }
}

fn policy_lines(policy: &PolicyFile) -> Vec<String> {
    let list =
        |items: Vec<String>| if items.is_empty() { "none".to_owned() } else { items.join(", ") };
    let key = |TrustedKey { key, path, .. }: &TrustedKey| {
        path.clone().unwrap_or(short(&key.fingerprint()).into())
    };
    let flag = |is_set: bool| is_set.then(|| "true".to_owned());
    let age = |age: Option<Duration>| age.map(|age| humantime::format_duration(age).to_string());
    let rules = [
        (
            "allowed_registries",
            policy
                .allowed_registries
                .as_ref()
                .map(|all| list(all.iter().map(ToString::to_string).collect())),
        ),
        (
            "require_signature",
            (!policy.keys.is_empty()).then(|| list(policy.keys.iter().map(key).collect())),
        ),
        ("require_confinement", flag(policy.require_confinement)),
        ("min_release_age", age(policy.min_release_age)),
        ("max_revocation_age", age(policy.max_revocation_age)),
        ("allow_folders", policy.allow_folders.map(|allowed| allowed.to_string())),
    ];
    let rules = rules.into_iter().filter_map(|(name, value)| Some(format!("  {name}: {}", value?)));
    [format!("The policy in {} is in force.", policy.file.display())]
        .into_iter()
        .chain(rules)
        .collect()
}

fn lines(report: &Report) -> Vec<String> {
    let status = match report.status {
        Health::Ready => format!("ready, with {}", count(report.tools.unwrap_or(0), "tool")),
        Health::NeedsSetup => "needs set-up".to_owned(),
        Health::Failing => "failing".to_owned(),
    };
    let mut details = report.problems.clone();
    details.extend(report.output.iter().flat_map(|output| quoted(output)));
    details.extend(report.variables.iter().map(|(name, origin)| match origin {
        ValueSource::Flag => format!("{name} is from --env"),
        ValueSource::Environment => format!("{name} is from the environment"),
        ValueSource::Vault => format!("{name} is from the vault"),
        ValueSource::EnvFile => format!("{name} is from --env-file"),
        ValueSource::Default => format!("{name} has its default"),
    }));
    details.extend(report.data.iter().map(|folder| format!("its data is in {}", folder.display())));
    let state = match report.sandbox {
        Some(SandboxStatus::Unavailable) => "its permissions are not enforced",
        _ => "it is confined",
    };
    details.extend(
        report.confined.iter().map(|grants| format!("{state}: {}", describe_grants(grants))),
    );
    for Refused { host, reason, at, remedy } in &report.refused {
        let at = humantime::format_rfc3339_seconds(*at);
        details.push(format!("it was refused {host} at {at}, because {reason}"));
        details.extend(remedy.iter().map(|command| format!("  to allow it, run `{command}`")));
    }
    if !report.changes.is_empty() {
        details.push("its tools differ from those that were recorded:".to_owned());
        details.extend(diff::lines(&report.changes));
    }
    let heading = format!("{}: {status}", report.reference);
    std::iter::once(heading).chain(details.iter().map(|line| format!("  {line}"))).collect()
}
