//! An editor's settings in TOML.

use std::collections::BTreeMap;

use mcpdepot_manifests::text::Diagnostic;
use toml_edit::{Array, DocumentMut, Item};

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
    fn entries(&self) -> BTreeMap<String, ServerEntry> {
        let read = |server: &Item| {
            let args =
                server.get("args")?.as_array()?.iter().map(|arg| arg.as_str().map(str::to_owned));
            let command = server.get("command")?.as_str()?.to_owned();
            let env = server
                .get("env")
                .and_then(Item::as_table_like)
                .into_iter()
                .flat_map(|env| env.iter());
            let env = env.map(|(name, value)| (name.to_owned(), value.as_str().into())).collect();
            Some(ServerEntry { command, args: args.collect::<Option<_>>()?, env })
        };
        let servers = self
            .document
            .get(self.key)
            .and_then(Item::as_table_like)
            .into_iter()
            .flat_map(|all| all.iter());
        servers.map(|(name, server)| (name.to_owned(), read(server).unwrap_or_default())).collect()
    }

    fn set(&mut self, name: &str, entry: &ServerEntry, _: bool) {
        let server = table_in(&mut self.document, self.key, name);
        set_value(&mut server["command"], &entry.command);
        set_value(&mut server["args"], Array::from_iter(&entry.args));
        entry.variables().for_each(|(name, value)| set_value(&mut server["env"][name], value));
    }

    fn remove(&mut self, name: &str) {
        remove_table(&mut self.document, self.key, name);
    }

    fn text(&self) -> String {
        self.document.to_string()
    }
}
