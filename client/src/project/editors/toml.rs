//! An editor's settings in TOML.

use mcpdepot_manifests::text::Diagnostic;
use serde_json::{Map, Value};
use toml_edit::{Array, DocumentMut, Item, Table};

use super::ServerEntry;
use super::file::Servers;
use crate::config::{EditableFile, remove_table, set_value, table_in};

pub(super) struct Toml {
    document: DocumentMut,
    key: &'static str,
}

impl Toml {
    pub(super) fn parse(written: &EditableFile, key: &'static str) -> Result<Self, Diagnostic> {
        let document = written.toml()?;
        match document.get(key).is_none_or(Item::is_table_like) {
            true => Ok(Self { document, key }),
            false => Err(written.file.diagnostic_near(key, format!("`{key}` is not a table"))),
        }
    }
}

impl Servers for Toml {
    fn entries(&self) -> Map<String, Value> {
        let all: Value = toml::from_str(&self.document.to_string()).unwrap_or_default();
        all[self.key].as_object().cloned().unwrap_or_default()
    }

    fn source(&self, name: &str) -> String {
        let Some(server) = self.document.get(self.key).and_then(|all| all.get(name)) else {
            return String::new();
        };
        // The comments above a table stay in the file, even if the table is removed.
        let (mut server, mut alone) = (server.clone(), DocumentMut::new());
        server.as_table_mut().into_iter().for_each(|table| table.decor_mut().set_prefix(""));
        alone.insert(name, server);
        alone.to_string()
    }

    fn restore(&mut self, name: &str, source: &str) {
        let Some(mut old) =
            source.parse::<DocumentMut>().ok().and_then(|mut alone| alone.remove(name))
        else {
            return;
        };
        let current = table_in(&mut self.document, self.key, name);
        match (old.as_table_mut(), current.as_table()) {
            (Some(old), Some(current)) => {
                old.decor_mut().set_prefix(current.decor().prefix().cloned().unwrap_or_default());
                move_to(old, current.position());
            }
            (Some(_), None) => old.make_value(),
            _ => {}
        }
        *current = old;
    }

    fn remove_key(&mut self, name: &str, key: &str) {
        let server = table_in(&mut self.document, self.key, name).as_table_like_mut();
        server.and_then(|server| server.remove(key));
    }

    fn set(&mut self, name: &str, entry: &ServerEntry, _: bool) {
        let server = table_in(&mut self.document, self.key, name);
        set_value(&mut server["command"], &entry.command);
        set_value(&mut server["args"], Array::from_iter(&entry.args));
        entry.variables().for_each(|(name, value)| set_value(&mut server["env"][name], value));
        let mut names =
            server.get("env_vars").and_then(Item::as_array).cloned().unwrap_or_default();
        let is_new = |name: &&str| names.iter().all(|old| old.as_str() != Some(name));
        let new: Vec<_> = entry.env_vars.iter().filter_map(Value::as_str).filter(is_new).collect();
        if !new.is_empty() {
            names.extend(new);
            set_value(&mut server["env_vars"], names);
        }
    }

    fn remove(&mut self, name: &str) {
        remove_table(&mut self.document, self.key, name);
    }

    fn text(&self) -> String {
        self.document.to_string()
    }
}

/// Puts a table, and the tables inside it, at `position` in the file.
fn move_to(table: &mut Table, position: Option<isize>) {
    table.set_position(position);
    let inside = table.iter_mut().filter_map(|(_, item)| item.as_table_mut());
    inside.for_each(|table| move_to(table, position));
}
