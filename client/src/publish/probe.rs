//! The probe: a test start of a packed connector, done as on a user's machine. It checks that the
//! connector starts, and lists its tools, prompts and resources.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use mcpdepot_manifests::connector::{Connector, HostSet, Listed};
use mcpdepot_manifests::graph::Source;
use mcpdepot_manifests::oci::Manifest;
use serde_json::json;
use tokio::time::Instant;

use super::error::Result;
use crate::cache::{Cache, IntegrityCheck};
use crate::config::Config;
use crate::pull::{Assembler, PullError, PullOptions};
use crate::run::{
    Handshake, LaunchContext, LaunchOptions, LaunchPlan, Launcher, Listing, McpError, NetworkLog,
    SessionOptions,
};
use crate::sandbox::Prepared;
use crate::sys::{process, rename, shell_word, tree};

/// How long to wait for the newer handshake. An older server may never answer it, and that is not
/// an error.
const DISCOVER_TIMEOUT: Duration = Duration::from_secs(3);
/// How long to watch a server for the hosts that it asks for.
const OBSERVE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a server that writes text to stdout gets to finish that text.
const USAGE_TIMEOUT: Duration = Duration::from_secs(3);
/// Enough of a server's stderr to hold a message that comes before a long usage text.
const STDERR_SIZE: usize = 256 * 1024;

fn within(limit: Duration) -> SessionOptions {
    SessionOptions { stderr_size: STDERR_SIZE, ..SessionOptions::within(limit) }
}

#[derive(Clone, Copy)]
pub(super) struct Probe<'a> {
    pub config: &'a Config,
    pub launcher: &'a Launcher,
    pub source: &'a dyn Source<PullError>,
    pub manifest: &'a Manifest,
    pub options: &'a LaunchOptions,
}

/// What a server did in one start that had a proxy.
pub(super) struct Observed {
    /// The folder that it was unpacked in.
    pub root: PathBuf,
    /// The number of tools that it listed, if it got that far.
    pub tools: Option<usize>,
    /// What it printed, and the error if it failed.
    pub output: String,
    /// The hosts that it was refused.
    pub hosts: Vec<String>,
    /// Whether it tried to listen on a port.
    pub listens: bool,
}

impl Probe<'_> {
    /// Records the server's tools, prompts and resources in `connector`. The digest must cover only
    /// what is the same on every machine, so this starts the server twice, in different folders and
    /// with different dummy secrets, and compares the results.
    ///
    /// Also returns the hosts that the server tried to reach, whether or not it started.
    pub(super) async fn record(
        &self,
        cache: &Cache,
        connector: &mut Connector,
    ) -> Result<(Result<()>, Vec<String>)> {
        let scratch = tempfile::tempdir_in(cache.tmp()?)?;
        let mut recorded = self.record_in(scratch.path(), connector, false).await;
        let has_network = self.options.grants.as_ref().is_some_and(|grants| grants.network);
        let has_list = connector.permissions.as_ref().is_some_and(|all| !all.hosts.is_empty());
        // A proxy could change what the server lists, so it gets one only in a further start.
        let last = ["another", "one"].map(|name| scratch.path().join(name));
        let mut hosts = Vec::new();
        if let Some(last) = last.iter().find(|folder| folder.exists() && (has_list || !has_network))
        {
            let limit = OBSERVE_TIMEOUT.min(self.config.settings.probe_timeout);
            if let Ok(start) = self.observe(last, limit).await {
                // Some servers keep retrying a name that does not resolve, but go on when refused.
                if recorded.is_err() && start.tools.is_some() && !start.hosts.is_empty() {
                    let again = tempfile::tempdir_in(cache.tmp()?)?;
                    recorded = self.record_in(again.path(), connector, true).await;
                }
                hosts = start.hosts;
            }
        }
        self.report_hosts(&hosts, connector);
        Ok((recorded, hosts))
    }

    /// Starts the server once, with a proxy and with empty folders inside `scratch`.
    pub(super) async fn observe(&self, scratch: &Path, limit: Duration) -> Result<Observed> {
        ["home", "data"].iter().try_for_each(|name| tree::remove(&scratch.join(name)))?;
        let log = Arc::new(NetworkLog::new(self.config, None));
        let (launch, root) = self.launch(scratch, Some(Arc::clone(&log))).await?;
        let session = self.launcher.with_session(&launch, within(limit), Listing::of).await?;
        let mut output = session.stderr.text;
        if let (Err(McpError::Text(_)), LaunchPlan::Program(program)) = (&session.outcome, &launch)
        {
            // A session ends at the first line of a usage text, so get the rest.
            let Prepared { command, proxy: _running } = program.prepare()?;
            output +=
                &process::run(command.into(), Instant::now() + USAGE_TIMEOUT).await?.stdout.text;
        }
        output.extend(session.outcome.as_ref().err().map(|error| format!("\n{error}")));
        let tools = session.outcome.ok().map(|listing| listing.tools.len());
        Ok(Observed { root, tools, output, hosts: log.tried(), listens: log.has_listened() })
    }

    async fn record_in(
        &self,
        scratch: &Path,
        connector: &mut Connector,
        with_proxy: bool,
    ) -> Result<()> {
        let config = self.config;
        let observer = || with_proxy.then(|| Arc::new(NetworkLog::new(config, None)));
        let [one, other] = ["one", "another"].map(|name| scratch.join(name));
        let session_options = within(config.settings.probe_timeout);
        let first = self
            .launcher
            .with_session(&self.launch(&one, observer()).await?.0, session_options, Listing::of)
            .await?;
        let (handshake, first) = (first.handshake, first.or_fail()?);

        fs_err::create_dir(&other)?;
        rename(one.join("cache"), other.join("cache"))?;
        let (launch, session_options) = (
            self.launch(&other, observer()).await?.0,
            SessionOptions { handshake: Some(handshake), ..session_options },
        );
        let second =
            self.launcher.with_session(&launch, session_options, Listing::of).await?.or_fail()?;
        self.try_other_handshake(&launch, handshake).await?;

        connector.tools = Some(self.stable_items("tool", first.tools, &second.tools));
        connector.prompts = Some(self.stable_items("prompt", first.prompts, &second.prompts));
        connector.resources =
            Some(self.stable_items("resource", first.resources, &second.resources));
        Ok(())
    }

    /// Tells the author which hosts the server tried to reach, and how to declare them.
    fn report_hosts(&self, tried: &[String], connector: &Connector) {
        let declared = connector.permissions.iter().flat_map(|declared| &declared.hosts);
        let declared: HostSet = declared.flat_map(|host| host.to_string().parse()).collect();
        let is_new = |host: &&String| !host.parse().is_ok_and(|host| declared.covers(&host));
        let flag = |host: &String| format!("--allow-network={}", shell_word(host));
        let advice = match tried.iter().filter(is_new).map(flag).collect::<Vec<_>>().join(" ") {
            none if none.is_empty() => " without --probe-network".to_owned(),
            flags => format!("; to declare what it needs, list it under `network` or pass {flags}"),
        };
        if !tried.is_empty() {
            self.config.reporter.warn(&format!(
                "the connector tried to reach {}, which its test start did not allow{advice}",
                tried.join(", ")
            ));
        }
    }

    /// Returns the plan for a start, and the folder of the connector's files. With an `observer`, the
    /// connector gets a proxy even if it has no hosts.
    async fn launch(
        &self,
        scratch: &Path,
        observer: Option<Arc<NetworkLog>>,
    ) -> Result<(LaunchPlan, PathBuf)> {
        let (config, pull_options) =
            (self.config, &PullOptions { check: IntegrityCheck::Stamp, ..PullOptions::default() });
        let cache = &Cache::open_in(&scratch.join("cache"), config).await?;
        let assembler = Assembler { config, cache, source: self.source, options: pull_options };
        let unpacked = assembler.ready_to_start(self.manifest).await?;

        let mut options = self.options.clone();
        let which = scratch.file_name().unwrap_or_default().display();
        for (name, variable) in &unpacked.connector.env {
            if variable.required && variable.default.is_none() {
                options
                    .variables
                    .entry(name.clone())
                    .or_insert(format!("{which}-placeholder").into());
            }
        }
        let observes_network = observer.is_some();
        let network_log = observer.unwrap_or_else(|| NetworkLog::new(config, None).into());
        let mut context =
            LaunchContext::scratch(scratch, &unpacked.connector, options, network_log)?;
        context.observes_network = observes_network;
        context.fill_options(&unpacked.path);
        Ok((
            self.launcher.plan(&unpacked.connector, &unpacked.path, &context).await?,
            unpacked.path,
        ))
    }

    async fn try_other_handshake(&self, launch: &LaunchPlan, worked: Handshake) -> Result<()> {
        let config = self.config;
        if worked == Handshake::Discover {
            config
                .reporter
                .warn("the connector speaks only MCP 2026-07-28, so older editors cannot start it");
            return Ok(());
        }
        let limit = DISCOVER_TIMEOUT.min(config.settings.probe_timeout);
        let session_options = SessionOptions {
            handshake: Some(Handshake::Discover),
            ..SessionOptions::within(limit)
        };
        let tried = self.launcher.with_session(launch, session_options, Listing::of).await?;
        match &tried.outcome {
            Ok(_) | Err(McpError::NoHandshake(_) | McpError::Silent(_)) => Ok(()),
            Err(McpError::Ended(_) | McpError::Closed) => {
                config.reporter.warn(
                    "the connector exits when it receives the handshake of MCP 2026-07-28, so an \
                     editor that tries that handshake first has to restart it",
                );
                Ok(())
            }
            Err(_) => Ok(tried.or_fail().map(drop)?),
        }
    }

    /// Returns the items to record, based on the lists from the two starts. An item that is the
    /// same in both is kept in full. One that is described differently is kept by name only, and
    /// one that is in only one list is left out.
    fn stable_items(&self, kind: &str, first: Vec<Listed>, second: &[Listed]) -> Vec<Listed> {
        let mut unmatched: BTreeMap<&str, Vec<&Listed>> = BTreeMap::new();
        second.iter().rev().for_each(|item| unmatched.entry(&item.name).or_default().push(item));
        let warn = |name: &str, outcome: &str| {
            self.config.reporter.warn(&format!(
                "the {kind} {name:?} differed between two test starts, so it is {outcome}"
            ));
        };
        let mut stable = Vec::new();
        // Both starts got the same values from `--probe-arg` and `--probe-env`, so comparing the
        // lists cannot reveal an item that repeats one. Search for those values separately.
        let probe_values = self.options.args.iter().chain(self.options.variables.values());
        let probe_values: Vec<_> = probe_values
            .map(|value| value.to_string_lossy())
            .filter(|value| value.len() >= 6)
            .collect();
        let reveals = |item: &Listed| {
            let text = json!(item).to_string();
            probe_values
                .iter()
                .any(|value| text.contains(json!(value).to_string().trim_matches('"')))
        };
        for item in first {
            match unmatched.get_mut(&*item.name).and_then(Vec::pop) {
                _ if reveals(&item.name_only()) => {
                    self.config.reporter.warn(&format!(
                        "the name of a {kind} contains a value from --probe-arg or --probe-env, \
                         so the {kind} is left out"
                    ));
                }
                Some(_) if reveals(&item) => {
                    let name = &item.name;
                    self.config.reporter.warn(&format!(
                        "the {kind} {name:?} repeats a value from --probe-arg or --probe-env, so \
                         it is recorded by name only"
                    ));
                    stable.push(item.name_only());
                }
                Some(again) if *again == item => stable.push(item),
                Some(_) => {
                    warn(&item.name, "recorded by name only");
                    stable.push(item.name_only());
                }
                None => warn(&item.name, "left out"),
            }
        }
        unmatched.into_values().flatten().for_each(|item| warn(&item.name, "left out"));
        stable
    }
}
