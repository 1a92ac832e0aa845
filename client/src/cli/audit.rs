//! `mcpdepot audit`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::ensure;
use mcpdepot_manifests::Reference;
use mcpdepot_manifests::advisory::{Finding, Severity};
use serde_json::json;

use super::project::ProjectFlags;
use super::terminal::count;
use super::{Context, hinted};
use crate::audit::{AuditOptions, Audited, Coverage, Judged};

/// Check connectors for known vulnerabilities and malware, and for revoked or yanked versions
///
/// The exit code is 1 if there is any of these, or if there are no advisories to check against.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcpdepot audit --fail-on high
  mcpdepot audit acme/mcp/wiki:1.2.0 --advisories all.zip")]
pub(super) struct Audit {
    /// The connector [default: everything in the project's mcpdepot.lock]
    #[arg(value_name = "REF", conflicts_with = "global")]
    reference: Option<Reference>,
    /// A folder or a zip of OSV records [default: the registry's copy]
    #[arg(long, value_name = "PATH")]
    advisories: Option<PathBuf>,
    /// Fail only for findings of at least this severity: low, medium, high or critical. Malware and
    /// unrated findings always count
    #[arg(long, value_name = "SEVERITY")]
    fail_on: Option<Severity>,
    #[command(flatten)]
    project_flags: ProjectFlags,
}

impl Audit {
    pub(super) async fn run(self, Context { client, terminal }: &Context) -> anyhow::Result<()> {
        let (auditor, connectors) = match &self.reference {
            Some(reference) => client.projects.audit_one(reference)?,
            None => client
                .projects
                .audit_lock(&client.projects.open(self.project_flags.global, false).await?)?,
        };
        let options =
            AuditOptions { advisories: self.advisories.as_deref(), fail_on: self.fail_on };
        let all = auditor.audit(connectors, &options).await?;
        let result = json!({ "passed": all.iter().all(Audited::passes), "connectors": all });
        terminal.result(&result, all.iter().flat_map(lines))?;

        let sources: BTreeSet<_> =
            all.iter().filter_map(|one| one.advisories.as_ref()).map(source).collect();
        sources.iter().for_each(|source| terminal.note(source));
        if all.is_empty() {
            terminal.note("The project has no connectors.");
        } else if all.iter().any(|audited| audited.advisories.is_none()) {
            return Err(hinted(
                "there are no advisories to check against",
                "pass --advisories with a folder or a zip of OSV records for npm or PyPI, or ask the \
                 registry's administrator to run `mcpdepot admin advisories import`",
            ));
        }
        let failed = all.iter().filter(|audited| !audited.passes()).count();
        ensure!(failed == 0, "{failed} of {} did not pass", count(all.len(), "connector"));
        Ok(())
    }
}

fn source(Coverage { source, newest, .. }: &Coverage) -> String {
    let newest = newest.map(|time| format!(", and the newest is from {time}")).unwrap_or_default();
    format!("The advisories are from {source}{newest}.")
}

fn lines(audited: &Audited) -> Vec<String> {
    let Audited {
        reference,
        revoked,
        yanked,
        packages,
        advisories,
        findings,
        unchecked,
        error,
        ..
    } = audited;
    let mut name = reference.clone();
    name.digest.take_if(|_| reference.tag.is_some());
    let summary = match (advisories, findings.len()) {
        _ if error.is_some() => "not checked".to_owned(),
        _ if revoked.is_some() => "revoked".to_owned(),
        (None, _) => format!("{}, not checked against advisories", count(*packages, "package")),
        (Some(_), 0) if unchecked.is_empty() => {
            format!("no finding in {}", count(*packages, "package"))
        }
        (Some(_), 0) => {
            format!("only partly checked, with no finding in {}", count(*packages, "package"))
        }
        (Some(_), found) => {
            format!("{} in {}", count(found, "finding"), count(*packages, "package"))
        }
    };
    let yanked =
        yanked.iter().map(|why| format!("yanked: {why}").trim_end_matches(": ").to_owned());
    let details = (error.iter().chain(revoked).cloned().chain(yanked))
        .chain(findings.iter().flat_map(judged))
        .chain(unchecked.iter().map(|gap| format!("not checked: {gap}")));
    [format!("{name}: {summary}")]
        .into_iter()
        .chain(details.map(|line| format!("  {line}")))
        .collect()
}

fn judged(Judged { finding, accepted, fails }: &Judged) -> Vec<String> {
    let verdict = match accepted {
        Some(_) if finding.malware => Some("malware cannot be accepted".to_owned()),
        Some(accepted) if accepted.has_expired() => {
            Some(format!("its acceptance expired on {}", accepted.expires))
        }
        Some(accepted) => Some(format!("accepted until {}: {}", accepted.expires, accepted.reason)),
        None => (!fails).then(|| "below --fail-on".to_owned()),
    };
    describe(finding).into_iter().chain(verdict.map(|verdict| format!("  {verdict}"))).collect()
}

/// The finding on one line, followed by its summary if it has one.
pub(super) fn describe(finding: &Finding) -> Vec<String> {
    let fix =
        finding.fixed.as_ref().map(|version| format!(", fixed in {version}")).unwrap_or_default();
    let summary = (!finding.summary.is_empty()).then(|| format!("  {}", finding.summary));
    [format!("{finding}{fix}")].into_iter().chain(summary).collect()
}
