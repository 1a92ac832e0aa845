//! The flags of `publish` that decide what is packed.

use std::ffi::OsString;

use mcpdepot_manifests::connector::{Permissions, Template};

use crate::cli::allow::{Allow, template};
use crate::cli::hinted;
use crate::cli::start::{assignment, launch_options};
use crate::install::{Cutoff, InstallOptions};
use crate::publish::{PackOptions, Target, Targets};
use crate::run::LaunchOptions;

#[derive(clap::Args)]
pub(super) struct PackFlags {
    /// Allow publishing files that contain a private key
    #[arg(long)]
    allow_private_keys: bool,
    /// Fail if the build is stale, the connector is tied to one platform, or editors could not use its tools
    #[arg(long)]
    strict: bool,

    /// Declare an environment variable with a default value. With only NAME, the user must set it
    #[arg(long, value_name = "NAME[=VALUE]", value_parser = variable, help_heading = DESCRIPTION)]
    env: Vec<(String, Option<Template>)>,
    /// Declare a secret that the user must set
    #[arg(long, value_name = "NAME", value_parser = assignment, help_heading = DESCRIPTION)]
    secret: Vec<(String, Option<String>)>,
    /// Add an argument to the server's command line. You can use ${data}, ${root}, ${home} and
    /// ${env.NAME} here and in --env
    #[arg(long, allow_hyphen_values = true, value_parser = template, help_heading = DESCRIPTION)]
    arg: Vec<Template>,
    /// Declare a program that must be installed on the user's machine
    #[arg(long, value_name = "PROGRAM", help_heading = DESCRIPTION)]
    requires: Vec<String>,
    /// Choose which of the package's programs, or which file, is the server
    #[arg(long, value_name = "NAME", help_heading = DESCRIPTION)]
    bin: Option<String>,
    /// The versions of Node or Python that the server works with, such as '>=20'
    #[arg(long, value_name = "RANGE", help_heading = DESCRIPTION)]
    runtime: Option<String>,

    /// Allow these packages to run their install scripts, or to be built from source
    #[arg(long, value_name = "PKG", value_delimiter = ',', help_heading = DEPENDENCIES)]
    allow_scripts: Vec<String>,
    /// Add a requirement that the dependencies must meet, such as 'mcp<2' for Python or zod@3 for Node
    #[arg(long, value_name = "CONSTRAINT", conflicts_with = "no_deps", help_heading = DEPENDENCIES)]
    with: Vec<String>,
    /// Use only releases from this day or earlier, such as 2025-06-30
    #[arg(long, value_name = "DATE", conflicts_with = "no_deps", help_heading = DEPENDENCIES)]
    before: Option<Cutoff>,
    /// Ignore the lockfile, and resolve the dependencies again
    #[arg(long, help_heading = DEPENDENCIES)]
    no_lock: bool,
    /// Do not include the dependencies. They are installed when a user pulls the connector
    #[arg(long, conflicts_with = "allow_scripts", help_heading = DEPENDENCIES)]
    no_deps: bool,
    /// Build a variant for each of these platforms, such as linux/arm64, or `desktop` for the usual
    /// Linux, macOS and Windows machines. A further part can name the runtime's ABI, as in darwin/arm64/cp312 for Python 3.12
    #[arg(long, value_name = "OS/CPU", value_delimiter = ',', value_parser = Target::parse, help_heading = DEPENDENCIES)]
    platform: Vec<Targets>,

    /// Skip the test start, so the connector's tools are not recorded
    #[arg(long, help_heading = PROBE)]
    no_probe: bool,
    /// Pass an argument for the test start only. It is not published, and can use the same placeholders as --arg
    #[arg(long, value_name = "ARG", allow_hyphen_values = true, help_heading = PROBE)]
    probe_arg: Vec<OsString>,
    /// Set a variable for the test start only, instead of its dummy value. It is not published
    #[arg(long, value_name = "NAME[=VALUE]", value_parser = assignment, help_heading = PROBE)]
    probe_env: Vec<(String, Option<String>)>,
    /// Let the test start use the network, or the hosts that the connector lists. A remote connector
    /// is tested only with this flag
    #[arg(long, help_heading = PROBE)]
    probe_network: bool,

    #[command(flatten)]
    allow: Allow,
    /// Run the connector in a sandbox, with no network access
    #[arg(long, conflicts_with = "allow_network")]
    no_network: bool,
}

const DESCRIPTION: &str = "Describing the connector";
const DEPENDENCIES: &str = "Dependencies";
const PROBE: &str = "The probe (a test start before uploading)";

fn variable(text: &str) -> Result<(String, Option<Template>), String> {
    let (name, default) = assignment(text)?;
    Ok((name, default.as_deref().map(template).transpose()?))
}

impl TryFrom<PackFlags> for PackOptions {
    type Error = anyhow::Error;

    fn try_from(flags: PackFlags) -> anyhow::Result<Self> {
        let relative = |path: &str| {
            Err(hinted(format!("the path {path} is relative"), "start it with '${home}/' or /"))
        };
        let permissions = flags.allow.permissions(flags.no_network, relative)?;
        let mut probe: Permissions = permissions.clone().unwrap_or_default();
        (probe.network, probe.hosts) = (flags.probe_network, Vec::new());
        Ok(Self {
            no_network: flags.no_network,
            permissions,
            allow_private_keys: flags.allow_private_keys,
            no_deps: flags.no_deps,
            no_probe: flags.no_probe,
            no_lock: flags.no_lock,
            is_local: false,
            install: InstallOptions {
                allow_scripts: flags.allow_scripts,
                with: flags.with,
                before: flags.before,
            },
            platforms: flags.platform.concat(),
            is_partial: false,
            probe_may_fail: false,
            strict: flags.strict,
            bin: flags.bin,
            variables: flags.env,
            secrets: flags.secret,
            args: flags.arg,
            requires: flags.requires,
            runtime: flags.runtime,
            probe: LaunchOptions {
                args: flags.probe_arg,
                grants: Some(probe),
                ..launch_options(flags.probe_env)
            },
        })
    }
}
