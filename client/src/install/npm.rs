//! Uses npm to download a package, and to install `node_modules` reproducibly.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use mcpdepot_manifests::Limits;
use mcpdepot_manifests::archive::{self, Entry, Kind};
use mcpdepot_manifests::artifact::NODE_MODULES;
use mcpdepot_manifests::connector::Platform;
use mcpdepot_manifests::text::TextFile;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use regex::Regex;
use serde::Deserialize;
use serde_json::{Map, Value};
use tokio::process::Command;

use super::error::{InstallError, Result};
use super::{Cutoff, Installer};
use crate::runtime::{Interpreter, search};
use crate::sys::{atomic, blocking, canonicalize, tree, variable};

const SCRIPT_SHELL: &str = "npm_config_script_shell";
const SCRIPT_HINT: &str = "check whether the script needs a compiler, Python or network access";
const HOOKS: [&str; 3] = ["preinstall", "install", "postinstall"];
/// The lists in `package.json` of what a package needs when it runs.
pub(super) const DEPENDENCY_LISTS: [&str; 3] =
    ["dependencies", "optionalDependencies", "peerDependencies"];
pub(crate) const PACKAGE: &str = "package.json";
pub(crate) const LOCKFILES: [&str; 2] = ["npm-shrinkwrap.json", "package-lock.json"];
pub(crate) const OTHER_LOCKFILES: [&str; 4] =
    ["yarn.lock", "pnpm-lock.yaml", "bun.lock", "bun.lockb"];

/// A package's name with an optional version. npm would also accept a path or a git URL, and would
/// run that package's scripts.
static SPEC: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(@[\w.~-]+/)?\w[\w.~-]*(@[\w^~<>=*][\w.+^~<>=*| -]*)?$")
        .expect("the pattern is a constant")
});

fn read_package(folder: &Path, limits: &Limits) -> Result<Option<(TextFile, Map<String, Value>)>> {
    let Some(file) = TextFile::read(&folder.join(PACKAGE), limits.document_size())? else {
        return Ok(None);
    };
    let fields = file.json()?;
    Ok(Some((file, fields)))
}

pub(super) fn has_dependencies(folder: &Path, limits: &Limits) -> Result<bool> {
    let Some((_, package)) = read_package(folder, limits)? else { return Ok(false) };
    let mut lists = DEPENDENCY_LISTS.iter().filter_map(|name| package.get(*name)?.as_object());
    Ok(package.contains_key("workspaces") || lists.any(|list| !list.is_empty()))
}

/// Returns npm's names for the system, the CPU and the libc of `platform`. The last can be empty.
pub(super) fn node_platform(platform: &Platform) -> [String; 3] {
    let cpu = platform.architecture.replace("amd64", "x64").replace("386", "ia32");
    let libc = platform.libc.clone().unwrap_or_default();
    [platform.os.replace("windows", "win32"), cpu.replace("ppc64le", "ppc64"), libc]
}

/// Whether the `scripts` of a package include one that runs when it is installed.
pub(super) fn has_install_hook(scripts: &Value) -> bool {
    HOOKS.iter().any(|hook| scripts.get(hook).is_some())
}

/// Makes `package` use the version that a `--with` flag such as `zod@3` names, wherever the
/// dependency occurs.
fn add_requirement(package: &mut Value, spec: &str) {
    let at = spec.rfind('@').filter(|at| *at > 0).unwrap_or(spec.len());
    let (name, range) = (&spec[..at], spec.get(at + 1..).unwrap_or("latest"));
    package["dependencies"][name] = range.into();
    package["overrides"][name] = range.into();
}

/// Gives npm a script shell that does nothing. npm 10 runs the `prepare` script of a local or git
/// dependency despite `ignore_scripts`.
fn disable_script_shell(npm: &mut Command) {
    if cfg!(unix) {
        npm.env(SCRIPT_SHELL, "true");
        return;
    }
    // Windows has no such program. So name one that cannot exist, and have Node start an empty
    // program in its place. If that replacement ever stops working, the script fails to start.
    const REPLACE: &str = "import child from 'node:child_process'; const { spawn } = child; \
        child.spawn = (file, args, options) => file === process.env.npm_config_script_shell \
        ? spawn(process.execPath, ['-e', '0'], options) : spawn(file, args, options);";
    let others = variable("NODE_OPTIONS").unwrap_or_default();
    let module = utf8_percent_encode(REPLACE, NON_ALPHANUMERIC);
    npm.env(SCRIPT_SHELL, r"C:\<no shell>.exe");
    npm.env("NODE_OPTIONS", format!("{others} --import=data:text/javascript,{module}"));
    // Otherwise Windows would look for a program such as git in a dependency's own folder first.
    npm.env("NoDefaultCurrentDirectoryInExePath", "1");
}

impl Installer<'_> {
    /// Creates an npm command that runs no script.
    pub(super) fn npm(&self, node: &Interpreter, verb: &str, folder: &Path) -> Result<Command> {
        let mut npm = self.npm_with_shell(node, verb, folder)?;
        disable_script_shell(&mut npm);
        Ok(npm)
    }

    /// Creates a command for a package manager that runs on `node`.
    pub(super) fn node_tool(&self, name: &'static str, node: &Interpreter) -> Result<Command> {
        let beside = node.path.parent();
        let mut tool = self.tool(name, beside)?;
        let path = beside.map(Path::to_owned).into_iter().chain(search::path());
        tool.env("PATH", std::env::join_paths(path).map_err(std::io::Error::other)?);
        Ok(tool)
    }

    /// Creates an npm command with a working script shell, for running the allowed scripts.
    fn npm_with_shell(&self, node: &Interpreter, verb: &str, folder: &Path) -> Result<Command> {
        let mut npm = self.node_tool("npm", node)?;
        // Pass the settings as environment variables and not as flags, so that an npm started by
        // npm inherits them, and an old npm ignores those that it does not know.
        for (setting, value) in [
            ("ignore_scripts", "true"),
            ("audit", "false"),
            ("fund", "false"),
            ("update_notifier", "false"),
            ("global", "false"),
            ("package_lock", "true"),
            ("bin_links", "true"),
            ("install_strategy", "hoisted"),
        ] {
            npm.env(format!("npm_config_{setting}"), value);
        }
        npm.env_remove(SCRIPT_SHELL).arg(verb).arg("--prefix").arg(folder);
        Ok(npm)
    }

    /// Downloads the package `NAME[@VERSION]`, and unpacks it inside `work`. Returns its folder, and
    /// what the archive had in that folder.
    pub(crate) async fn fetch_npm(
        &self,
        node: &Interpreter,
        spec: &str,
        work: &Path,
    ) -> Result<(PathBuf, Vec<Entry>)> {
        if !SPEC.is_match(spec) {
            return Err(InstallError::NotAName(spec.to_owned()));
        }
        let (packed, unpacked) = (work.join("packed"), work.join("unpacked"));
        [&packed, &unpacked].into_iter().try_for_each(fs_err::create_dir)?;
        let mut pack = self.npm(node, "pack", &packed)?;
        // Always give a version, so that npm cannot mistake the name for a file name.
        let spec = if spec[1..].contains('@') { spec.to_owned() } else { format!("{spec}@latest") };
        pack.arg("--ignore-scripts").arg("--pack-destination").arg(&packed).arg(spec);
        self.run("npm pack", pack, "check the package's name and version").await?;

        let only_entry = |folder: &Path| {
            let first = fs_err::read_dir(folder)?.next();
            Ok::<_, InstallError>(
                first.ok_or(std::io::Error::other("npm downloaded nothing"))??.path(),
            )
        };
        let (tarball, limits) =
            (fs_err::File::open(only_entry(&packed)?)?, self.config.settings.limits);
        let into = tree::open(&unpacked)?;
        let unpack =
            move || archive::unpack([tarball], &into, &limits).map_err(InstallError::Unpack);
        let (inventory, folder) = (blocking(unpack).await?, only_entry(&unpacked)?);
        let prefix = format!("{}/", folder.file_name().unwrap_or_default().display());
        Ok((folder, archive::entries_in(&inventory, &prefix)))
    }

    /// Installs `node_modules` in `stage`, following the lockfile in `stage` if there is one. Returns
    /// the names of the packages whose install scripts were not run.
    pub(crate) async fn install_npm(
        &self,
        node: &Interpreter,
        stage: &Path,
    ) -> Result<Vec<String>> {
        let Some((original, mut package)) = read_package(stage, &self.config.settings.limits)?
        else {
            return Ok(Vec::new());
        };
        // Remove the dev dependencies, because npm would resolve them even though it does not
        // install them. Keep those that `overrides` refers to as `$name`.
        let overrides = package.get("overrides").map(Value::to_string).unwrap_or_default();
        if let Some(Value::Object(dev_dependencies)) = package.get_mut("devDependencies") {
            dev_dependencies.retain(|name, _| overrides.contains(&format!("\"${name}\"")));
        }
        // These say what the package's developers must use. They do not apply to its users.
        package.remove("devEngines");
        let mut package = Value::Object(package);
        for spec in &self.options.with {
            let is_table = |key| package.get(key).is_none_or(Value::is_object);
            if !SPEC.is_match(spec) || !is_table("dependencies") || !is_table("overrides") {
                return Err(InstallError::NotAName(spec.clone()));
            }
            add_requirement(&mut package, spec);
        }
        let bytes = fs_err::read(&original.path)?;
        fs_err::write(&original.path, package.to_string())?;

        // npm 12 reads a lockfile only under its usual name.
        let [shrinkwrap, usual] = LOCKFILES.map(|name| stage.join(name));
        if shrinkwrap.exists() {
            fs_err::copy(shrinkwrap, usual)?;
        }

        let locked = LOCKFILES.iter().any(|name| stage.join(name).exists());
        if locked {
            self.refuse_resolution_flags()?;
        }
        let (verb, step, hint) = match locked {
            true => (
                "ci",
                "npm ci",
                "if the lockfile is out of date, run `npm install` to update it, or pass \
                 --no-lock to ignore it",
            ),
            false => (
                // On Windows, npm 10 takes `install --prefix` for a global install of the current
                // folder. With nothing installed yet, `update` does what `install` should.
                if cfg!(windows) { "update" } else { "install" },
                "npm install",
                "check that `npm install --omit=dev` works in the connector's folder",
            ),
        };
        let install = async |more: &[&str]| {
            let (mut install, [os, cpu, _]) =
                (self.npm(node, verb, stage)?, node_platform(&self.target));
            install.args(["--omit=dev", "--ignore-scripts", "--os", &os, "--cpu", &cpu]).args(more);
            install.args(self.target.libc.iter().flat_map(|libc| ["--libc", libc]));
            self.run(step, install, hint).await
        };
        match install(&[]).await {
            // npm is stricter with a project than with a package that `npx` runs.
            Err(InstallError::Failed { output, .. }) if !locked && output.contains("ERESOLVE") => {
                self.config
                    .reporter
                    .warn("the peer dependencies conflict, so npm chooses among them");
                install(&["--force"]).await
            }
            installed => installed,
        }?;

        fs_err::create_dir_all(stage.join(NODE_MODULES))?;
        let unrun =
            self.run_allowed_scripts(node, stage, &package, packages_with_scripts(stage)?).await?;
        fs_err::write(&original.path, bytes)?;
        make_portable(stage, !self.options.allow_scripts.is_empty()).map(|()| unrun)
    }

    /// Like the end of [`Self::install_npm`], for a `node_modules` folder that npm did not install.
    pub(crate) async fn finish_flattened(
        &self,
        node: &Interpreter,
        stage: &Path,
        scripted: BTreeSet<String>,
    ) -> Result<Vec<String>> {
        fs_err::create_dir_all(stage.join(NODE_MODULES))?;
        let may_build = !self.options.allow_scripts.is_empty();
        if may_build {
            // This creates the links in `.bin`, through which a script finds its tools.
            self.run("npm rebuild", self.npm(node, "rebuild", stage)?, SCRIPT_HINT).await?;
        }
        let package = TextFile::required(&stage.join(PACKAGE))?.json()?;
        let unrun = self.run_allowed_scripts(node, stage, &package, scripted).await?;
        make_portable(stage, may_build).map(|()| unrun)
    }

    /// Returns the day on which this version of a package was released, if the registry says.
    pub(crate) async fn npm_release_day(
        &self,
        node: &Interpreter,
        name: &str,
        version: &str,
    ) -> Option<Cutoff> {
        let mut view = self.npm(node, "view", Path::new("/")).ok()?;
        view.args(["--", &format!("{name}@{version}"), &format!("time[{version}]")]);
        Cutoff::day_of(self.run("npm view", view, "").await.ok()?.trim())
    }

    async fn run_allowed_scripts(
        &self,
        node: &Interpreter,
        stage: &Path,
        own_package: &Value,
        scripted: BTreeSet<String>,
    ) -> Result<Vec<String>> {
        let own_name = own_package.get("name").and_then(Value::as_str).unwrap_or("this package");
        let has_hook = has_install_hook(&own_package["scripts"]);
        let (allowed, refused): (Vec<String>, Vec<String>) = scripted
            .into_iter()
            .chain(has_hook.then(|| own_name.to_owned()))
            .partition(|name| self.options.allow_scripts.contains(name));
        if !refused.is_empty() {
            self.config.reporter.warn(&format!(
                "the install scripts of {} were not run; to run them, publish with \
                 --allow-scripts {}",
                refused.join(", "),
                refused.join(",")
            ));
        }
        for name in self.options.allow_scripts.iter().filter(|name| !allowed.contains(name)) {
            self.config.reporter.warn(&format!(
                "--allow-scripts names {name}, but no such package has an install script"
            ));
        }
        for name in &allowed {
            self.config.reporter.note(&format!("Running the install script of {name}."));
            if name == own_name {
                for hook in HOOKS {
                    let mut script = self.npm_with_shell(node, "run", stage)?;
                    script.args([hook, "--if-present"]);
                    self.run("an install script", script, SCRIPT_HINT).await?;
                }
            } else {
                let mut rebuild = self.npm_with_shell(node, "rebuild", stage)?;
                // Newer versions of npm have their own list of packages that may run scripts. Turn
                // that check off, because `--allow-scripts` has already allowed this one.
                rebuild.env("npm_config_dangerously_allow_all_scripts", "true");
                rebuild.args(["--ignore-scripts=false", "--foreground-scripts", name]);
                self.run("an install script", rebuild, SCRIPT_HINT).await?;
            }
        }
        Ok(refused)
    }
}

/// The path of npm's record of what it installed. That file contains index URLs and the connector's
/// own version.
fn hidden_lockfile(stage: &Path) -> PathBuf {
    stage.join(NODE_MODULES).join(".package-lock.json")
}

/// Returns the names of the installed packages that have an install script.
fn packages_with_scripts(stage: &Path) -> Result<BTreeSet<String>> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Installed {
        packages: BTreeMap<String, Installed>,
        has_install_script: bool,
    }
    let bytes = atomic::unless_missing(fs_err::read(hidden_lockfile(stage)))?;
    let installed = bytes.map(|bytes| serde_json::from_slice::<Installed>(&bytes)).transpose();
    let packages = installed.map_err(std::io::Error::from)?.unwrap_or_default().packages;
    let scripted = packages.iter().filter(|(_, package)| package.has_install_script);
    Ok(scripted
        .filter_map(|(path, _)| Some(path.rsplit("node_modules/").next()?.to_owned()))
        .collect())
}

/// Makes `node_modules` self-contained, and removes files that are specific to this machine.
/// `built` says whether install scripts may have run and left node-gyp's build files behind.
fn make_portable(stage: &Path, built: bool) -> Result<()> {
    tree::remove(&hidden_lockfile(stage))?;
    let stage = canonicalize(stage)?;
    let modules = stage.join(NODE_MODULES);
    for Entry { path, kind } in tree::entries(&modules)? {
        let (full_path, name) = (modules.join(&path), path.rsplit('/').next().unwrap_or_default());
        // npm installs a workspace or `file:` dependency as a link into the connector's own files.
        // Replace such a link with a copy.
        if matches!(kind, Kind::Link { .. }) && !path.contains(".bin/") {
            let real = canonicalize(&full_path)
                .ok()
                .filter(|real| real.starts_with(&stage) && *real != stage);
            let real = real.ok_or_else(|| InstallError::Outside(path.clone()))?;
            if !real.starts_with(&modules) {
                tree::remove(&full_path)?;
                tree::copy(&real, &tree::entries(&real)?, &full_path)?;
            }
        } else if built && is_left_by_gyp(&path, name) {
            tree::remove(&full_path)?;
        }
    }
    Ok(())
}

fn is_left_by_gyp(path: &str, name: &str) -> bool {
    let in_build = |folder: &str| path.ends_with(&format!("build/{folder}{name}"));
    [".target.mk", ".Makefile"].iter().any(|end| name.ends_with(end))
        || (in_build("") && ["Makefile", "config.gypi", "node_gyp_bins"].contains(&name))
        || (in_build("Release/")
            && (["obj", "obj.target", ".deps"].contains(&name) || name.ends_with(".a")))
}
