//! `mcpdepot show`.

use anyhow::Context as _;
use bytesize::ByteSize;
use mcpdepot_manifests::connector::{Command, Connector, Listed, Permissions, Variable};
use serde_json::{Value, json};

use super::Context;
use super::allow::in_words;
use super::terminal::{labelled, or_blank};
use crate::Reference;
use crate::pull::Shown;

/// Tell what a connector is and what it needs, without pulling it
#[derive(clap::Args)]
#[command(after_help = "Example: mcpdepot show acme/mcp/wiki")]
pub(super) struct Show {
    /// The connector
    #[arg(value_name = "REF")]
    reference: Reference,
}

impl Show {
    pub(super) async fn run(self, Context { client, terminal }: &Context) -> anyhow::Result<()> {
        let shown = client.show(&self.reference).await;
        let Shown { reference, digest, manifest, connector, platforms } =
            shown.with_context(|| format!("cannot show {}", client.qualify(&self.reference)))?;
        let size = manifest.blobs().fold(0, |size: u64, blob| size.saturating_add(blob.size));
        let version = connector.version.clone().or_else(|| reference.tag.as_ref()?.version());

        let platforms: Vec<String> = platforms.iter().map(ToString::to_string).collect();

        let mut facts = vec![
            ("Reference", reference.to_string()),
            ("Digest", digest.to_string()),
            ("Version", or_blank(&version)),
            ("Size", ByteSize(size).to_string()),
            ("Platforms", platforms.join(", ")),
        ];
        facts.extend(describe(&connector));
        let result = json!({
            "reference": reference,
            "digest": digest,
            "name": connector.name,
            "version": version,
            "description": connector.description,
            "size": size,
            "command": connector.run.as_ref().map(Command::words),
            "platforms": platforms,
            "permissions": connector.permissions.as_ref().map(Permissions::grants),
            "tools": connector.tools.as_deref().unwrap_or_default(),
            "tools_known": connector.tools.is_some(),
            "layers": manifest.layers(),
            "config": serde_json::from_slice::<Value>(&connector.to_config())?,
        });
        terminal.result(&result, labelled(facts))
    }
}

fn describe(connector: &Connector) -> Vec<(&'static str, String)> {
    let runtime =
        connector.runtime.as_ref().map(|r| format!("{} {}", r.name, or_blank(&r.version)));
    let names =
        |list: &Vec<Listed>| list.iter().map(|item| &*item.name).collect::<Vec<_>>().join(", ");
    let mut facts = vec![
        ("Name", or_blank(&connector.name)),
        ("Description", or_blank(&connector.description)),
        ("Licence", or_blank(&connector.license)),
        ("Homepage", or_blank(&connector.homepage)),
        ("Starts", or_blank(&connector.run.as_ref().map(command_line))),
        ("Remote", or_blank(&connector.remote.as_ref().map(|remote| &remote.url))),
        (
            "Requires",
            runtime.iter().chain(&connector.requires).cloned().collect::<Vec<_>>().join(", "),
        ),
    ];
    facts.extend(connector.env.iter().map(|(name, details)| ("Variable", variable(name, details))));
    let unconfined =
        connector.run.as_ref().map(|_| "all of yours, unless it is run with --sandbox".to_owned());
    let confined =
        connector.permissions.as_ref().map(|permissions| in_words(&permissions.grants()));
    facts.push(("Permissions", or_blank(&confined.or(unconfined))));
    facts.push((
        "Tools",
        connector.tools.as_ref().map_or("unknown: it was not probed".into(), names),
    ));
    facts.push(("Prompts", or_blank(&connector.prompts.as_ref().map(names))));
    facts.push(("Resources", or_blank(&connector.resources.as_ref().map(names))));
    facts
}

fn command_line(command: &Command) -> String {
    let quote = |word: String| {
        if word.is_empty() || word.contains(' ') { format!("{word:?}") } else { word }
    };
    command.words().into_iter().map(quote).collect::<Vec<_>>().join(" ")
}

fn variable(name: &str, variable: &Variable) -> String {
    let mut notes = vec![if variable.required { "required" } else { "optional" }.to_owned()];
    notes.extend(variable.secret.then(|| "secret".to_owned()));
    notes.extend(variable.default.as_ref().map(|default| format!("default {default}")));
    format!("{name} ({}) {}", notes.join(", "), or_blank(&variable.description))
}
