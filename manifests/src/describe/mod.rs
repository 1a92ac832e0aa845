//! Working out what a folder holds. Each format has one small reader into [`Connector`].
//!
//! For every field the first source that has it wins: `connector.toml`, `mcp.json`,
//! `package.json`, `pyproject.toml`, and last a file with a conventional name.

mod connector_toml;
mod mcp_json;
mod package_json;
mod pyproject;

use std::path::Path;

use crate::connector::{Argument, Command, Connector, Runtime, Template};
use crate::text::{Mistake, TextFile};
use crate::{Limit, Limits};

/// The file that an author writes when detection is not enough.
pub const CONNECTOR_TOML: &str = "connector.toml";
const CONVENTIONAL: [&str; 4] = ["server.py", "server.js", "main.py", "index.js"];

/// What a folder's files say about it.
#[derive(Debug, Default)]
pub struct Description {
    /// The connector. It has neither `run` nor `remote` if nothing says how to start it.
    pub connector: Connector,
    /// Paths that ship whatever the ignore file says, as the entry point does.
    pub essential: Vec<String>,
    /// The patterns that `files` lists in `package.json`.
    pub listed: Vec<String>,
    /// Whether `package.json` has dependencies.
    pub has_node_dependencies: bool,
    /// Why no start command was found, where a source tried to give one.
    start_mistake: Option<Mistake>,
}

/// A folder being read.
struct Folder<'a> {
    path: &'a Path,
    limit: Limit,
}

type Reader = fn(&Folder<'_>, &TextFile, &mut Description) -> Result<(), Mistake>;

impl Description {
    /// Reads the descriptions in `folder`.
    pub fn read(folder: &Path, limits: &Limits) -> Result<Self, Mistake> {
        let readers: [(&str, Reader); 4] = [
            (CONNECTOR_TOML, connector_toml::read),
            ("mcp.json", mcp_json::read),
            ("package.json", package_json::read),
            ("pyproject.toml", pyproject::read),
        ];
        let folder = Folder { path: folder, limit: limits.document_size() };
        let mut description = Self::default();
        for (name, read) in readers {
            if let Some(file) = folder.read(name)? {
                read(&folder, &file, &mut description)?;
            }
        }
        if description.lacks_start() && description.start_mistake.is_none() {
            description.start_by_convention(&folder);
        }

        let commands = [&description.connector.run, &description.connector.verify];
        let named = commands.into_iter().flatten().flat_map(Command::templates);
        let named: Vec<String> = named.filter_map(Template::path_in_root).map(plain_path).collect();
        description.essential.extend(named);
        Ok(description)
    }

    /// Refuses a description that does not say how to start the connector.
    pub fn startable(mut self, folder: &Path) -> Result<Self, Mistake> {
        if !self.lacks_start() {
            return Ok(self);
        }
        Err(self.start_mistake.take().unwrap_or_else(|| {
            Mistake::new(folder, "nothing here says how to start the connector").suggest(format!(
                "add [run] to {CONNECTOR_TOML} (`mcpdepot init` writes one), `bin` to \
                 package.json or a script to pyproject.toml, or name the file one of {}",
                CONVENTIONAL.join(", ")
            ))
        }))
    }

    fn lacks_start(&self) -> bool {
        self.connector.run.is_none() && self.connector.remote.is_none()
    }

    fn start_by_convention(&mut self, folder: &Folder<'_>) {
        let found: Vec<&str> = CONVENTIONAL.into_iter().filter(|n| folder.has_file(n)).collect();
        match found[..] {
            [] => {}
            [file] => self.start_script(file),
            _ => {
                let doubt = format!("any of {} could be the server", found.join(", "));
                self.start_mistake = Some(Mistake::new(folder.path, doubt).suggest(format!(
                    "say which under [run] in {CONNECTOR_TOML} (`mcpdepot init` writes one)"
                )));
            }
        }
    }

    fn start_script(&mut self, path: &str) {
        let program = if path.ends_with(".py") { "python3" } else { "node" };
        self.start(program, vec![Template::in_root(path)]);
    }

    fn start(&mut self, program: &str, args: Vec<Template>) {
        let args = args.into_iter().map(Argument::Plain).collect();
        self.connector.run = Some(Command { command: Template::literal(program), args });
    }

    /// Records the versions of the runtime `name` that will do, if that is what starts it.
    fn constrain_runtime(&mut self, name: &str, version: Option<String>) {
        let program = self.connector.run.as_ref().map(|run| run.command.to_string());
        if version.is_some() && program.is_none_or(|program| program.starts_with(name)) {
            self.connector.runtime.get_or_insert(Runtime { name: name.to_owned(), version });
        }
    }
}

impl Folder<'_> {
    fn read(&self, name: &str) -> Result<Option<TextFile>, Mistake> {
        TextFile::read(&self.path.join(name), self.limit)
    }

    /// Whether `path` is a file within the folder.
    fn has_file(&self, path: &str) -> bool {
        stays_inside(path) && self.path.join(path).is_file()
    }
}

fn stays_inside(path: &str) -> bool {
    !path.starts_with('/') && path.split('/').all(|part| part != "..")
}

/// `path` without its `./` parts and doubled slashes.
fn plain_path(path: &str) -> String {
    path.split('/').filter(|part| !matches!(*part, "" | ".")).collect::<Vec<_>>().join("/")
}

/// Sets `field` unless an earlier source did, or `value` is blank.
fn fill(field: &mut Option<String>, value: Option<String>) {
    let value = value.map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
    *field = field.take().or(value);
}

/// Reads a version, which people also write with a `v` in front.
fn parse_version(text: &str) -> Result<semver::Version, String> {
    let version = text.trim().trim_start_matches('v').parse();
    version.map_err(|_| format!("{text:?} is not a semantic version"))
}

const VERSION_SUGGESTION: &str = r#"write three numbers, such as "1.2.0" or "1.2.0-rc.1""#;

/// Sets the version from a JSON file's `version`, unless an earlier source did.
fn fill_version(
    connector: &mut Connector,
    file: &TextFile,
    version: Option<String>,
) -> Result<(), Mistake> {
    if let (None, Some(version)) = (&connector.version, version) {
        let mistake = |why| file.mistake_near("\"version\"", why).suggest(VERSION_SUGGESTION);
        connector.version = Some(parse_version(&version).map_err(mistake)?);
    }
    Ok(())
}
