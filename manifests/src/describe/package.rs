//! Handles descriptions whose start command only runs a package through `npx` or `uvx`. The
//! connector is then built from that package.

use std::fmt;

use super::{Description, fill};
use crate::connector::{Argument, Connector};

/// A package to install, and how its server is started.
#[derive(Clone, Debug, PartialEq)]
pub struct Package {
    /// True for a PyPI package, and false for an npm package.
    pub is_python: bool,
    /// The package's name and optional version, such as `name@1.0.0` for npm or `name==1.0.0` for
    /// PyPI.
    pub spec: String,
    /// The package's program to run, if the description names one.
    pub bin: Option<String>,
    /// The program's arguments.
    pub args: Vec<Argument>,
}

impl Package {
    /// An npm package, given as `NAME[@VERSION]`.
    pub fn npm(spec: &str) -> Self {
        Self { is_python: false, spec: spec.trim().to_owned(), bin: None, args: Vec::new() }
    }

    /// A PyPI package, given as `NAME[==VERSION]` or in uvx's form `NAME[@VERSION]`.
    pub fn pypi(spec: &str) -> Self {
        Self {
            is_python: true,
            ..Self::npm(&spec.trim().trim_end_matches("@latest").replace('@', "=="))
        }
    }

    /// Returns the package that a command runs, if `runner` is `npx`, `bunx` or `uvx`. `Err` explains
    /// why the command is not supported, for example because it runs a container.
    pub fn run_by(runner: &str, args: &[Argument]) -> Result<Option<Self>, String> {
        let mut args = args.iter();
        let package = match runner {
            "npx" | "bunx" => Self::npm,
            "uvx" => Self::pypi,
            "docker" | "podman" => {
                return Err("the command runs a container image, which mcpdepot does not support"
                    .to_owned());
            }
            _ => return Ok(None),
        };
        let mut next = || match args.next() {
            Some(Argument::Plain(word)) if word.variables().next().is_none() => {
                Ok(word.to_string())
            }
            _ => Err(format!("the command calls {runner} without naming a package")),
        };
        let mut from = None;
        let named = loop {
            let word = next()?;
            match word.split_once('=').map_or((&*word, None), |(flag, value)| (flag, Some(value))) {
                ("-y" | "--yes" | "-q" | "--quiet" | "--", _) => {}
                ("-p" | "--package" | "--from", value)
                    if from.is_none() && (runner != "uvx" || word != "-p") =>
                {
                    from = Some(value.map_or_else(&mut next, |value| Ok(value.to_owned()))?);
                }
                (flag, _) if flag.starts_with('-') => {
                    return Err(format!(
                        "the command calls {runner} with {flag}, which mcpdepot does not support"
                    ));
                }
                _ => break word,
            }
        };
        let (spec, bin) = from.map_or((named.clone(), None), |from| (from, Some(named)));
        Ok(Some(Self { bin, args: args.cloned().collect(), ..package(&spec) }))
    }
}

impl fmt::Display for Package {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", if self.is_python { "pypi" } else { "npm" }, self.spec)
    }
}

impl Description {
    /// If the start command only runs a package, replaces it with that package.
    pub(super) fn recognize_runner(&mut self) -> Result<(), String> {
        let Some(run) = &self.connector.run else { return Ok(()) };
        if let Some(package) = Package::run_by(&run.command.to_string(), &run.args)? {
            (self.package, self.connector.run) = (Some(package), None);
        }
        Ok(())
    }

    /// Merges this description with the connector that was read from its `installed` package.
    ///
    /// The package provides the command, the runtime and the icon, and this description's arguments
    /// are appended to the command. For the name, version and other metadata, this description
    /// takes precedence.
    pub fn applied_to(&self, mut installed: Connector) -> Connector {
        let mut connector = self.connector.clone();
        connector.run = installed.run.take();
        for (run, package) in connector.run.iter_mut().zip(&self.package) {
            run.args.extend(package.args.iter().cloned());
        }
        fill(&mut connector.name, installed.name);
        fill(&mut connector.description, installed.description);
        fill(&mut connector.license, installed.license);
        fill(&mut connector.homepage, installed.homepage);
        connector.version = connector.version.or(installed.version);
        (connector.runtime, connector.icon) = (installed.runtime, installed.icon);
        connector
    }
}
