//! From a folder or a package to the files of one variant, with its dependencies installed.

use std::path::{Path, PathBuf};

use mcpdepot_manifests::archive::{Entry, Kind};
use mcpdepot_manifests::connector::{Connector, Platform, Runtime};
use mcpdepot_manifests::describe::Description;
use tempfile::TempDir;

use super::options::{Input, PackOptions};
use super::{private_keys, recipe, select};
use crate::cache::Cache;
use crate::error::Result;
use crate::install::{Dependencies, InstallError, Installer, markers, npm, python};
use crate::launch::runtime::{Interpreter, Language, Wanted, python_version};
use crate::{Client, tree};

/// One variant, ready to be packed.
pub(super) struct Draft {
    pub connector: Connector,
    /// What the entries are in.
    pub folder: PathBuf,
    pub code: Vec<Entry>,
    pub deps: Vec<Entry>,
    /// The runtime that the dependencies were installed with.
    pub installed_with: Option<Interpreter>,
    /// Whether they were chosen for one system, even if none of them is native.
    pub for_one_system: bool,
    _work: TempDir,
}

pub(super) struct Drafter<'a> {
    client: &'a Client,
    options: &'a PackOptions,
    installer: Installer<'a>,
    work: TempDir,
    /// The copy that dependencies are installed in.
    stage: PathBuf,
    for_one_system: bool,
}

impl<'a> Drafter<'a> {
    pub(super) fn new(
        client: &'a Client,
        cache: &Cache,
        options: &'a PackOptions,
        target: Option<&Platform>,
    ) -> Result<Self> {
        let work = tempfile::tempdir_in(cache.tmp())?;
        let installer = Installer::new(client, target, &options.allow_scripts)?;
        Ok(Self {
            client,
            options,
            installer,
            stage: work.path().join("stage"),
            work,
            for_one_system: false,
        })
    }

    pub(super) async fn draft(self, input: &Input) -> Result<Draft> {
        match input {
            Input::Npm(spec) => self.npm_package(spec).await,
            Input::PyPi(spec) => self.pypi_package(spec).await,
            Input::Path(path) if path.is_dir() => self.folder(path, None).await,
            Input::Path(file) => {
                let (folder, name) =
                    (self.work.path().join("file"), file.file_name().unwrap_or_default());
                fs_err::create_dir(&folder)?;
                fs_err::copy(file, folder.join(name))?;
                self.folder(&folder, name.to_str()).await
            }
        }
    }

    fn describe(&self, folder: &Path, bin: Option<&str>) -> Result<Description> {
        let (bin, limits) = (bin.or(self.options.bin.as_deref()), &self.client.settings.limits);
        let mut description = Description::read_for(folder, bin, limits)?.startable(folder)?;
        self.options.amend(&mut description.connector)?;
        description
            .essential
            .extend(self.options.args.iter().filter_map(|a| a.path_in_root()).map(Into::into));
        Ok(description)
    }

    async fn folder(mut self, folder: &Path, bin: Option<&str>) -> Result<Draft> {
        let (options, limits) = (self.options, &self.client.settings.limits);
        let description = self.describe(folder, bin)?;
        let mut entries = select::select(self.client, folder, &description)?;
        let Description { mut connector, essential, .. } = description;
        let found = Dependencies::find(folder, &connector, !options.no_lock, limits)?;
        let found = found.filter(|found| {
            let name = found.folder();
            let vendored = entries.iter().any(|entry| entry.path == name);
            let starts_there = essential.iter().any(|path| path.split('/').next() == Some(name));
            !(options.no_deps || vendored && (starts_there || !recipe::has_lockfile(folder, found)))
        });
        if connector.remote.is_some() {
            entries = super::package::docs(&entries, &connector);
        }
        if !options.allow_private_keys {
            private_keys::refuse(folder, &entries)?;
        }
        let Some(dependencies) = found else {
            return self.finish(connector, folder.to_owned(), entries, None);
        };
        if let Some(other) =
            recipe::other_lockfile(folder, &dependencies).filter(|_| !options.no_lock)
        {
            return Err(InstallError::OtherLockfile(other).into());
        }

        if let Some(above) =
            recipe::lockfile_above(folder, &dependencies).filter(|_| !options.no_lock)
        {
            let above = above.display();
            self.client.warn(&format!(
                "{above} is outside the folder, so the dependencies are resolved afresh"
            ));
        }

        entries.retain(|Entry { path, .. }| {
            !path.split('/').any(|part| part == dependencies.folder() || part == "__pycache__")
        });
        tree::copy(folder, &entries, &self.stage)?;
        let runtime = self.runtime_for(&connector, dependencies.language()).await?;
        match &dependencies {
            Dependencies::Npm => {
                // These count even if they are ignored.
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
                self.narrow(&listed, &runtime, &mut connector)?;
                recipe::stand_in_for_installing(&self.stage, &connector)?;
            }
        }
        self.finish_staged(connector, Some((dependencies, runtime)))
    }

    async fn npm_package(self, spec: &str) -> Result<Draft> {
        self.client.note(&format!("Fetching {spec} with npm."));
        let any_node = self.installer.interpreter(Wanted::any(Language::Node)).await?;
        let package = self.installer.fetch_npm(&any_node, spec, self.work.path()).await?;
        tree::copy(&package, &tree::entries(&package)?, &self.stage)?;
        // What a package's users get depends on its shrinkwrap, and on none of these.
        for name in [".npmrc", "package-lock.json"].iter().chain(&npm::OTHER_LOCKFILES) {
            tree::remove(&self.stage.join(name))?;
        }
        let connector = self.describe(&self.stage, None)?.connector;
        if self.options.no_deps {
            return self.finish_staged(connector, None);
        }
        let node = self.runtime_for(&connector, Language::Node).await?;
        self.install_npm(&node).await?;
        self.finish_staged(connector, Some((Dependencies::Npm, node)))
    }

    async fn install_npm(&self, node: &Interpreter) -> Result<()> {
        for name in npm::LOCKFILES.iter().filter(|_| self.options.no_lock) {
            tree::remove(&self.stage.join(name))?;
        }
        self.installer.install_npm(node, &self.stage).await
    }

    async fn pypi_package(mut self, spec: &str) -> Result<Draft> {
        self.client.note(&format!("Fetching {spec} with uv."));
        let (installer, stage) = (&self.installer, &self.stage);
        let release = installer.find_release(spec, !self.options.no_lock, self.work.path()).await?;
        installer.install_wheel(&release, stage).await?;
        let Description { mut connector, readme, .. } = self.describe(stage, None)?;
        readme.map_or(Ok(()), |text| fs_err::write(stage.join("README.md"), text))?;

        let python = self.runtime_for(&connector, Language::Python).await?;
        installer.pin_dependencies(&python, &release, stage).await?;
        if self.options.no_deps {
            return self.finish_staged(connector, None);
        }
        installer.install_pinned(&python, &release, stage).await?;
        self.narrow("", &python, &mut connector)?;
        let listed = Dependencies::Python(python::Requirements::File(python::REQUIREMENTS));
        self.finish_staged(connector, Some((listed, python)))
    }

    fn narrow(
        &mut self,
        listed: &str,
        python: &Interpreter,
        connector: &mut Connector,
    ) -> Result<()> {
        let version = python_version(self.installer.target.abi.as_ref().unwrap_or(&python.abi))
            .unwrap_or_default();
        self.for_one_system = markers::narrow(&self.stage, listed, &version, connector)?;
        Ok(())
    }

    async fn runtime_for(&self, connector: &Connector, language: Language) -> Result<Interpreter> {
        let runtime = self.installer.interpreter(Wanted::by(connector, language)).await?;
        self.client.note(&format!("Resolving the dependencies for {}.", self.installer.target));
        Ok(runtime)
    }

    fn finish_staged(
        self,
        connector: Connector,
        installed: Option<(Dependencies, Interpreter)>,
    ) -> Result<Draft> {
        if installed.is_some() {
            recipe::remove(&self.stage, &connector)?;
        }
        let (stage, entries) = (self.stage.clone(), tree::entries(&self.stage)?);
        self.finish(connector, stage, entries, installed)
    }

    fn finish(
        self,
        mut connector: Connector,
        folder: PathBuf,
        entries: Vec<Entry>,
        installed: Option<(Dependencies, Interpreter)>,
    ) -> Result<Draft> {
        recipe::refuse_credentials(&folder, &entries)?;
        let (dependencies, installed_with) = installed.unzip();
        let theirs = dependencies.as_ref().map(Dependencies::folder);
        let (deps, mut code): (Vec<_>, Vec<_>) =
            entries.into_iter().partition(|entry| entry.path.split('/').next() == theirs);
        // A compiled server that is only delivered through npm or PyPI needs neither runtime.
        if let Some(dependencies) =
            dependencies.filter(|_| deps.len() > 1 && Language::of(&connector).is_none())
        {
            connector.runtime = Some(Runtime::new(dependencies.language().name(), None));
        }
        // A zip or an npm package often loses this bit.
        let programs =
            [&connector.run, &connector.verify].map(|run| run.as_ref()?.command.path_in_root());
        for Entry { path, kind } in &mut code {
            if let Kind::File { executable, .. } = kind {
                *executable |= programs.contains(&Some(path));
            }
        }
        let Self { for_one_system, work, .. } = self;
        Ok(Draft { connector, folder, code, deps, installed_with, for_one_system, _work: work })
    }
}
