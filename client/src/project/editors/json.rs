//! An editor's settings in JSON, with or without comments.

use std::collections::{BTreeMap, BTreeSet};

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use mcpdepot_manifests::text::Diagnostic;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::ServerEntry;
use super::file::Servers;
use crate::config::EditableFile;

/// The syntax that the editors' own parsers accept.
const JSONC: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

pub(super) struct Json {
    root: CstRootNode,
    servers: CstObject,
    /// The values that [`PLACEHOLDER`] replaces in the syntax tree, in the order of the file.
    set_aside: Vec<String>,
    restored: Option<String>,
}

impl Json {
    pub(super) fn parse(
        EditableFile { file, .. }: &EditableFile,
        keys: &[&str],
    ) -> Result<Self, Diagnostic> {
        let (text, set_aside) = without_other_values(&file.text, keys);
        let root = CstRootNode::parse(&text, &JSONC).map_err(|error| {
            Diagnostic::new(&file.path, error.kind()).on_line(error.line_display())
        })?;
        let near = |name: &str, problem: &str| {
            file.diagnostic_near(&format!("\"{name}\""), format!("`{name}` {problem}"))
        };
        let top = root.object_value_or_create();
        let top = top.ok_or_else(|| file.diagnostic(0..0, "this is not a JSON object"))?;
        // Refuse duplicate keys, because we would edit the first and the editor would read the
        // last.
        let names = |object: &CstObject| {
            object.properties().into_iter().filter_map(|property| property.decoded_name())
        };
        let servers = keys.iter().try_fold(top, |object, key| {
            match names(&object).filter(|name| name == key).nth(1) {
                Some(_) => Err(near(key, "appears twice")),
                None => {
                    object.object_value_or_create(key).ok_or_else(|| near(key, "is not an object"))
                }
            }
        })?;
        let mut seen = BTreeSet::new();
        match names(&servers).find(|name| !seen.insert(name.clone())) {
            Some(name) => Err(near(&name, "appears twice")),
            None => Ok(Self { root, servers, set_aside, restored: None }),
        }
    }
}

/// Stands in the syntax tree for the text of an entry that is being restored.
const RESTORED: &str = "the entry that mcpdepot is restoring";
const PLACEHOLDER: &str = r#""\u0000set aside by mcpdepot""#;

/// Replaces every value that is not on the path `keys` with [`PLACEHOLDER`]. Returns the new text
/// and the replaced values. Text that is not plain JSON is returned unchanged.
///
/// `~/.claude.json` holds megabytes of history, including strings that are cut off in the middle of
/// a character. A syntax tree of the whole file would need forty times the file's size in memory.
fn without_other_values(text: &str, keys: &[&str]) -> (String, Vec<String>) {
    let mut others = if text.contains(PLACEHOLDER) { Vec::new() } else { other_values(text, keys) };
    others.sort_by_key(|value| value.as_ptr());
    let (mut rest, mut from) = (String::new(), 0);
    for value in &others {
        let at = value.as_ptr().addr() - text.as_ptr().addr();
        rest.extend([&text[from..at], PLACEHOLDER]);
        from = at + value.len();
    }
    (rest + &text[from..], others.into_iter().map(str::to_owned).collect())
}

fn other_values<'a>(text: &'a str, keys: &[&str]) -> Vec<&'a str> {
    let [key, deeper @ ..] = keys else { return Vec::new() };
    let values: BTreeMap<String, &RawValue> = serde_json::from_str(text).unwrap_or_default();
    let within = |(name, value): (String, &'a RawValue)| match name == *key {
        true => other_values(value.get(), deeper),
        false => vec![value.get()],
    };
    values.into_iter().flat_map(within).collect()
}

fn put(object: &CstObject, name: &str, value: impl Into<CstInputValue>) {
    match object.get(name) {
        Some(property) => property.set_value(value.into()),
        None => drop(object.append(name, value.into())),
    }
}

impl Servers for Json {
    fn entries(&self) -> Map<String, Value> {
        self.servers.to_serde_value().and_then(|all| all.as_object().cloned()).unwrap_or_default()
    }

    fn source(&self, name: &str) -> String {
        let value = self.servers.get(name).and_then(|property| property.value());
        value.map(|value| value.to_string()).unwrap_or_default()
    }

    fn restore(&mut self, name: &str, source: &str) {
        put(&self.servers, name, RESTORED);
        self.restored = Some(source.to_owned());
    }

    fn remove_key(&mut self, name: &str, key: &str) {
        let property = self.servers.object_value(name).and_then(|server| server.get(key));
        property.into_iter().for_each(|property| property.remove());
    }

    fn set(&mut self, name: &str, entry: &ServerEntry, needs_type: bool) {
        let server = self.servers.object_value_or_set(name);
        if needs_type {
            put(&server, "type", "stdio");
        }
        put(&server, "command", &*entry.command);
        put(&server, "args", entry.args.clone());
        entry
            .variables()
            .for_each(|(name, value)| put(&server.object_value_or_set("env"), name, value));
    }

    fn remove(&mut self, name: &str) {
        self.servers.get(name).into_iter().for_each(|property| property.remove());
    }

    fn text(&self) -> String {
        let (mut text, values) = (self.root.to_string(), self.set_aside.iter().map(String::as_str));
        if let Some(source) = &self.restored {
            text = text.replace(&format!("\"{RESTORED}\""), source);
        }
        text.split(PLACEHOLDER).zip(values.chain([""])).flat_map(<[&str; 2]>::from).collect()
    }
}
