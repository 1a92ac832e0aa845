//! Works out which flags make a server start, after a plain `publish` has failed or found no tools.
//!
//! Every try runs in the probe's sandbox. The result is only advice: the author runs the command.

mod complaints;
mod examples;
mod guess;
mod search;

use mcpdepot_manifests::describe::CHOOSE_BIN;
use tokio::time::Instant;

use self::guess::{Guess, Value};
use self::search::{Found, Search};
use super::Publisher;
use super::error::{PublishError, Result};
use super::options::{Input, PackOptions};
use super::package::{Attempt, Package, Variant};
use super::probe::Probe;
use crate::install::{Cutoff, InstallError, Installer};
use crate::runtime::{Language, RuntimeRequirement};

/// The search may take this many times the setting `probe_timeout`, apart from installing.
const TIMEOUTS_FOR_SEARCH: u32 = 4;
/// How many of a package's programs are tried.
const MAX_PROGRAMS: usize = 3;

/// What was found out about starting a server.
#[derive(Default)]
pub(crate) struct Advice {
    /// The flags to add to the command.
    pub flags: Vec<String>,
    /// Whether the server listed tools with those flags. If not, the other fields may say why.
    pub works: bool,
    /// The variables that the flags declare.
    pub variables: Vec<String>,
    /// The hosts that it asked for before it failed.
    pub hosts: Vec<String>,
    /// The packages whose install scripts it seems to need.
    pub scripts: Vec<String>,
    /// Whether it tried to listen on a port.
    pub listens: bool,
    /// Whether it crashed as it would on a dependency that is too new.
    pub blames_dependency: bool,
}

/// A change to how the package is installed.
enum Remedy {
    NoLock,
    Bin(String),
    Before(Cutoff),
    /// Accept this major version of Node and later ones, whatever the package asks for.
    Node(u64),
}

impl Remedy {
    /// Applies the change to `options`, and returns its flags.
    fn apply(self, options: &mut PackOptions) -> Vec<String> {
        match self {
            Self::NoLock => {
                options.no_lock = true;
                vec!["--no-lock".to_owned()]
            }
            Self::Bin(name) => vec!["--bin".to_owned(), options.bin.insert(name).clone()],
            Self::Before(day) => {
                vec!["--before".to_owned(), options.install.before.insert(day).to_string()]
            }
            Self::Node(major) => {
                vec!["--runtime".to_owned(), options.runtime.insert(format!(">={major}")).clone()]
            }
        }
    }
}

impl Publisher {
    /// Packs `input`. If that fails or the connector has no tools, this also looks for flags that
    /// would work.
    pub(crate) async fn pack_or_advise(
        &self,
        input: &Input,
        options: &PackOptions,
    ) -> (Result<Package>, Advice) {
        let attempt = match self.attempt(input, options).await {
            Ok(attempt) => attempt,
            Err(error) => return (Err(error), Advice::default()),
        };
        let mut advice = Advice::default();
        let has_no_tools =
            |variant: &Variant| variant.connector.tools.as_ref().is_some_and(Vec::is_empty);
        if !options.no_probe
            && (attempt.failure.is_some() || attempt.variants.iter().any(has_no_tools))
        {
            match self.silenced().advise(input, options, &attempt, self).await {
                Ok(found) => advice = found,
                Err(error) => {
                    self.config.reporter.warn(&format!("cannot try other flags: {error}"))
                }
            }
        }
        (self.finish(attempt, options), advice)
    }

    /// Looks for flags that improve on `attempt`. `audible` is a publisher that can report progress.
    async fn advise(
        &self,
        input: &Input,
        options: &PackOptions,
        attempt: &Attempt,
        audible: &Self,
    ) -> Result<Advice> {
        let (mut advice, remedies) = match attempt.without_tools() {
            Some(variant) => {
                audible.config.reporter.note("Trying what the package and its messages suggest.");
                self.advise_on_start(input, options, attempt, variant).await?
            }
            None => (Advice::default(), remedies_for(attempt.failure.as_ref(), input, options)),
        };
        for remedy in remedies {
            let mut options = PackOptions { no_probe: true, ..options.clone() };
            // One platform is enough to find out whether the server starts.
            options.platforms.truncate(1);
            let flags = remedy.apply(&mut options);
            audible
                .config
                .reporter
                .note(&format!("Installing it again, with {}.", flags.join(" ")));
            let again = self.attempt(input, &options).await?;
            let mut better = Box::pin(self.advise(input, &options, &again, audible)).await?;
            better.flags.splice(..0, flags);
            if better.works {
                return Ok(better);
            } else if !better.hosts.is_empty() && advice.hosts.is_empty() {
                advice = better;
            }
        }
        Ok(advice)
    }

    /// Searches for arguments and variables. If none work, this also returns what else to try.
    async fn advise_on_start(
        &self,
        input: &Input,
        options: &PackOptions,
        attempt: &Attempt,
        variant: &Variant,
    ) -> Result<(Advice, Vec<Remedy>)> {
        let (config, scratch) = (&*self.config, tempfile::tempdir_in(attempt.packed.cache.tmp()?)?);
        let probe = Probe {
            config,
            launcher: &self.launcher,
            source: &attempt.packed,
            manifest: &variant.manifest,
            options: &options.probe,
        };
        let name = variant.connector.name.as_deref().unwrap_or_default();
        let deadline = Instant::now() + config.settings.probe_timeout * TIMEOUTS_FOR_SEARCH;
        let Found { working, needs_network, listens, output } =
            Search::new(probe, &scratch.path().join("one"), name, deadline).run().await?;
        if let Some(guess) = working {
            return Ok((Advice { works: true, ..advice_of(&guess) }, Vec::new()));
        }
        let (guess, hosts) = needs_network.unwrap_or_default();
        let scripts = complaints::unbuilt(&output, &variant.findings.unrun_scripts);
        let may_be_too_new = matches!(input, Input::Package(_))
            && options.install.before.is_none()
            && complaints::blames_a_dependency(&output);
        let day = if may_be_too_new { self.release_day(variant, options).await } else { None };
        let advice = Advice {
            hosts,
            scripts,
            listens,
            blames_dependency: may_be_too_new,
            ..advice_of(&guess)
        };
        Ok((advice, day.map(Remedy::Before).into_iter().collect()))
    }

    async fn release_day(&self, variant: &Variant, options: &PackOptions) -> Option<Cutoff> {
        let Variant { connector, findings, .. } = variant;
        if Language::of(connector) != Some(Language::Node) {
            return findings.released.clone();
        }
        let installer = Installer::new(&self.config, None, &options.install).ok()?;
        let node = installer.interpreter(RuntimeRequirement::any(Language::Node)).await.ok()?;
        let version = connector.version.as_ref()?.to_string();
        installer.npm_release_day(&node, connector.name.as_ref()?, &version).await
    }
}

fn advice_of(guess: &Guess) -> Advice {
    let from_user = guess.variables.iter().filter(|(_, value)| matches!(value, Value::User { .. }));
    let variables = from_user.map(|(name, _)| name.clone()).collect();
    Advice { flags: guess.flags(), variables, ..Advice::default() }
}

/// Returns what to try after a package could not be installed or described.
fn remedies_for(
    failure: Option<&PublishError>,
    input: &Input,
    options: &PackOptions,
) -> Vec<Remedy> {
    match failure.filter(|_| matches!(input, Input::Package(_))) {
        Some(PublishError::Install(error)) if !options.no_lock && error.may_be_from_lockfile() => {
            vec![Remedy::NoLock]
        }
        // `npx` would only warn about the version, and many packages ask for more than they need.
        Some(PublishError::Install(InstallError::NoRuntime(missing)))
            if options.runtime.is_none() =>
        {
            missing.installed_node().map(Remedy::Node).into_iter().collect()
        }
        Some(PublishError::Diagnostic(diagnostic)) if options.bin.is_none() => {
            let offered = diagnostic.suggestion().and_then(|text| text.strip_prefix(CHOOSE_BIN));
            let mut programs: Vec<_> =
                offered.into_iter().flat_map(|names| names.split(", ")).collect();
            programs
                .sort_by_key(|name| (!name.contains("stdio"), !name.contains("mcp"), name.len()));
            programs
                .into_iter()
                .take(MAX_PROGRAMS)
                .map(|name| Remedy::Bin(name.to_owned()))
                .collect()
        }
        _ => Vec::new(),
    }
}
