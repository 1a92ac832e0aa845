//! How two connectors differ: in what they offer, what they need, and what they are made of.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use mcpdepot_manifests::archive::{Inventory, Item};
use mcpdepot_manifests::artifact::DEPENDENCY_FOLDERS;
use mcpdepot_manifests::connector::{Command, Connector, Listed, Template};
use serde::Serialize;
use serde_json::{Value, json};

use crate::error::Result;
use crate::{Client, Pulled};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum How {
    Added,
    Removed,
    Changed,
}

/// One difference.
#[derive(Debug, Serialize)]
pub(crate) struct Change {
    /// `tool`, `prompt`, `resource`, `variable`, `permission`, `setting`, `dependency` or `file`.
    pub kind: &'static str,
    pub name: String,
    pub change: How,
    /// Where inside it, such as `description` or `inputSchema.required`; empty for all of it.
    pub field: String,
    pub before: Option<Value>,
    pub after: Option<Value>,
}

/// Things of one kind, by name.
type Named = BTreeMap<String, Value>;

fn compare(kind: &'static str, before: &Named, after: &Named) -> Vec<Change> {
    let mut changes = Vec::new();
    for name in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        let change = match (before.get(name), after.get(name)) {
            (None, _) => How::Added,
            (_, None) => How::Removed,
            _ => How::Changed,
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
        // A second of the same name must not hide behind the first.
        let again = named.contains_key(&item.name).then(|| format!("{} #{position}", item.name));
        named.insert(again.unwrap_or_else(|| item.name.clone()), json!(item.details));
    }
    named
}

/// How `live` differs from `recorded`, where a tool that has only a name may say anything.
pub(crate) fn live_tools(recorded: &[Listed], live: &[Listed]) -> Vec<Change> {
    let (recorded, mut live) = (listed(recorded), listed(live));
    for (name, _) in recorded.iter().filter(|(_, details)| **details == json!({})) {
        live.entry(name.clone()).and_modify(|details| *details = json!({}));
    }
    compare("tool", &recorded, &live)
}

/// The differences that the configs show.
pub(crate) fn connectors(before: &Connector, after: &Connector) -> Vec<Change> {
    let lists = [
        ("tool", &before.tools, &after.tools),
        ("prompt", &before.prompts, &after.prompts),
        ("resource", &before.resources, &after.resources),
    ];
    let mut changes = Vec::new();
    for (kind, old, new) in lists {
        if let (Some(old), Some(new)) = (old, new) {
            changes.extend(compare(kind, &listed(old), &listed(new)));
        }
    }
    changes.extend(compare("variable", &variables(before), &variables(after)));
    changes.extend(compare("permission", &permissions(before), &permissions(after)));
    changes.extend(compare("setting", &settings(before), &settings(after)));
    changes
}

fn variables(connector: &Connector) -> Named {
    let declared = connector.env.iter().map(|(name, variable)| {
        let facts = json!({
            "description": variable.description,
            "secret": variable.secret,
            "required": variable.required,
            "default": variable.default.as_ref().map(Template::to_string),
        });
        (name.clone(), facts)
    });
    declared.collect()
}

fn permissions(connector: &Connector) -> Named {
    let grants =
        connector.permissions.as_ref().map_or(vec!["unconfined".to_owned()], |p| p.grants());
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

/// A connector's own files by content, and its dependencies by version and content.
struct Contents {
    files: Named,
    dependencies: Named,
    /// The files inside the dependencies.
    theirs: Named,
}

impl Contents {
    fn of(root: &Path, inventory: Inventory) -> Self {
        let (mut files, mut theirs) = (Named::new(), Named::new());
        let mut versions: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for (path, item) in inventory {
            let is_theirs = path.split('/').any(|part| DEPENDENCY_FOLDERS.contains(&part));
            if let Some((name, version)) = package_at(root, &path).filter(|_| is_theirs) {
                versions.entry(name).or_default().insert(version);
            }
            let what = match item {
                Item::Folder => continue,
                Item::Link { target } => format!("a link to {target}"),
                Item::File { digest, executable: true, .. } => format!("{digest}, executable"),
                Item::File { digest, .. } => digest.to_string(),
            };
            if is_theirs { &mut theirs } else { &mut files }.insert(path, what.into());
        }
        let joined = |(name, all): (_, BTreeSet<_>)| (name, json!(Vec::from_iter(all).join(", ")));
        Self { files, dependencies: versions.into_iter().map(joined).collect(), theirs }
    }
}

/// The name and version of the installed package that `path` stands for, if it does.
fn package_at(root: &Path, path: &str) -> Option<(String, String)> {
    #[derive(serde::Deserialize)]
    struct Package {
        version: String,
    }
    if let Some(info) = path.strip_suffix(".dist-info") {
        let (name, version) = info.rsplit('/').next()?.rsplit_once('-')?;
        return Some((name.replace('_', "-"), version.to_owned()));
    }
    let name = path.strip_suffix("/package.json")?.rsplit_once("node_modules/")?.1;
    let is_top = name.matches('/').count() == usize::from(name.starts_with('@'));
    let file = std::fs::File::open(root.join(path)).ok().filter(|_| is_top)?;
    let Package { version } = serde_json::from_reader(std::io::BufReader::new(file)).ok()?;
    Some((name.to_owned(), version))
}

impl Client {
    /// Every difference between two unpacked connectors.
    pub(crate) async fn diff(&self, before: &Pulled, after: &Pulled) -> Result<Vec<Change>> {
        let cache = self.cache().await?;
        let contents = |pulled: &Pulled| {
            cache.merged_inventory(&pulled.trees).map(|all| Contents::of(&pulled.path, all))
        };
        let (old, new) = (contents(before)?, contents(after)?);
        let mut changes = connectors(&before.connector, &after.connector);
        changes.extend(compare("dependency", &old.dependencies, &new.dependencies));
        changes.extend(compare("file", &old.files, &new.files));
        // With the same versions, a difference inside them is something that nobody expects.
        if old.dependencies == new.dependencies {
            changes.extend(compare("file", &old.theirs, &new.theirs));
        }
        Ok(changes)
    }
}
