//! Finding out whether a connector would start and work, and if not, why.

use std::collections::BTreeMap;
use std::path::PathBuf;

use humantime::format_duration;
use mcpdepot_manifests::Reference;
use serde::Serialize;
use tokio::time::Instant;

use crate::diff::{self, Change};
use crate::error::{Fault, Result};
use crate::launch::variables::{Origin, Values};
use crate::launch::{Given, Surroundings};
use crate::mcp::{Listing, Terms};
use crate::pull::Pull;
use crate::{Client, Pulled, process};

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Health {
    Ready,
    NeedsSetup,
    Failing,
}

#[derive(Serialize)]
pub(crate) struct Report {
    pub reference: Reference,
    pub status: Health,
    /// What has to be set up, or why it fails.
    pub problems: Vec<String>,
    /// The end of what a failing connector wrote.
    pub output: Option<String>,
    /// Where each variable that has a value got it.
    pub variables: BTreeMap<String, Origin>,
    pub data: Option<PathBuf>,
    /// How many tools it lists now.
    pub tools: Option<usize>,
    /// How they differ from those that were recorded when it was published.
    pub changes: Vec<Change>,
}

impl Client {
    pub(crate) async fn examine(&self, reference: &Reference, given: Given) -> Report {
        let mut report = Report {
            reference: self.qualify(reference),
            status: Health::Ready,
            problems: Vec::new(),
            output: None,
            variables: BTreeMap::new(),
            data: None,
            tools: None,
            changes: Vec::new(),
        };
        match self.start_and_list(reference, given, &mut report).await {
            Ok(()) => {}
            Err(Fault::Needs(needs)) => {
                report.status = Health::NeedsSetup;
                report.problems = needs.iter().map(|need| format!("it needs {need}")).collect();
            }
            Err(fault) => {
                report.status = Health::Failing;
                report.problems = fault.causes();
                report.output = fault.output().map(str::to_owned);
            }
        }
        report
    }

    async fn start_and_list(
        &self,
        reference: &Reference,
        given: Given,
        report: &mut Report,
    ) -> Result<()> {
        let pulled =
            self.pull_with(reference, &Pull { prefer_cached: true, ..Pull::default() }).await?;
        let Pulled { connector, path, .. } = &pulled;
        let around = self.surroundings(&pulled, given)?;
        let values = Values::resolve(connector, path, &around).variables;
        report.variables = values.into_iter().map(|(name, (_, origin))| (name, origin)).collect();
        report.data = Some(around.data.clone());

        let launch = self.launch(connector, path, &around).await?;
        self.run_verify_step(&pulled, &around).await?;
        let terms = Terms::within(self.settings.probe_timeout);
        let live = self.converse(&launch, terms, Listing::of).await?.or_fail()?.tools;
        report.tools = Some(live.len());
        if let Some(recorded) = &connector.tools {
            report.changes = diff::live_tools(recorded, &live);
            for change in &mut report.changes {
                [&mut change.name, &mut change.field]
                    .into_iter()
                    .for_each(|text| *text = launch.redact(text));
                change.after.iter_mut().for_each(|value| launch.redact_json(value));
            }
        }
        Ok(())
    }

    async fn run_verify_step(&self, pulled: &Pulled, around: &Surroundings) -> Result<()> {
        let Some(step) = &pulled.connector.verify else { return Ok(()) };
        let launch = self.launch_command(step, &pulled.connector, &pulled.path, around).await?;
        let limit = self.settings.probe_timeout;
        let mut finished =
            process::run(&mut launch.command().into(), Instant::now() + limit).await?;
        let how = match finished.status {
            _ if finished.succeeded() => return Ok(()),
            Some(status) => format!("failed ({status})"),
            None => format!("did not end within {}", format_duration(limit)),
        };
        finished.stdout = launch.redact_tail(finished.stdout);
        finished.stderr = launch.redact_tail(finished.stderr);
        Err(Fault::VerifyStep { how, output: finished.output() })
    }
}
