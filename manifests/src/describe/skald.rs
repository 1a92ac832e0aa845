//! Skald's `connector.json`.

use serde_json::Value;

use super::foreign::{items, pairs, template, text, texts, variable_name};
use super::{Description, Folder, normalize_path};
use crate::connector::{Argument, Command, Part, Template, Variable};
use crate::text::{Diagnostic, TextFile};

pub(super) fn detect(connector: &Value) -> bool {
    connector["mcp_config"].is_object()
        || connector["type"].as_str().is_some_and(|kind| kind.starts_with("mcp_"))
}

pub(super) fn read(
    folder: &Folder<'_>,
    file: &TextFile,
    connector: &Value,
    into: &mut Description,
) -> Result<(), Diagnostic> {
    let docs =
        items(&connector["docs"]).min_by_key(|docs| docs["lang"] != "en").unwrap_or(connector);
    let numbered = connector["version"].as_u64().map(|number| format!("{number}.0.0").into());
    let version = connector
        .get("version_string")
        .cloned()
        .or(numbered)
        .unwrap_or(connector["version"].clone());
    into.fill_metadata(
        connector.get("id").unwrap_or(&connector["name"]),
        &docs["description"],
        &version,
    );
    into.connector.tags.extend(texts(&connector["tags"]));
    ["icon_large", "icon_small"].iter().for_each(|key| into.use_icon(folder, &connector[key]));
    let (config, is_remote) = (&connector["mcp_config"], connector["type"] == "mcp_remote");
    let parse_template = |text: &str, into: &mut Description| parse_template(text, config, into);
    for spec in items(&connector["env"]) {
        let variable = Variable {
            description: text(&spec["description"]).or_else(|| text(&spec["label"])),
            secret: spec["secret"] == true,
            required: spec["required"] == true,
            default: text(&spec["default"]).as_deref().map(Template::literal),
            fixed: false,
        };
        into.declare(&setting_variable(&text(&spec["name"]).unwrap_or_default(), config), variable);
    }
    if let Some(kind) = connector["auth"]["type"]
        .as_str()
        .filter(|kind| *kind == "qr" || (*kind == "oauth2" && !is_remote))
    {
        into.warn(format!("the {kind} login is not imported, because Skald itself performs it"));
    }
    if is_remote {
        let headers = pairs(&config["headers"])
            .map(|(name, value)| (name.clone(), parse_template(&value, into)))
            .collect();
        let url = parse_template(&text(&config["url"]).unwrap_or_default(), into);
        into.set_remote(file, url, headers)?;
        into.connector
            .remote
            .iter_mut()
            .for_each(|remote| remote.scopes = texts(&connector["auth"]["scopes"]));
        return Ok(());
    }

    let command = text(&config["command"])
        .ok_or_else(|| file.diagnostic_near("mcp_config", "`mcp_config` has no `command`"))?;
    let mut words: Vec<Template> = texts(&config["args"])
        .iter()
        .map(|word| folder.resolve_in_root(parse_template(word, into)))
        .collect();
    // The interpreter's first argument is the entry file. Resolve it in `${root}` even if the file
    // is not present.
    if let (Some(entry), "node" | "python" | "python3") =
        (texts(&config["args"]).first().filter(|first| !first.starts_with('-')), &*command)
    {
        words[0] = Template::in_root(&normalize_path(entry));
    }
    for (name, value) in pairs(&config["env"]) {
        let value = parse_template(&value, into);
        into.set_fixed(name, value);
    }
    into.set_command(folder.resolve_in_root(Template::literal(&command)), words, |_| false);
    if connector["verify"].get("timeout_secs").is_some() {
        into.warn("`verify.timeout_secs` is ignored; the verify step gets the usual time limit");
    }
    match text(&connector["verify"]["command"]) {
        Some(line) if line.contains(['|', '&', ';', '<', '>', '$', '`', '\'', '"']) => {
            into.warn("the verify step is left out, because its command needs a shell")
        }
        Some(line) => {
            let mut words = line
                .split_whitespace()
                .map(|word| folder.resolve_in_root(parse_template(word, into)));
            let verify = words
                .next()
                .map(|command| Command { command, args: words.map(Argument::Plain).collect() });
            into.connector.verify = verify;
        }
        None => {}
    }
    Ok(())
}

/// The name of the variable that holds the user's setting `name`.
///
/// This is normally `name` itself. A different name is needed if the config sets the variable
/// `name` to the setting plus other text, as in `"TOKEN": "Bearer {SECRET:TOKEN}"`.
fn setting_variable(name: &str, config: &Value) -> String {
    let (value, end) = (config["env"][name].as_str().unwrap_or_default(), format!(":{name}}}"));
    match value.contains(&end) && !["{ENV", "{SECRET"].contains(&value.trim_end_matches(&end)) {
        true => variable_name(name, |name| config["env"].get(name).is_some()),
        false => name.to_owned(),
    }
}

/// Converts `text` to a template, replacing `{ENV:NAME}` and `{SECRET:NAME}` with variables. A
/// variable that the file does not declare becomes a required one.
fn parse_template(text: &str, config: &Value, into: &mut Description) -> Template {
    template(text, r"\{((?:ENV|SECRET):\w+)\}", |placeholder| {
        let (kind, name) = placeholder.split_once(':')?;
        let name = &setting_variable(name, config);
        into.declare(name, Variable { required: true, ..Variable::default() });
        let variable = into.connector.env.get_mut(name)?;
        variable.secret |= kind == "SECRET";
        variable.default.take_if(|_| variable.secret);
        Some(vec![Part::Variable { env: name.to_owned() }])
    })
}
