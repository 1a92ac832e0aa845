//! Collecting the files of one variant from a folder or a package, and installing its dependencies.

use std::path::{Path, PathBuf};

use mcpdepot_manifests::archive::{Entry, Kind};
use mcpdepot_manifests::connector::{Connector, Platform, Runtime};
use mcpdepot_manifests::describe::{self, Description, Package};
use tempfile::TempDir;

use super::error::{PublishError, Result};
use super::options::{Input, PackOptions};
use super::recipes::Recipe;
use super::source::{Described, describe_path};
use super::{install_files, modes, private_keys, select, stale_build};
use crate::cache::Cache;
use crate::config::Config;
use crate::install::{
    Cutoff, Dependencies, Installer, ManagedProject, PYPROJECT, Requirements, markers, npm, python,
};
use crate::runtime::{Interpreter, Language, RuntimeRequirement, python_version};
use crate::sys::tree;

/// One variant, ready to be packed.
pub(super) struct Draft {
    pub connector: Connector,
    /// The folder that the paths in `code` and `deps` are relative to.
    pub folder: PathBuf,
    pub code: Vec<Entry>,
    pub deps: Vec<Entry>,
    /// The runtime that the dependencies were installed with.
    pub installed_with: Option<Interpreter>,
    /// Whether the variant is for one operating system only, even if it has no native code.
    pub is_os_specific: bool,
    pub findings: Findings,
    _work: TempDir,
}

/// What was learned while drafting a variant, which does not go into the artifact.
#[derive(Default)]
pub(crate) struct Findings {
    /// An ignore file or a lockfile that was followed, and that the first release did not follow.
    pub newly_followed: Option<&'static str>,
    /// The warnings that `--strict` turns into errors.
    pub concerns: Vec<String>,
    /// The npm packages whose install scripts were not run.
    pub unrun_scripts: Vec<String>,
    /// Whether the variant has a platform only because of `--platform desktop`.
    pub runs_anywhere: bool,
    /// The day on which a PyPI package was released.
    pub released: Option<Cutoff>,
}

pub(super) struct Drafter<'a> {
    config: &'a Config,
    options: &'a PackOptions,
    installer: Installer<'a>,
    work: TempDir,
    /// The staging folder: a copy of the source in which the dependencies are installed.
    stage: PathBuf,
    /// The entries that were copied into the staging folder.
    staged: Vec<Entry>,
    /// The description file that referred to the package, if the package was not named directly.
    outer_description: Option<Description>,
    is_os_specific: bool,
    findings: Findings,
}

impl<'a> Drafter<'a> {
    pub(super) fn new(
        config: &'a Config,
        cache: &Cache,
        options: &'a PackOptions,
        target: Option<&Platform>,
    ) -> Result<Self> {
        let work = tempfile::tempdir_in(cache.tmp()?)?;
        let installer = Installer::new(config, target, &options.install)?;
        Ok(Self {
            config,
            options,
            installer,
            stage: work.path().join("stage"),
            staged: Vec::new(),
            work,
            outer_description: None,
            is_os_specific: false,
            findings: Findings::default(),
        })
    }

    pub(super) async fn draft(mut self, input: &Input) -> Result<Draft> {
        let path = match input {
            Input::Package(package) => return self.package(package.clone()).await,
            Input::Recipe(name) => {
                let description = Recipe::named(name)?.describe(self.work.path())?;
                let package = description.package.clone().expect("a test checks every recipe");
                self.outer_description = Some(description);
                return self.package(package).await;
            }
            Input::Path(path) => path,
        };
        let read_options = describe::ReadOptions {
            bin: self.options.bin.as_deref(),
            os: &self.installer.target.os,
            is_package: false,
        };
        let Described { mut description, folder, bundled, file } =
            describe_path(self.config, path, read_options, self.work.path())?;
        if let Some(package) = description.package.clone() {
            self.outer_description = Some(description);
            return self.package(package).await;
        } else if let Some(file) = file {
            description = description.require_files(&file)?;
        }
        self.is_os_specific = description.is_os_specific;
        let description = self.with_options(description)?;
        self.folder(&folder, description, bundled).await
    }

    async fn package(self, package: Package) -> Result<Draft> {
        if package.is_python {
            self.pypi_package(&package.spec).await
        } else {
            self.npm_package(&package.spec).await
        }
    }

    fn copy_to_stage(&mut self, folder: &Path, entries: Vec<Entry>) -> Result<()> {
        tree::copy(folder, &entries, &self.stage)?;
        self.staged = entries;
        Ok(())
    }

    /// Reads the description of the package in the staging folder.
    fn describe_staged(&self) -> Result<Description> {
        let named = self
            .outer_description
            .as_ref()
            .and_then(|outer| outer.package.as_ref()?.bin.as_deref());
        let read_options = describe::ReadOptions {
            bin: self.options.bin.as_deref().or(named),
            os: "",
            is_package: true,
        };
        let mut description =
            Description::read_for(&self.stage, read_options, &self.config.settings.limits)?
                .require_start_command(&self.stage)?;
        if let Some(outer) = &self.outer_description {
            description.connector = outer.applied_to(description.connector);
            description.readme = description.readme.or(outer.readme.clone());
        }
        self.with_options(description)
    }

    fn with_options(&self, mut description: Description) -> Result<Description> {
        self.options.apply_to(&mut description.connector)?;
        description
            .required_files
            .extend(self.options.args.iter().filter_map(|a| a.path_in_root()).map(Into::into));
        Ok(description)
    }

    /// Drafts a variant from a folder. If the folder is an unpacked bundle, all the `bundled`
    /// entries are included, and the dependencies among them are not installed again.
    async fn folder(
        mut self,
        folder: &Path,
        description: Description,
        bundled: Option<Vec<Entry>>,
    ) -> Result<Draft> {
        let (options, limits) = (self.options, &self.config.settings.limits);
        let is_bundle = bundled.is_some();
        let mut entries = if let Some(entries) = bundled {
            entries
        } else {
            let selection = select::select(self.config, folder, &description)?;
            self.findings.newly_followed = selection.narrowed_by;
            self.findings.concerns.extend(stale_build::warning(folder, &selection.entries));
            selection.entries
        };
        let sets_python_path =
            description.connector.env.get("PYTHONPATH").is_some_and(|path| path.fixed && is_bundle);
        let Description { mut connector, required_files, .. } = description;
        let found = Dependencies::find(folder, &connector, !options.no_lock, limits)?;
        let is_vendored =
            |found: &Dependencies| entries.iter().any(|entry| entry.path == found.folder());
        let found = found.filter(|found| {
            let starts_there =
                required_files.iter().any(|path| path.split('/').next() == Some(found.folder()));
            let must_stay = is_vendored(found) && (is_bundle || starts_there);
            !(options.no_deps && !options.is_local || sets_python_path || must_stay)
        });
        let managed = match found {
            // Another manager would run the programs and plugins that a stranger's bundle names.
            Some(Dependencies::Npm) if !is_bundle => {
                self.installer.managed_project(folder, !options.no_lock).await?
            }
            _ => None,
        };
        // In a workspace, a member's own `node_modules` has only a part of what it needs.
        let found = found.filter(|found| {
            !is_vendored(found) || managed.is_some() || install_files::has_lockfile(folder, found)
        });
        if connector.remote.is_some() {
            entries = super::package::docs(&entries, &connector);
        }
        if !options.allow_private_keys {
            private_keys::refuse(folder, &entries)?;
        }
        let Some(mut dependencies) = found else {
            return self.finish(connector, folder.to_owned(), entries, None);
        };
        let mut lockfile = managed.as_ref().and_then(|project| project.lockfile);
        if let Dependencies::Python(listed @ Requirements::File(PYPROJECT)) = &mut dependencies
            && !options.no_lock
            && !is_bundle
            && let Some((locked, name)) = install_files::python_lockfile(folder, limits)?
        {
            (*listed, lockfile) = (locked, Some(name));
        }
        if lockfile.is_none() && !options.no_lock {
            install_files::refuse_other_lockfile(folder, &dependencies)?;
        }
        self.findings.newly_followed = lockfile.or(self.findings.newly_followed);
        // A pull can install the other kinds, and keeps the result for the next start.
        if options.no_deps && managed.is_none() && lockfile.is_none() {
            self.copy_to_stage(folder, entries)?;
            install_files::write_dist_info(&self.stage, &connector)?;
            return self.finish_staged(connector, None);
        }

        entries.retain(|Entry { path, .. }| {
            !path.split('/').any(|part| part == dependencies.folder() || part == "__pycache__")
        });
        self.copy_to_stage(folder, entries)?;
        let runtime = self.runtime_for(&connector, dependencies.language()).await?;
        match &dependencies {
            Dependencies::Npm if let Some(project) = &managed => {
                self.install_managed(&runtime, project).await?;
            }
            Dependencies::Npm => {
                // npm needs these files, even if an ignore file leaves them out of the connector.
                for name in npm::LOCKFILES
                    .iter()
                    .chain(&[".npmrc"])
                    .filter(|name| folder.join(name).exists())
                {
                    fs_err::copy(folder.join(name), self.stage.join(name))?;
                }
                self.install_npm(&runtime).await?;
            }
            Dependencies::Python(listed) => {
                let project = (&*std::path::absolute(folder)?, true);
                let listed =
                    self.installer.install_python(&runtime, listed, project, &self.stage).await?;
                self.narrow_python(&listed, &runtime, &mut connector)?;
                install_files::write_dist_info(&self.stage, &connector)?;
            }
        }
        self.finish_staged(connector, Some((dependencies, runtime)))
    }

    async fn npm_package(mut self, spec: &str) -> Result<Draft> {
        self.config.reporter.note(&format!("Fetching {spec} with npm."));
        let any_node = self.installer.interpreter(RuntimeRequirement::any(Language::Node)).await?;
        let (package, entries) =
            self.installer.fetch_npm(&any_node, spec, self.work.path()).await?;
        self.copy_to_stage(&package, entries)?;
        // When npm installs a published package, it follows only `npm-shrinkwrap.json`. Remove the
        // other lockfiles and settings, so that we install what the package's users would get.
        for name in [".npmrc", "package-lock.json"].iter().chain(&npm::OTHER_LOCKFILES) {
            tree::remove(&self.stage.join(name))?;
        }
        let Description { connector, readme, .. } = self.describe_staged()?;
        if let Some(text) = readme.filter(|_| !self.stage.join("README.md").exists()) {
            fs_err::write(self.stage.join("README.md"), text)?;
        }
        if self.options.no_deps {
            return self.finish_staged(connector, None);
        }
        let node = self.runtime_for(&connector, Language::Node).await?;
        self.install_npm(&node).await?;
        self.finish_staged(connector, Some((Dependencies::Npm, node)))
    }

    async fn install_npm(&mut self, node: &Interpreter) -> Result<()> {
        for name in npm::LOCKFILES.iter().filter(|_| self.options.no_lock) {
            tree::remove(&self.stage.join(name))?;
        }
        self.findings.unrun_scripts = self.installer.install_npm(node, &self.stage).await?;
        Ok(())
    }

    async fn install_managed(
        &mut self,
        node: &Interpreter,
        project: &ManagedProject,
    ) -> Result<()> {
        if let Some(flag) = self.options.install.resolution_flag() {
            return Err(PublishError::Invalid(format!(
                "{flag} cannot be used in a workspace, or with pnpm, Yarn or Bun; change the \
                 project's package.json or lockfile instead"
            )));
        }
        let installed =
            self.installer.install_managed(node, project, &self.stage, self.work.path()).await?;
        for (folder, copy) in &installed.local {
            let entries = select::of_dependency(self.config, folder)?;
            if !self.options.allow_private_keys {
                private_keys::refuse(folder, &entries)?;
            }
            self.findings.concerns.extend(stale_build::warning(folder, &entries));
            tree::copy(folder, &entries, copy)?;
        }
        self.findings.unrun_scripts =
            self.installer.finish_flattened(node, &self.stage, installed.scripted).await?;
        Ok(())
    }

    async fn pypi_package(mut self, spec: &str) -> Result<Draft> {
        self.config.reporter.note(&format!("Fetching {spec} with uv."));
        let (installer, stage) = (&self.installer, &self.stage);
        let release = installer.find_release(spec, !self.options.no_lock, self.work.path()).await?;
        self.findings.released.clone_from(&release.day);
        installer.install_wheel(&release, stage).await?;
        let Description { mut connector, readme, .. } = self.describe_staged()?;
        readme.map_or(Ok(()), |text| fs_err::write(stage.join("README.md"), text))?;

        let python = self.runtime_for(&connector, Language::Python).await?;
        installer.pin_dependencies(&python, &release, stage).await?;
        if self.options.no_deps {
            return self.finish_staged(connector, None);
        }
        installer.install_pinned(&python, &release, stage).await?;
        self.narrow_python("", &python, &mut connector)?;
        let listed = Dependencies::Python(Requirements::File(python::REQUIREMENTS));
        self.finish_staged(connector, Some((listed, python)))
    }

    fn narrow_python(
        &mut self,
        listed: &str,
        python: &Interpreter,
        connector: &mut Connector,
    ) -> Result<()> {
        let version = python_version(self.installer.target.abi.as_ref().unwrap_or(&python.abi))
            .unwrap_or_default();
        self.is_os_specific |= markers::narrow(&self.stage, listed, &version, connector)?;
        Ok(())
    }

    async fn runtime_for(&self, connector: &Connector, language: Language) -> Result<Interpreter> {
        let runtime =
            self.installer.interpreter(RuntimeRequirement::by(connector, language)).await?;
        self.config
            .reporter
            .note(&format!("Resolving the dependencies for {}.", self.installer.target));
        Ok(runtime)
    }

    fn finish_staged(
        self,
        connector: Connector,
        installed: Option<(Dependencies, Interpreter)>,
    ) -> Result<Draft> {
        if installed.is_some() {
            install_files::remove(&self.stage, &connector)?;
        }
        let (stage, entries) =
            (self.stage.clone(), modes::restore(tree::entries(&self.stage)?, &self.staged));
        self.finish(connector, stage, entries, installed)
    }

    fn finish(
        self,
        mut connector: Connector,
        folder: PathBuf,
        entries: Vec<Entry>,
        installed: Option<(Dependencies, Interpreter)>,
    ) -> Result<Draft> {
        install_files::refuse_credentials(&folder, &entries)?;
        let (dependencies, installed_with) = installed.unzip();
        let deps_folder = dependencies.as_ref().map(Dependencies::folder);
        let (deps, mut code): (Vec<_>, Vec<_>) =
            entries.into_iter().partition(|entry| entry.path.split('/').next() == deps_folder);
        // A compiled server that is only delivered through npm or PyPI needs neither runtime.
        if let Some(dependencies) =
            dependencies.filter(|_| deps.len() > 1 && Language::of(&connector).is_none())
        {
            connector.runtime = Some(Runtime::new(dependencies.language().name(), None));
        }
        // Make the connector's programs executable. A zip or an npm package often loses that bit.
        let programs =
            [&connector.run, &connector.verify].map(|run| run.as_ref()?.command.path_in_root());
        for Entry { path, kind } in &mut code {
            if let Kind::File { executable, .. } = kind {
                *executable |= programs.contains(&Some(path));
            }
        }
        let Self { is_os_specific, findings, work, .. } = self;
        Ok(Draft {
            connector,
            folder,
            code,
            deps,
            installed_with,
            is_os_specific,
            findings,
            _work: work,
        })
    }
}
