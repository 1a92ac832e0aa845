//! What `mcpdepot show` and a connector's web page say about it.

use crate::Access;
use crate::connector::{Argument, Command, Connector, Listed, Variable};
use crate::oci::Manifest;

/// Formats an optional value, with an empty string for `None`.
pub fn or_blank(value: &Option<impl ToString>) -> String {
    value.as_ref().map(ToString::to_string).unwrap_or_default()
}

/// How many bytes a pull of this variant downloads, apart from its manifest.
pub fn size(manifest: &Manifest) -> u64 {
    manifest.blobs().fold(0, |size, blob| size.saturating_add(blob.size))
}

/// Labelled facts about a connector. The value of one that does not apply is empty.
pub fn facts(connector: &Connector) -> Vec<(&'static str, String)> {
    let runtime =
        connector.runtime.as_ref().map(|r| format!("{} {}", r.name, or_blank(&r.version)));
    let starts = |run: &Command| {
        usage_line(&[&[Argument::Plain(run.command.clone())], &run.args[..]].concat())
    };
    let names =
        |list: &Vec<Listed>| list.iter().map(|item| &*item.name).collect::<Vec<_>>().join(", ");
    let mut facts = vec![
        ("Name", or_blank(&connector.name)),
        ("Description", or_blank(&connector.description)),
        ("Licence", or_blank(&connector.license)),
        ("Homepage", or_blank(&connector.homepage)),
        ("Starts", or_blank(&connector.run.as_ref().map(starts))),
        ("Remote", or_blank(&connector.remote.as_ref().map(|remote| &remote.url))),
        (
            "Requires",
            runtime.iter().chain(&connector.requires).cloned().collect::<Vec<_>>().join(", "),
        ),
    ];
    facts.extend(connector.env.iter().map(|(name, details)| ("Variable", variable(name, details))));
    let unconfined = connector
        .run
        .as_ref()
        .map(|_| "all your files and the network, unless it is run with --sandbox".to_owned());
    let confined = Access::of(connector).grants_in_words();
    facts.push(("Permissions", or_blank(&confined.or(unconfined))));
    facts.push((
        "Tools",
        connector.tools.as_ref().map_or("unknown: it was not probed".into(), names),
    ));
    facts.push(("Prompts", or_blank(&connector.prompts.as_ref().map(names))));
    facts.push(("Resources", or_blank(&connector.resources.as_ref().map(names))));
    facts
}

/// Formats arguments as in a usage line: `[optional] repeated…`.
pub fn usage_line(args: &[Argument]) -> String {
    let quote = |word: String| {
        if word.is_empty() || word.contains(' ') { format!("{word:?}") } else { word }
    };
    let group = |argument: &Argument| {
        let words = Argument::words(std::slice::from_ref(argument));
        let words = words.into_iter().map(quote).collect::<Vec<_>>().join(" ");
        match argument {
            Argument::Optional { .. } => format!("[{words}]"),
            Argument::Repeated { .. } => format!("{words}…"),
            _ => words,
        }
    };
    args.iter().map(group).collect::<Vec<_>>().join(" ")
}

fn variable(name: &str, variable: &Variable) -> String {
    if variable.fixed {
        return format!("{name} = {}", or_blank(&variable.default));
    }
    let mut notes = vec![if variable.required { "required" } else { "optional" }.to_owned()];
    notes.extend(variable.secret.then(|| "secret".to_owned()));
    notes.extend(variable.default.as_ref().map(|default| format!("default {default}")));
    format!("{name} ({}) {}", notes.join(", "), or_blank(&variable.description))
}
