//! Installs a Node project with the package manager that wrote its lockfile: pnpm, Yarn or Bun, or
//! npm for a member of a workspace.
//!
//! The manager runs in a skeleton of the workspace, which has its lockfile, its settings and each
//! `package.json`. `flatten.rs` then takes the project's own dependencies from the result.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use mcpdepot_manifests::artifact::NODE_MODULES;
use mcpdepot_manifests::text::TextFile;
use serde_json::{Value, json};
use tokio::process::Command;

use super::error::{InstallError, Result};
use super::flatten::{Flattened, LocalPackages, flatten};
use super::npm::{DEPENDENCY_LISTS, LOCKFILES, PACKAGE, node_platform};
use super::{Installer, workspace};
use crate::runtime::{Interpreter, this_machine};
use crate::sys::{canonicalize, tree, with_slashes};

const PNPM_WORKSPACE: &str = "pnpm-workspace.yaml";
/// Each lockfile with its manager, in order of preference.
const MANAGERS: [(&str, &str); 6] = [
    ("pnpm-lock.yaml", "pnpm"),
    ("bun.lock", "bun"),
    ("bun.lockb", "bun"),
    ("yarn.lock", "yarn"),
    (LOCKFILES[0], "npm"),
    (LOCKFILES[1], "npm"),
];
/// The files at the top of a workspace that a manager reads, apart from its lockfile.
const SETTINGS: [&str; 7] = [
    PNPM_WORKSPACE,
    ".pnpmfile.cjs",
    ".pnpmfile.mjs",
    ".npmrc",
    ".yarnrc",
    ".yarnrc.yml",
    "bunfig.toml",
];
/// The folders in which Yarn keeps its own program and its plugins.
const YARN_FOLDERS: [&str; 3] = [".yarn/releases/", ".yarn/plugins/", ".yarn/patches/"];

/// A Node project that plain `npm install` in its own folder would not install correctly.
pub(crate) struct ManagedProject {
    folder: PathBuf,
    /// The root of its workspace, which can be the project itself.
    root: PathBuf,
    manager: &'static str,
    /// The lockfile to follow, unless the author asked to ignore it.
    pub lockfile: Option<&'static str>,
}

impl Installer<'_> {
    /// Returns how the project in `folder` is managed, or `None` if npm alone is right for it.
    pub(crate) async fn managed_project(
        &self,
        folder: &Path,
        locked: bool,
    ) -> Result<Option<ManagedProject>> {
        let (folder, limits) = (canonicalize(folder)?, &self.config.settings.limits);
        let package = TextFile::required(&folder.join(PACKAGE))?.json::<Value>()?;
        let lists = DEPENDENCY_LISTS.iter().filter_map(|name| package[name].as_object());
        let needs_manager = lists
            .flat_map(|list| list.values().filter_map(Value::as_str))
            .any(|spec| spec.starts_with("workspace:") || spec.starts_with("catalog:"));
        if !needs_manager && (!locked || LOCKFILES.iter().any(|name| folder.join(name).exists())) {
            return Ok(None);
        }
        for root in std::iter::once(&*folder).chain(workspace::above(&folder)) {
            let Some((lockfile, manager)) = lockfile_in(root) else { continue };
            let is_member = match manager {
                _ if root == folder => true,
                "pnpm" => {
                    root.join(PNPM_WORKSPACE).exists() && self.is_pnpm_member(root, &folder).await?
                }
                _ => workspace::is_npm_member(root, &folder, limits)?,
            };
            let (root, lockfile) = (root.to_owned(), locked.then_some(lockfile));
            return Ok(is_member.then(|| ManagedProject {
                folder: folder.clone(),
                root,
                manager,
                lockfile,
            }));
        }
        Ok(None)
    }

    async fn is_pnpm_member(&self, root: &Path, folder: &Path) -> Result<bool> {
        let mut list = self.tool("pnpm", None)?;
        list.current_dir(root).args(["list", "--recursive", "--depth=-1", "--parseable"]);
        let members = self.run("pnpm list", list, "check that pnpm works in the workspace").await?;
        Ok(members.lines().any(|member| tree::real(member.as_ref()) == folder))
    }

    /// Installs the dependencies of `project` into `stage`, except for the files of the workspace's
    /// own packages. `work` is a scratch folder.
    pub(crate) async fn install_managed(
        &self,
        node: &Interpreter,
        project: &ManagedProject,
        stage: &Path,
        work: &Path,
    ) -> Result<Flattened> {
        const HINT: &str = "if the lockfile is out of date, update it with your package manager, or \
                            pass --no-lock to ignore it";
        let skeleton = canonicalize(work)?.join("workspace");
        let local = project.copy_skeleton(&skeleton)?;
        let member = project.folder.strip_prefix(&project.root).unwrap_or(Path::new(""));
        let (step, install) = self.install_command(node, project, &skeleton, member).await?;
        self.run(step, install, HINT).await?;
        flatten(&skeleton, member, &local, &self.target, stage)
    }

    /// Returns the name and the command of the step that installs everything in `skeleton`.
    async fn install_command(
        &self,
        node: &Interpreter,
        project: &ManagedProject,
        skeleton: &Path,
        member: &Path,
    ) -> Result<(&'static str, Command)> {
        let manager = || -> Result<Command> {
            let mut command = self.node_tool(project.manager, node)?;
            command.current_dir(skeleton).envs([
                ("COREPACK_ENABLE_DOWNLOAD_PROMPT", "0"),
                ("YARN_ENABLE_TELEMETRY", "false"),
                ("DO_NOT_TRACK", "1"),
            ]);
            Ok(command)
        };
        let (is_locked, [os, cpu, libc]) =
            (project.lockfile.is_some(), node_platform(&self.target));
        let is_foreign = !self.target.same_machine(this_machine());
        let platform = [format!("--os={os}"), format!("--cpu={cpu}"), format!("--libc={libc}")];
        let platform = &platform[..if is_foreign { 2 + usize::from(!libc.is_empty()) } else { 0 }];
        let frozen = is_locked.then_some("--frozen-lockfile");
        let mut install = manager()?;
        let step = match project.manager {
            "npm" => {
                install = self.npm(node, if is_locked { "ci" } else { "install" }, skeleton)?;
                install.args(["--omit=dev", "--ignore-scripts"]).args(platform);
                "npm ci"
            }
            "pnpm" => {
                install.args(["install", "--prod", "--ignore-scripts"]).args(platform);
                install.arg(frozen.unwrap_or("--no-frozen-lockfile"));
                if member != Path::new("") {
                    install.arg(format!("--filter={{./{}}}...", with_slashes(member)));
                }
                "pnpm install"
            }
            "bun" => {
                install.args(["install", "--omit=dev", "--ignore-scripts"]).args(frozen);
                install.args(platform.iter().take(2));
                "bun install"
            }
            _ if self.is_yarn_classic(manager()?, skeleton).await? => {
                install.args(["install", "--production", "--ignore-scripts", "--ignore-engines"]);
                install.args(frozen).args(is_foreign.then_some("--ignore-platform"));
                "yarn install"
            }
            _ => {
                if is_foreign {
                    let supported = json!({ "os": [os], "cpu": [cpu], "libc": ["glibc", "musl"] });
                    let mut set = manager()?;
                    set.args([
                        "config",
                        "set",
                        "supportedArchitectures",
                        "--json",
                        &supported.to_string(),
                    ]);
                    self.run("yarn config", set, "check that yarn works in the workspace").await?;
                }
                install.args(["install", "--mode=skip-build"]).envs([
                    ("YARN_NODE_LINKER", "node-modules"),
                    ("YARN_ENABLE_IMMUTABLE_INSTALLS", if is_locked { "true" } else { "false" }),
                ]);
                "yarn install"
            }
        };
        Ok((step, install))
    }

    /// Whether `yarn` is version 1. That version would ignore a later one's lockfile without a word,
    /// so that is an error.
    async fn is_yarn_classic(&self, mut yarn: Command, skeleton: &Path) -> Result<bool> {
        yarn.arg("--version");
        let version =
            self.run("yarn --version", yarn, "check that yarn works in the workspace").await?;
        let is_classic = version.trim().starts_with("1.");
        match fs_err::read_to_string(skeleton.join("yarn.lock"))?.contains("\n__metadata:") {
            true if is_classic => Err(InstallError::OldYarn),
            _ => Ok(is_classic),
        }
    }
}

/// Returns the lockfile in `root` with its manager. Of several, `packageManager` decides.
fn lockfile_in(root: &Path) -> Option<(&'static str, &'static str)> {
    let package = TextFile::required(&root.join(PACKAGE)).and_then(|file| file.json::<Value>());
    let declared = package.unwrap_or_default()["packageManager"].take();
    let is_declared = |manager| declared.as_str().is_some_and(|name| name.starts_with(manager));
    let present = MANAGERS.into_iter().filter(|(name, _)| root.join(name).exists());
    present.min_by_key(|(_, manager)| !is_declared(*manager))
}

impl ManagedProject {
    /// Copies what the manager reads into `skeleton`. Returns the packages that it found.
    fn copy_skeleton(&self, skeleton: &Path) -> Result<LocalPackages<'_>> {
        let (mut wanted, mut local) = (Vec::new(), BTreeMap::new());
        tree::walk(&tree::open(&self.root)?, |path, found| {
            let name = path.rsplit('/').next().unwrap_or_default();
            let is_wanted = name == PACKAGE
                || [".patch", ".tgz"].iter().any(|end| name.ends_with(end))
                || SETTINGS.contains(&path)
                || self.lockfile == Some(path)
                || YARN_FOLDERS.iter().any(|folder| path.starts_with(folder));
            wanted.extend((is_wanted && !found.is_dir()).then(|| path.to_owned()));
            Ok(![NODE_MODULES, ".git", ".venv"].contains(&name))
        })?;
        // A package that is nearer to the top comes first, and so wins over a copy in a build folder.
        wanted.sort_by_key(|path| (path.matches('/').count(), path.clone()));
        for path in wanted {
            let (from, to) = (self.root.join(&path), skeleton.join(&path));
            to.parent().map_or(Ok(()), fs_err::create_dir_all)?;
            fs_err::copy(&from, to)?;
            let package =
                from.ends_with(PACKAGE).then(|| TextFile::required(&from)?.json::<Value>());
            if let Some(Ok(package)) = package
                && let Some((name, folder)) = package["name"].as_str().zip(from.parent())
            {
                local.entry(name.to_owned()).or_insert(folder.to_owned());
            }
        }
        if self.manager == "yarn" && self.lockfile.is_none() {
            // Yarn takes the nearest folder that has this file for the project's root.
            fs_err::write(skeleton.join("yarn.lock"), "")?;
        }
        Ok(LocalPackages { root: &self.root, by_name: local })
    }
}
