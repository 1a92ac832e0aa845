//! An entry of librefang's catalogue.

use serde_json::Value;

use super::foreign::{items, pairs, template, text, texts};
use super::{Description, Folder};
use crate::connector::{Folder as Place, Part, Template, Variable};
use crate::text::{Diagnostic, TextFile};

pub(super) fn detect(entry: &Value) -> bool {
    entry["transport"].is_object() && entry["id"].is_string()
}

pub(super) fn read(
    _: &Folder<'_>,
    file: &TextFile,
    entry: &Value,
    into: &mut Description,
) -> Result<(), Diagnostic> {
    into.fill_metadata(&entry["id"], &entry["description"], &entry["version"]);
    into.connector.tags.extend(texts(&entry["tags"]));
    into.connector.tags.extend(
        text(&entry["category"]).filter(|category| !texts(&entry["tags"]).contains(category)),
    );
    // The entries in the public catalogue all put `setup_instructions` under `[health_check]` by
    // mistake, so look there too.
    let steps = text(&entry["setup_instructions"])
        .or_else(|| text(&entry["health_check"]["setup_instructions"]));
    into.readme = steps.map(|steps| format!("# Setting up\n\n{steps}"));
    for spec in items(&entry["required_env"]) {
        let description = text(&spec["help"]).or_else(|| text(&spec["label"]));
        let variable = Variable {
            description,
            secret: spec["is_secret"] != false,
            required: true,
            ..Variable::default()
        };
        into.declare(&text(&spec["name"]).unwrap_or_default(), variable);
    }
    if entry.get("oauth").is_some() {
        into.warn("the [oauth] login is not imported, because librefang itself performs it");
    }

    let (transport, declared) = (&entry["transport"], into.connector.env.clone());
    let parse_template = |word: &String| {
        template(word, r"\$(\{\w+\}|\w+)", |name| match name.trim_matches(['{', '}']) {
            "HOME" => Some(vec![Part::Folder { folder: Place::Home }]),
            name => {
                declared.contains_key(name).then(|| vec![Part::Variable { env: name.to_owned() }])
            }
        })
    };
    if let Some(url) = text(&transport["url"]) {
        let lines = texts(&transport["headers"]);
        let in_lines = lines
            .iter()
            .filter_map(|line| line.split_once(':'))
            .map(|(name, value)| (name, value.trim().to_owned()));
        let in_table = pairs(&transport["headers"]).map(|(name, value)| (name.as_str(), value));
        let headers =
            in_lines.chain(in_table).map(|(name, value)| (name.to_owned(), parse_template(&value)));
        return into.set_remote(file, parse_template(&url), headers.collect());
    }
    let command = text(&transport["command"]).ok_or_else(|| {
        file.diagnostic_near("[transport]", "[transport] has no `command` or `url`")
    })?;
    let words = texts(&transport["args"]);
    if words.iter().any(|word| word == ".") {
        into.warn("the argument `.` will refer to the connector's data folder, not to a project");
    }
    into.set_command(
        Template::literal(&command),
        words.iter().map(parse_template).collect(),
        |_| false,
    );
    Ok(())
}
