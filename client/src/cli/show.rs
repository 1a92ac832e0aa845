//! `mcpdepot show`.

use std::path::Path;

use anyhow::Context as _;
use bytesize::ByteSize;
use mcpdepot_manifests::connector::{Argument, Command, Connector, Platform};
use mcpdepot_manifests::describe::ReadOptions;
use mcpdepot_manifests::summary::{self, usage_line};
use mcpdepot_manifests::{Access, Reference, ReferenceError};
use serde_json::{Value, json};

use super::terminal::{labelled, or_blank};
use super::{Context, wrong_usage};
use crate::config::short;
use crate::publish::describe_path;
use crate::pull::{ConnectorInfo, Provenance, PullOptions, Signer};

/// Show a connector's details, requirements and tools, without pulling it
#[derive(clap::Args)]
#[command(after_help = "Example: mcpdepot show acme/mcp/wiki")]
pub(super) struct Show {
    /// The connector. You can also give a folder, a bundle or a description such as server.json, to
    /// see how mcpdepot reads it
    #[arg(value_name = "REF|FILE")]
    subject: String,
    /// Show the variant for another platform, such as darwin/arm64
    #[arg(long)]
    platform: Option<Platform>,
}

impl Show {
    pub(super) async fn run(self, context: &Context) -> anyhow::Result<()> {
        let (Context { client, terminal }, path) = (context, Path::new(&self.subject));
        let is_description = |end: &str| self.subject.ends_with(end);
        let is_file = (path.is_file() && path.extension().is_some())
            || [".json", ".toml", ".mcpb", ".dxt"].into_iter().any(is_description);
        let asked: Reference = match self.subject.parse() {
            Ok(reference) if !is_file => reference,
            Err(error) if !is_file && !matches!(error, ReferenceError::Path(_)) => {
                wrong_usage(error)
            }
            _ if self.platform.is_some() => wrong_usage("--platform needs a published connector"),
            _ => return show_path(context, path),
        };
        let (puller, asked) = client.projects.in_project(&asked)?;
        let options = PullOptions { platform: self.platform, ..PullOptions::default() };
        let shown = puller.show(&asked, &options).await;
        let ConnectorInfo {
            reference,
            digest,
            manifest,
            connector,
            platforms,
            has_other_variants,
            ..
        } = shown.with_context(|| format!("cannot show {}", client.config.qualify(&asked)))?;
        let size = summary::size(&manifest);
        let version = connector.version.clone().or_else(|| asked.tag.as_ref()?.version());

        let Provenance { release, signers, mut versions, revoked } =
            puller.provenance(&asked, &digest).await?;
        let own = version.clone().or_else(|| release.as_ref()?.tag.version());
        let yanked = versions
            .all
            .extract_if(.., |tag, _| tag.version() == own)
            .find_map(|(_, reason)| reason);
        let others = versions.newest_first();
        let platforms: Vec<String> = platforms.iter().map(ToString::to_string).collect();

        let mut facts = vec![
            ("Reference", reference.to_string()),
            ("Digest", digest.to_string()),
            ("Version", or_blank(&version)),
            (
                "Yanked",
                or_blank(&yanked.as_ref().map(|why| if why.is_empty() { "yes" } else { why })),
            ),
            ("Revoked", or_blank(&revoked)),
            ("Size", ByteSize(size).to_string()),
            ("Platforms", platforms.join(", ")),
            (
                "Publisher",
                or_blank(
                    &release.as_ref().map(|r| format!("{}, at {}", r.publisher, r.published_at)),
                ),
            ),
        ];
        let build = release.as_ref().and_then(|release| release.build.as_ref());
        facts.extend(build.iter().flat_map(|build| build.facts()));
        facts.push(("Signed by", signers.iter().map(signer).collect::<Vec<_>>().join(", ")));
        facts.push(("Other versions", version_list(&others)));
        facts.extend(summary::facts(&connector));
        let mut result = to_json(&connector)?;
        (result["reference"], result["digest"], result["version"]) =
            (json!(reference), json!(digest), json!(version));
        (result["size"], result["platforms"], result["layers"]) =
            (json!(size), json!(platforms), json!(manifest.layers()));
        result["publisher"] = json!(release.as_ref().map(|release| &release.publisher));
        result["build"] = json!(build);
        result["yanked"] = json!(yanked);
        result["revoked"] = json!(revoked);
        result["signers"] = json!(signers);
        result["other_versions"] = versions
            .all
            .iter()
            .map(|(tag, yanked)| json!({ "tag": tag, "yanked": yanked }))
            .collect();
        terminal.result(&result, labelled(facts))?;
        if has_other_variants && options.platform.is_none() {
            terminal.note(
                "This is the variant for one platform, and the others may have other permissions \
                 and tools. `--platform` chooses another.",
            );
        }
        Ok(())
    }
}

fn signer(Signer { key, verified }: &Signer) -> String {
    format!("{} ({})", short(key), if *verified { "a key that you trust" } else { "unverified" })
}

fn version_list(versions: &[String]) -> String {
    const MAX_SHOWN: usize = 20;
    match versions.split_at_checked(MAX_SHOWN).filter(|(_, older)| !older.is_empty()) {
        Some((shown, older)) => format!("{}, and {} older", shown.join(", "), older.len()),
        None => versions.join(", "),
    }
}

fn show_path(Context { client, terminal }: &Context, path: &Path) -> anyhow::Result<()> {
    let work = tempfile::tempdir()?;
    let read =
        describe_path(&client.config, path, ReadOptions::default(), work.path())?.description;
    let (connector, package) = (&read.connector, read.package.as_ref());
    let args = package.map(|package| Argument::words(&package.args));
    let mut facts = vec![
        ("Read as", or_blank(&read.format)),
        ("Version", or_blank(&connector.version)),
        ("Package", or_blank(&package)),
        ("Arguments", or_blank(&package.map(|package| usage_line(&package.args)))),
    ];
    facts.extend(summary::facts(connector).into_iter().filter(|(label, _)| *label != "Tools"));
    let mut result = to_json(connector)?;
    (result["package"], result["arguments"]) =
        (json!(package.map(ToString::to_string)), json!(args));
    result["warnings"] = json!(read.warnings);
    terminal.result(&result, labelled(facts))
}

fn to_json(connector: &Connector) -> serde_json::Result<Value> {
    Ok(json!({
        "name": connector.name,
        "version": connector.version,
        "description": connector.description,
        "command": connector.run.as_ref().map(Command::words),
        "permissions": Access::of(connector).grants(),
        "tools": connector.tools.as_deref().unwrap_or_default(),
        "tools_known": connector.tools.is_some(),
        "config": serde_json::from_slice::<Value>(&connector.to_config())?,
    }))
}
