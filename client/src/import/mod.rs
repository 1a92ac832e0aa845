//! Taking over the entries that the user has written into their editors by hand. Each becomes a
//! connector of the project, and its keys move into the vault.

mod convert;
mod error;
mod found;
mod keys;
mod originals;
mod placeholders;
mod supply;

use std::path::PathBuf;

use mcpdepot_manifests::{Namespace, Reference};

use self::convert::{Conversion, Source, convert};
pub(crate) use self::error::ImportError;
use self::error::Result;
pub(crate) use self::found::{Entry, entries};
pub(crate) use self::originals::Original;
use crate::config::{Config, Explain, Identity, user_home};
use crate::oci::Registries;
use crate::project::{Addition, Dialog, Editor, Placeholders, Project, Projects};
use crate::publish::Publisher;
use crate::pull::Puller;
use crate::run::Health;
use crate::vault::Vault;

pub(crate) struct Importer<'a> {
    pub config: &'a Config,
    pub registries: &'a Registries,
    pub puller: &'a Puller,
    pub publisher: &'a Publisher,
    pub projects: &'a Projects,
    pub vault: &'a Vault,
}

/// What an import would do. Working that out changes nothing, and needs no registry.
#[derive(Default)]
pub(crate) struct Plan {
    pub imports: Vec<Import>,
    /// The entries that stay as they are, each with the reason.
    pub left: Vec<(Entry, String)>,
}

/// One connector, and the entries that it replaces. They all have the same name.
pub(crate) struct Import {
    pub entries: Vec<Entry>,
    pub repository: Reference,
    pub conversion: Conversion,
}

impl Import {
    pub(crate) fn name(&self) -> &str {
        &self.entries[0].name
    }
}

impl Importer<'_> {
    /// Plans to import the entries of `editors` for which `is_wanted` returns true.
    pub(crate) fn plan(
        &self,
        project: &Project,
        namespace: &Namespace,
        editors: &[&'static Editor],
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Plan> {
        let (mut plan, home, folder) = (Plan::default(), user_home()?, project.shared_folder());
        for entry in entries(editors, folder, &self.config.reporter)? {
            if entry.is_managed() || !is_wanted(&entry.name) {
                continue;
            }
            let converted = convert(&entry, &home, folder).and_then(|conversion| {
                let setup =
                    project.portable(conversion.setup).map_err(|error| error.full_message())?;
                Ok(Conversion { setup, ..conversion })
            });
            match (converted, plan.imports.iter_mut().find(|import| import.name() == entry.name)) {
                (Err(why), _) => plan.left.push((entry, why)),
                (Ok(conversion), Some(same)) if same.conversion == conversion => {
                    same.entries.push(entry)
                }
                (Ok(_), Some(other)) => {
                    let path = other.entries[0].file.path.display();
                    plan.left.push((
                        entry,
                        format!("it differs from the entry of that name in {path}; rename one"),
                    ));
                }
                (Ok(conversion), None) => {
                    let mut repository =
                        format!("{namespace}/mcp/{}", supply::repository_name(&entry.name))
                            .parse()?;
                    self.projects.use_registry_of(project, &mut repository);
                    let repository = self.config.qualify(&repository);
                    plan.imports.push(Import { entries: vec![entry], repository, conversion });
                }
            }
        }
        Ok(plan)
    }

    /// Returns whether the namespace of `repository` exists and anyone can pull from it.
    pub(crate) async fn is_public(&self, repository: &Reference) -> Result<bool> {
        let connection =
            self.registries.connect(&self.config.registry(repository.registry.as_ref())).await?;
        let namespace = repository.repository.namespace();
        Ok(connection.is_ours()
            && connection.find_namespace(&namespace).await?.is_some_and(|found| !found.private))
    }

    /// Creates the namespace of `repository` as a private one, and returns whether it was new.
    pub(crate) async fn create_namespace(&self, repository: &Reference) -> Result<bool> {
        let connection =
            self.registries.connect(&self.config.registry(repository.registry.as_ref())).await?;
        match connection.is_ours() && !self.is_public(repository).await? {
            true => Ok(connection.ensure_private(&repository.repository.namespace()).await?),
            false => Ok(false),
        }
    }

    /// Carries out one import. Returns the connector, and whether it had to be published.
    ///
    /// The editors' files change last, so an entry keeps working if any step fails.
    pub(crate) async fn import(
        &self,
        import: &Import,
        project: &mut Project,
        dialog: &Dialog<'_>,
    ) -> Result<(Reference, bool)> {
        let (Import { entries, repository, conversion }, name) = (import, import.name());
        let is_new = !project.has(name);
        let (reference, is_published) = match project.lock.connectors.get(name).filter(|_| !is_new)
        {
            None if is_new => self.supply(conversion, repository).await?,
            // A teammate has imported the same entry.
            Some(locked)
                if project.setup(name) == conversion.setup
                    && conversion.fits(&self.connector(locked).await?)
                    && !self.has_other_secrets(conversion, locked).await? =>
            {
                (locked.clone(), false)
            }
            _ => return Err(ImportError::NameTaken(name.to_owned())),
        };
        self.try_start(conversion, &reference, project).await?;

        let (identity, connector) = (Identity::of(&reference), self.connector(&reference).await?);
        for (name, value) in &conversion.secrets {
            if let Some(value) = value {
                self.vault.set_secret(&identity, &connector, name, value.clone().into()).await?;
            }
        }
        for entry in entries {
            self.keep_original(entry, project, is_new).await?;
        }
        if is_new {
            let (name, setup) = (Some(name.to_owned()), conversion.setup.clone());
            let addition =
                Addition { reference: reference.clone(), requirement: None, name, setup };
            self.projects.add(project, vec![addition], dialog).await?;
        }
        for Entry { file, source, .. } in entries {
            self.projects.replace_entry(project, file, (name, source), dialog)?;
        }
        Ok((reference, is_published))
    }

    /// Starts a local connector once as the editor would, so that a working entry is not replaced
    /// with a broken one. That takes the values of all its secrets.
    async fn try_start(
        &self,
        conversion: &Conversion,
        reference: &Reference,
        project: &Project,
    ) -> Result<()> {
        let secrets = conversion
            .secrets
            .iter()
            .map(|(name, value)| Some((name.clone(), value.clone()?.into())));
        let (Source::Package(_), Some(secrets)) =
            (&conversion.source, secrets.collect::<Option<Vec<_>>>())
        else {
            return Ok(());
        };
        let (home, project) = (user_home()?, project.shared_folder().map(PathBuf::from));
        let folders = Placeholders {
            home,
            project,
            data: self.config.home.data_of(&Identity::of(reference)),
        };
        let mut options = conversion.setup.clone().launch_options(&folders)?;
        options.variables.extend(secrets);
        let report = self.projects.examine(reference, options).await;
        match report.status {
            Health::Ready => Ok(()),
            _ => Err(ImportError::DoesNotStart {
                reference: reference.to_string(),
                problems: report.problems.join(": "),
                output: report.output.unwrap_or_default(),
            }),
        }
    }
}
