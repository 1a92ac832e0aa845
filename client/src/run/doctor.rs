//! Checks whether a connector starts and works, and reports why if it does not.

use std::collections::BTreeMap;
use std::path::PathBuf;

use humantime::format_duration;
use mcpdepot_manifests::connector::Listed;
use mcpdepot_manifests::diff::{self, Change, ChangeKind};
use serde::Serialize;
use tokio::time::Instant;

use super::error::{Result, RunError};
use super::plan::{LaunchContext, LaunchOptions, MissingRequirement, ValueSource, Values};
use super::{Launcher, Refused};
use crate::config::Explain;
use crate::pull::Pulled;
use crate::sandbox::{Prepared, SandboxStatus, self_test};
use crate::sys::{create_private_folder, process, writable_or_substitute};
use crate::trust::PolicyFile;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Health {
    Ready,
    NeedsSetup,
    Failing,
}

#[derive(Serialize)]
pub(crate) struct Report {
    /// The connector's reference, or the path of a folder.
    pub reference: String,
    pub status: Health,
    /// What the user has to set up, or why the connector fails.
    pub problems: Vec<String>,
    /// The end of the connector's output, if it failed.
    pub output: Option<String>,
    /// The source of each variable that has a value.
    pub variables: BTreeMap<String, ValueSource>,
    pub data: Option<PathBuf>,
    /// Everything that the connector is granted, if it runs confined.
    pub confined: Option<Vec<String>>,
    /// The hosts that the connector was recently refused, and still would be.
    pub refused: Vec<Refused>,
    /// The result of trying the sandbox on this machine.
    pub sandbox: Option<SandboxStatus>,
    /// The policy files in force on this machine.
    pub policy: Vec<PolicyFile>,
    /// The number of tools that the connector currently lists.
    pub tools: Option<usize>,
    /// How the current tools differ from the recorded ones.
    pub changes: Vec<Change>,
}

impl Report {
    pub(crate) fn new(reference: &impl ToString) -> Self {
        Self {
            reference: reference.to_string(),
            status: Health::Ready,
            problems: Vec::new(),
            output: None,
            variables: BTreeMap::new(),
            data: None,
            confined: None,
            refused: Vec::new(),
            sandbox: None,
            policy: Vec::new(),
            tools: None,
            changes: Vec::new(),
        }
    }

    /// Records that the connector lacks something that the user has to provide.
    pub(crate) fn needs_setup(&mut self, needs: &[MissingRequirement]) {
        self.status = Health::NeedsSetup;
        self.problems = needs.iter().map(|need| format!("it {}", need.with_remedy())).collect();
    }

    /// Records any other reason why the connector cannot be used.
    pub(crate) fn fail(&mut self, error: &impl Explain) {
        (self.status, self.problems) = (Health::Failing, error.messages());
        self.output = error.explain().output;
    }
}

impl Launcher {
    /// Tries the sandbox on this machine.
    pub(crate) async fn test_sandbox(&self) -> Result<SandboxStatus> {
        let scratch = writable_or_substitute(&self.config.home.temporary())?;
        create_private_folder(&scratch)?;
        Ok(self_test(&scratch).await?)
    }

    /// Reports whether a connector that was packed from a folder starts and works.
    pub(crate) async fn examine_folder(&self, pulled: Pulled, options: LaunchOptions) -> Report {
        let mut report = Report::new(&pulled.identity);
        match self.examine(pulled, options, &mut report).await {
            Ok(()) => {}
            Err(RunError::Needs(needs)) => report.needs_setup(&needs),
            Err(error) => report.fail(&error),
        }
        report
    }

    /// Starts a connector and lists its tools. If a step fails, `report` keeps what the earlier
    /// steps found.
    pub(crate) async fn examine(
        &self,
        pulled: Pulled,
        options: LaunchOptions,
        report: &mut Report,
    ) -> Result<()> {
        let Pulled { connector, path, .. } = &pulled;
        let context = self.launch_context(&pulled, options).await?;
        let values = Values::resolve(path, &context);
        report.variables =
            values.variables.iter().map(|(name, (_, origin))| (name.clone(), *origin)).collect();
        report.data = connector.remote.is_none().then(|| context.data.clone());
        report.confined = context.access.grants();

        let live = self.verify_and_list_tools(&pulled, &context).await;
        if let Some(limited) = context.access.permissions.as_ref().filter(|all| !all.network) {
            report.refused = context.network_log.recent(&values.host_policy(limited, drop)?)?;
        }
        let live = live?;
        report.tools = Some(live.len());
        if connector.remote.is_none() {
            report
                .changes
                .extend(connector.tools.iter().flat_map(|tools| diff::live_tools(tools, &live)));
            return Ok(());
        }
        let record = self.record_of(&pulled.identity, connector);
        let Some(recorded) = record.tools()? else { return record.accept(&live) };
        report.changes = diff::live_tools(&recorded, &live);
        match report.changes.iter().all(|change| change.change == ChangeKind::Removed) {
            true => Ok(()),
            false => Err(RunError::Needs(vec![MissingRequirement::Acceptance(pulled.identity)])),
        }
    }

    async fn verify_and_list_tools(
        &self,
        pulled: &Pulled,
        context: &LaunchContext,
    ) -> Result<Vec<Listed>> {
        let launch = self.plan(&pulled.connector, &pulled.path, context).await?.unfiltered();
        self.run_verify_step(pulled, context).await?;
        self.live_tools(&launch).await
    }

    async fn run_verify_step(&self, pulled: &Pulled, context: &LaunchContext) -> Result<()> {
        let Some(step) = &pulled.connector.verify else { return Ok(()) };
        let program = self.program(step, &pulled.connector, &pulled.path, context).await?;
        let limit = self.config.settings.probe_timeout;
        let Prepared { command, proxy: _running } = program.prepare()?;
        let mut finished = process::run(command.into(), Instant::now() + limit).await?;
        let outcome = match finished.status {
            _ if finished.succeeded() => return Ok(()),
            Some(status) => format!("failed ({status})"),
            None => format!("did not finish within {}", format_duration(limit)),
        };
        finished.stdout = program.secrets.redact_tail(finished.stdout);
        finished.stderr = program.secrets.redact_tail(finished.stderr);
        Err(RunError::VerifyStep { outcome, output: finished.output() })
    }
}
