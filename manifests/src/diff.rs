//! Compares the configs, the dependencies and the files of two connectors.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::Access;
use crate::archive::{Inventory, Item};
use crate::artifact::is_in_dependencies;
use crate::connector::{Command, Connector, Listed, Platform, Template};
use crate::escape::{printable, revealed};

/// Whether an item was added, removed or changed.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Added,
    Removed,
    Changed,
}

/// One difference.
#[derive(Debug, Serialize)]
#[allow(missing_docs)]
pub struct Change {
    /// `tool`, `prompt`, `resource`, `variable`, `permission`, `setting`, `dependency` or `file`.
    pub kind: &'static str,
    pub name: String,
    pub change: ChangeKind,
    /// The path of the field that changed, such as `description` or `inputSchema.required`. It is
    /// empty if the change applies to the whole item.
    pub field: String,
    pub before: Option<Value>,
    pub after: Option<Value>,
}

/// Items of one kind, such as tools, keyed by name.
pub type Named = BTreeMap<String, Value>;

/// The differences between two sets of items of one `kind`.
pub fn compare(kind: &'static str, before: &Named, after: &Named) -> Vec<Change> {
    let mut changes = Vec::new();
    for name in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        let change = match (before.get(name), after.get(name)) {
            (None, _) => ChangeKind::Added,
            (_, None) => ChangeKind::Removed,
            _ => ChangeKind::Changed,
        };
        let mut pending = vec![(String::new(), before.get(name), after.get(name))];
        while let Some((field, before, after)) = pending.pop() {
            if let (Some(Value::Object(old)), Some(Value::Object(new))) = (before, after) {
                let keys = old.keys().chain(new.keys()).collect::<BTreeSet<_>>().into_iter().rev();
                let dot = if field.is_empty() { "" } else { "." };
                pending.extend(
                    keys.map(|key| (format!("{field}{dot}{key}"), old.get(key), new.get(key))),
                );
            } else if before != after {
                let (name, before, after) = (name.clone(), before.cloned(), after.cloned());
                changes.push(Change { kind, name, change, field, before, after });
            }
        }
    }
    changes
}

fn listed(items: &[Listed]) -> Named {
    let mut named = Named::new();
    for (position, item) in items.iter().enumerate() {
        // Give a duplicate name its own key, so that both items are compared.
        let duplicate_name =
            named.contains_key(&item.name).then(|| format!("{} #{position}", item.name));
        named.insert(duplicate_name.unwrap_or_else(|| item.name.clone()), json!(item.details));
    }
    named
}

/// Compares the tools that a running connector lists (`live`) with the `recorded` ones. If only a
/// tool's name was recorded, its details are not compared.
pub fn live_tools(recorded: &[Listed], live: &[Listed]) -> Vec<Change> {
    let (recorded, mut live) = (listed(recorded), listed(live));
    for (name, _) in recorded.iter().filter(|(_, details)| **details == json!({})) {
        live.entry(name.clone()).and_modify(|details| *details = json!({}));
    }
    compare("tool", &recorded, &live)
}

/// The differences between the configs of two connectors.
pub fn connectors(before: &Connector, after: &Connector) -> Vec<Change> {
    let lists = [
        ("tool", &before.tools, &after.tools),
        ("prompt", &before.prompts, &after.prompts),
        ("resource", &before.resources, &after.resources),
    ];
    let mut changes = Vec::new();
    for (kind, old, new) in lists {
        // If only the old list is unknown, any item may be new, so a reviewer has to see them all.
        if let Some(new) = new {
            changes.extend(compare(
                kind,
                &listed(old.as_deref().unwrap_or_default()),
                &listed(new),
            ));
        }
    }
    changes.extend(compare("variable", &variables(before), &variables(after)));
    changes.extend(compare("permission", &permissions(before), &permissions(after)));
    changes.extend(compare("setting", &settings(before), &settings(after)));
    changes
}

/// Finds the variant with the label `platform`, or else the one that a client gets there. `None`
/// stands for all platforms that no variant names. Two versions are compared by these variants.
pub fn variant_on<'a, V>(
    platform: Option<&Platform>,
    variants: &'a [V],
    label: impl Fn(&V) -> Option<&Platform>,
) -> Option<&'a V> {
    let first = |suits: fn(&Platform, &Platform) -> bool| {
        variants.iter().find(|it| label(it).zip(platform).is_some_and(|(a, b)| suits(a, b)))
    };
    let for_any = variants.iter().find(|variant| label(variant).is_none());
    first(Platform::eq).or(first(Platform::fits)).or(for_any).or(first(Platform::same_machine))
}

/// All that the config of a first version has, as additions.
pub fn additions(first: &Connector) -> Vec<Change> {
    let nothing = Connector { tools: Some(Vec::new()), ..Connector::default() };
    let mut changes = connectors(&nothing, first);
    changes.retain(|change| change.after.is_some());
    changes
}

/// Returns the name and version of a dependency, if `path` is its top-level `package.json`, its
/// `.dist-info` folder or the `METADATA` in that. It is named as its folder is, which for an npm
/// alias is not the package's own name.
pub fn dependency_at(
    path: &str,
    version_in_package_json: impl FnOnce() -> Option<String>,
) -> Option<(String, String)> {
    if let Some(info) = path.strip_suffix("/METADATA").unwrap_or(path).strip_suffix(".dist-info") {
        let (name, version) = info.rsplit('/').next()?.rsplit_once('-')?;
        return is_in_dependencies(path).then(|| (name.replace('_', "-"), version.to_owned()));
    }
    let name = path.strip_suffix("/package.json")?.rsplit_once("node_modules/")?.1;
    let is_top = name.matches('/').count() == usize::from(name.starts_with('@'));
    let version = (is_top && is_in_dependencies(path)).then(version_in_package_json)??;
    Some((name.to_owned(), version))
}

/// Turns the names and versions of dependencies into items to [`compare`].
pub fn versions_by_name(packages: impl IntoIterator<Item = (String, String)>) -> Named {
    let mut versions: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for (name, version) in packages {
        versions.entry(name).or_default().insert(version);
    }
    let joined = |(name, all): (_, BTreeSet<_>)| (name, json!(Vec::from_iter(all).join(", ")));
    versions.into_iter().map(joined).collect()
}

/// The differences between the files of two connectors, with their own files first.
///
/// Files inside dependencies are listed only if those have the `same_versions`, because a
/// difference in them is then unexpected.
pub fn files(before: &Inventory, after: &Inventory, same_versions: bool) -> Vec<Change> {
    let differences = |in_dependencies: bool| {
        let [old, new] = [before, after].map(|inventory| {
            let wanted = inventory.iter().filter(|it| is_in_dependencies(it.0) == in_dependencies);
            wanted.filter_map(|(path, item)| Some((path.clone(), content(item)?.into()))).collect()
        });
        compare("file", &old, &new)
    };
    let mut changes = differences(false);
    if same_versions {
        changes.extend(differences(true));
    }
    changes
}

fn content(item: &Item) -> Option<String> {
    match item {
        Item::Folder => None,
        Item::Link { target } => Some(format!("a link to {target}")),
        Item::File { digest, executable: true, .. } => Some(format!("{digest}, executable")),
        Item::File { digest, .. } => Some(digest.to_string()),
    }
}

fn variables(connector: &Connector) -> Named {
    let declared = connector.env.iter().map(|(name, variable)| {
        let fields = json!({
            "description": variable.description,
            "secret": variable.secret,
            "required": variable.required,
            "fixed": variable.fixed,
            "default": variable.default.as_ref().map(Template::to_string),
        });
        (name.clone(), fields)
    });
    declared.collect()
}

fn permissions(connector: &Connector) -> Named {
    let grants = Access::of(connector).grants().unwrap_or_else(|| vec!["unconfined".to_owned()]);
    grants.into_iter().map(|grant| (grant, json!({}))).collect()
}

fn settings(connector: &Connector) -> Named {
    let words = |command: &Option<Command>| json!(command.as_ref().map(Command::words));
    let remote = connector.remote.as_ref().map(|remote| {
        let headers: Named =
            remote.headers.iter().map(|(name, v)| (name.clone(), json!(v.to_string()))).collect();
        json!({ "url": remote.url.to_string(), "headers": headers, "client_id": remote.client_id, "scopes": remote.scopes })
    });
    let all = [
        ("version", json!(connector.version)),
        ("description", json!(connector.description)),
        ("license", json!(connector.license)),
        ("run", words(&connector.run)),
        ("verify", words(&connector.verify)),
        ("remote", json!(remote)),
        ("runtime", json!(connector.runtime)),
        ("platform", json!(connector.platform.as_ref().map(ToString::to_string))),
        ("requires", json!(connector.requires)),
        ("tools known", json!(connector.tools.is_some())),
    ];
    all.into_iter()
        .filter(|(_, value)| !value.is_null())
        .map(|(name, value)| (name.into(), value))
        .collect()
}

/// Formats `changes` for display: one line for each change, followed by its old and new values.
/// Values are not shown for files. Control characters and invisible ones are escaped.
pub fn lines(changes: &[Change]) -> Vec<String> {
    let mut lines = Vec::new();
    for Change { kind, name, change, field, before, after } in changes {
        let sign = match change {
            ChangeKind::Added => '+',
            ChangeKind::Removed => '-',
            ChangeKind::Changed => '~',
        };
        let within = if field.is_empty() { "" } else { ": " };
        lines.push(format!("{sign} {kind} {name}{within}{field}"));
        for (sign, value) in [('-', before), ('+', after)].into_iter().filter(|_| *kind != "file") {
            let text = match value {
                Some(Value::String(text)) => text.clone(),
                Some(Value::Object(fields)) if ["tool", "prompt", "resource"].contains(kind) => {
                    outline(fields, "")
                }
                Some(other) if *other != json!({}) => other.to_string(),
                _ => continue,
            };
            lines.extend(text.lines().map(|line| format!("    {sign} {line}")));
        }
    }
    if changes.iter().any(|change| change.kind == "dependency") {
        lines
            .push("(files inside dependencies are not compared when their versions differ)".into());
    }
    lines.iter().map(|line| printable(&revealed(line))).collect()
}

/// Writes each field on a line of its own, and indents those inside it. Nothing is left out, because
/// any text in a tool can instruct a model.
fn outline(fields: &Map<String, Value>, indent: &str) -> String {
    let deeper = format!("{indent}  ");
    let line = |(name, value): (&String, &Value)| match (name.escape_debug(), value) {
        (name, Value::Object(inner)) if !inner.is_empty() => {
            format!("{indent}{name}:\n{}", outline(inner, &deeper))
        }
        // The mark keeps a text's later lines from passing for fields.
        (name, Value::String(text)) => format!("{indent}{name}: {}\n", text.replace('\n', "\n| ")),
        (name, other) => format!("{indent}{name}: {other}\n"),
    };
    fields.iter().map(line).collect()
}
