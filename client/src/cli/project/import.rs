//! `mcpdepot import`.

use anyhow::{Context as _, ensure};
use mcpdepot_manifests::Namespace;
use mcpdepot_manifests::text::closest;
use serde_json::{Value, json};

use super::sync::editor_parser;
use super::{ConfirmFlags, ProjectFlags};
use crate::cli::terminal::{Terminal, count};
use crate::cli::{Context, hinted};
use crate::client::Client;
use crate::config::{Explain, Identity};
use crate::import::{self, Entry, ImportError, Importer, Original, Plan};
use crate::project::{Editor, MANIFEST, Project, folder_here};

/// Turn the servers in your editors' settings into connectors, and move their keys into the vault
///
/// Each entry that runs npx or uvx, or names a remote server, is published, added to mcpdepot.toml
/// and replaced. You first see everything that would be published or written, and are asked.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcpdepot import --namespace acme --dry-run
  mcpdepot import --namespace acme --host cursor --global
  mcpdepot import --undo")]
pub(in crate::cli) struct Import {
    /// The entries to import [default: all]
    #[arg(value_name = "ENTRY")]
    names: Vec<String>,
    /// The namespace to publish in. If it does not exist, it is created as a private one
    #[arg(long, value_name = "NAME", required_unless_present = "undo")]
    namespace: Option<Namespace>,
    /// The editors to read [default: each editor whose settings file or folder exists]
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = editor_parser())]
    host: Vec<&'static Editor>,
    /// Show what would be done, without doing it
    #[arg(long)]
    dry_run: bool,
    /// Put the original entries back, and drop their connectors from the project
    #[arg(long)]
    undo: bool,
    #[command(flatten)]
    project_flags: ProjectFlags,
    #[command(flatten)]
    confirm_flags: ConfirmFlags,
}

impl Import {
    pub(in crate::cli) async fn run(
        self,
        Context { client, terminal }: &Context,
    ) -> anyhow::Result<()> {
        let Client { config, registries, puller, publisher, projects, vault, .. } = client;
        let importer = Importer { config, registries, puller, publisher, projects, vault };
        let mut project = projects.open(self.project_flags.global, true).await?;
        match self.namespace.as_ref().filter(|_| !self.undo) {
            Some(namespace) => self.import(&importer, &mut project, namespace, terminal).await,
            None => self.restore(&importer, &mut project, terminal).await,
        }
    }

    fn is_wanted(&self, name: &str) -> bool {
        self.names.is_empty() || self.names.iter().any(|wanted| wanted == name)
    }

    async fn import(
        &self,
        importer: &Importer<'_>,
        project: &mut Project,
        namespace: &Namespace,
        terminal: &Terminal,
    ) -> anyhow::Result<()> {
        let Plan { imports, left } =
            importer.plan(project, namespace, &self.host, |name| self.is_wanted(name))?;
        let found = imports
            .iter()
            .map(import::Import::name)
            .chain(left.iter().map(|(entry, _)| &*entry.name));
        if let Some(name) =
            self.names.iter().find(|name| !found.clone().any(|found| found == *name))
        {
            let meant =
                closest(name, found.clone()).map(|meant| format!("; did you mean {meant}?"));
            anyhow::bail!(
                "there is no hand-written entry called {name}{}",
                meant.unwrap_or_default()
            );
        }
        let left_lines = left
            .iter()
            .map(|(entry, why)| format!("Leaving {} in {}: {why}", entry.name, place(entry)));
        imports
            .iter()
            .flat_map(plan_lines)
            .chain(left_lines)
            .for_each(|line| terminal.preview(&line));

        for entry in imports.iter().flat_map(|import| &import.entries) {
            warnings(entry, project).iter().for_each(|warning| terminal.warn(warning));
        }

        let (mut results, mut lines) =
            (imports.iter().map(plan_json).collect::<Vec<_>>(), Vec::new());
        match imports.first() {
            None => lines.push("There is nothing to import.".to_owned()),
            Some(_) if self.dry_run => {}
            Some(first) => {
                self.confirm(importer, first, project, terminal).await?;
                for (import, result) in imports.iter().zip(&mut results) {
                    match importer
                        .import(import, project, &self.confirm_flags.dialog(terminal))
                        .await
                    {
                        Ok((reference, is_published)) => {
                            (result["reference"], result["published"]) =
                                (json!(reference), is_published.into());
                            let how = if is_published { "published" } else { "reused" };
                            lines.push(format!("Imported {} ({how} {reference})", import.name()));
                            if is_published && reference.repository != import.repository.repository
                            {
                                lines.push(format!(
                                    "  {} is another server, or has other keys in your vault.",
                                    import.repository
                                ));
                            }
                            lines.extend(unknown_secrets(import).map(|secret| {
                                format!(
                                    "  Run `mcpdepot secret set {} {secret}`.",
                                    Identity::of(&reference).word()
                                )
                            }));
                        }
                        Err(error) => {
                            result["error"] =
                                report(terminal, "import", import.name(), error).into()
                        }
                    }
                }
                if !lines.is_empty() {
                    terminal
                        .note("Restart your editors. To go back, run this command with --undo.");
                }
            }
        }
        let left =
            left.iter().map(|(entry, why)| json!({ "entry": entry_json(entry), "reason": why }));
        let result = json!({ "connectors": results, "left": left.collect::<Value>(), "dry_run": self.dry_run });
        terminal.result(&result, lines)?;
        let failed = results.iter().filter(|result| !result["error"].is_null()).count();
        ensure!(
            failed == 0,
            "{failed} of {} could not be imported",
            count(imports.len(), "server")
        );
        Ok(())
    }

    /// Asks whether to go ahead, and then creates the namespace of `first` if it is new.
    async fn confirm(
        &self,
        importer: &Importer<'_>,
        first: &import::Import,
        project: &Project,
        terminal: &Terminal,
    ) -> anyhow::Result<()> {
        let namespace = first.repository.repository.namespace();
        let failed = || format!("cannot use the namespace {namespace}");
        if importer.is_public(&first.repository).await.with_context(failed)? {
            terminal.warn(&format!(
                "the namespace {namespace} is public, so anyone can see what is published"
            ));
        }
        if !self
            .confirm_flags
            .ask(&format!("Import these into {}?", project.manifest_path().display()))?
        {
            let hint = "check that no value above is a secret, and pass --accept-changes";
            return Err(hinted("the import was not accepted, so nothing was changed", hint));
        }
        if importer.create_namespace(&first.repository).await.with_context(failed)? {
            terminal.note(format!("Created the private namespace {namespace}."));
        }
        Ok(())
    }

    async fn restore(
        &self,
        importer: &Importer<'_>,
        project: &mut Project,
        terminal: &Terminal,
    ) -> anyhow::Result<()> {
        let mut originals = importer.originals().await?;
        originals.retain(|original| {
            let is_its_editor = self.host.iter().any(|editor| editor.name == original.editor);
            self.is_wanted(&original.name) && (self.host.is_empty() || is_its_editor)
        });
        let (here, elsewhere): (Vec<_>, Vec<_>) =
            originals.iter().partition(|original| original.belongs_to(project));
        if here.is_empty() {
            let problem = "there is no imported entry to restore here";
            return Err(elsewhere.first().map_or(anyhow::anyhow!(problem), |other| {
                hinted(
                    problem,
                    format!("run this in {}, or with --global", other.project.display()),
                )
            }));
        }
        let (mut results, mut lines) = (Vec::new(), Vec::new());
        for original @ Original { editor, name, .. } in &here {
            let path = original.path_in(project);
            let undone = match self.dry_run {
                true => Ok(()),
                false => {
                    importer.undo(original, project, &self.confirm_flags.dialog(terminal)).await
                }
            };
            let error = undone.err().map(|error| report(terminal, "restore", name, error));
            if original.is_committed() && error.is_none() {
                terminal.warn(&format!(
                    "any keys of {name} are in {} again, so do not commit them",
                    path.display()
                ));
            }
            let verb = if self.dry_run { "Would restore" } else { "Restored" };
            lines.extend(error.is_none().then(|| format!("{verb} {name} in {}", path.display())));
            results.push(json!({ "host": editor, "file": path, "name": name, "error": error }));
        }
        let is_complete = lines.len() == here.len();
        terminal.result(&json!({ "restored": results, "dry_run": self.dry_run }), lines)?;
        ensure!(is_complete, "some entries could not be restored, and are still in the vault");
        if !self.dry_run {
            terminal.note(
                "Run `mcpdepot sync` if other editors have these connectors too. The published \
                 versions stay, and so do the secrets that `secret list` shows.",
            );
        }
        Ok(())
    }
}

/// Prints why one entry failed, and returns that as one line.
fn report(terminal: &Terminal, verb: &str, name: &str, error: ImportError) -> String {
    let (message, explanation) = (error.full_message(), error.explain());
    terminal.fail(
        &anyhow::Error::from(error).context(format!("cannot {verb} {name}")),
        Some(explanation),
    );
    message
}

fn warnings(entry: &Entry, project: &Project) -> Vec<String> {
    let (name, limits) = (&entry.name, entry.tool_limits().join(" and "));
    let (is_committed, mut all) = (entry.file.is_committed(), Vec::new());
    if is_committed && !entry.plain_keys().is_empty() {
        all.push(format!(
            "if {} was ever committed, replace the keys of {name}",
            entry.file.path.display()
        ));
    } else if !is_committed && !project.is_global && !limits.is_empty() {
        all.push(format!(
            "{name} keeps its {limits}, but an entry that `sync` writes into the project will not \
             have that; copy it there, or import with --global"
        ));
    }
    all
}

fn place(entry: &Entry) -> String {
    format!("{} ({})", entry.file.path.display(), entry.file.editor.name)
}

fn entry_json(Entry { file, name, .. }: &Entry) -> Value {
    json!({ "host": file.editor.name, "file": file.path, "name": name })
}

fn unknown_secrets(import: &import::Import) -> impl Iterator<Item = &String> {
    import.conversion.secrets.iter().filter(|(_, value)| value.is_none()).map(|(name, _)| name)
}

fn plan_lines(import: &import::Import) -> Vec<String> {
    let import::Import { entries, repository, conversion } = import;
    let mut lines =
        vec![format!("publish {} as {repository}, unless the registry has it", conversion.source)];
    if !conversion.setup.args.is_empty() {
        lines.push(format!("write to {MANIFEST}: args = {}", json!(conversion.setup.args)));
    }
    lines.extend(
        conversion
            .setup
            .env
            .iter()
            .map(|(name, value)| format!("write to {MANIFEST}: env.{name} = {}", json!(value))),
    );
    lines.extend(conversion.secrets.iter().map(|(name, value)| match value {
        Some(_) => format!("move into the vault: {name}"),
        None => format!(
            "ask you to set {name}, because its value is not in the entry or your environment"
        ),
    }));
    lines.extend(entries.iter().map(|entry| format!("replace the entry in {}", place(entry))));
    std::iter::once(format!("{}:", import.name()))
        .chain(lines.iter().map(|line| format!("  {line}")))
        .collect()
}

fn plan_json(import: &import::Import) -> Value {
    let import::Import { entries, repository, conversion } = import;
    json!({
        "name": import.name(),
        "source": conversion.source.to_string(),
        "reference": repository,
        "published": false,
        "args": conversion.setup.args,
        "env": conversion.setup.env,
        "secrets": Vec::from_iter(conversion.secrets.keys()),
        "unknown_secrets": Vec::from_iter(unknown_secrets(import)),
        "entries": entries.iter().map(entry_json).collect::<Value>(),
        "error": null,
    })
}

/// Describes what `doctor` finds wrong in the editors' settings. It never shows a value.
pub(in crate::cli) fn unmanaged_lines(client: &Client) -> anyhow::Result<Vec<String>> {
    let (mut lines, mut has_unmanaged) = (Vec::new(), false);
    for entry in import::entries(&[], Some(&folder_here()?), &client.config.reporter)? {
        let mut problems =
            Vec::from_iter((!entry.is_managed()).then(|| "is not managed by mcpdepot".to_owned()));
        has_unmanaged |= !entry.is_managed();
        let (keys, dropped) = (entry.plain_keys().join(", "), entry.dropped_variables().join(", "));
        problems.extend((!keys.is_empty()).then(|| format!("has a key in plain text in {keys}")));
        problems.extend(
            (!dropped.is_empty()).then(|| format!("needs `mcpdepot sync` to pass on {dropped}")),
        );
        if !problems.is_empty() {
            lines.push(format!(
                "The entry {} in {} {}.",
                entry.name,
                place(&entry),
                problems.join(", and ")
            ));
        }
    }
    lines.extend(has_unmanaged.then(|| {
        "To see what mcpdepot can take over, run `mcpdepot import --namespace NAME --dry-run`."
            .to_owned()
    }));
    Ok(lines)
}
