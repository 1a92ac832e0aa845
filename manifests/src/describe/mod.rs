//! Detects which connector a folder contains. Each description format has a small reader that fills
//! in a [`Connector`].
//!
//! Each field is taken from the first source that has it, in this order: `connector.toml`, MCPB's
//! `manifest.json`, Skald's `connector.json`, `mcp.json`, `package.json`, `pyproject.toml`, an
//! installed wheel's metadata, a conventional file name such as `server.py`, and `server.json`.

mod connector_toml;
mod core_metadata;
mod folder;
mod foreign;
mod formats;
mod librefang;
mod mcp_json;
mod mcpb;
mod package;
mod package_json;
mod pyproject;
mod python;
mod server_json;
mod skald;
mod wheel;

use std::collections::BTreeMap;
use std::path::{Component, Path};

pub(crate) use self::core_metadata::CoreMetadata;
use self::folder::Folder;
pub use self::package::Package;
pub use self::python::SCRIPT_PRELUDE;
use crate::Limits;
use crate::connector::{Argument, Command, Connector, Runtime, Template};
use crate::text::{Diagnostic, TextFile};

/// The file that an author writes when detection is not enough.
pub const CONNECTOR_TOML: &str = "connector.toml";
/// The start of the suggestion for a package with several programs. Their names follow it.
pub const CHOOSE_BIN: &str = "choose with --bin: ";
const CONVENTIONAL_FILES: [&str; 4] = ["server.py", "server.js", "main.py", "index.js"];

/// What was learned about a connector from the files in its folder.
#[derive(Debug, Default)]
pub struct Description {
    /// The connector. It has neither `run` nor `remote` if nothing says how to start it.
    pub connector: Connector,
    /// Paths that are published even if an ignore file excludes them, such as the entry point.
    pub required_files: Vec<String>,
    /// The patterns that `files` lists in `package.json`.
    pub files_patterns: Vec<String>,
    /// The text of a README that is not a separate file, such as the one in a wheel's metadata.
    pub readme: Option<String>,
    /// The npm or PyPI package that the description refers to. If this is set, the connector has no
    /// `run` until the package is installed.
    pub package: Option<Package>,
    /// The name of the format, if the description is in another tool's format, such as an MCPB
    /// manifest. It is `None` for `connector.toml` and for a package's own metadata.
    pub format: Option<&'static str>,
    /// Whether the start command is specific to one operating system.
    pub is_os_specific: bool,
    /// Warnings about the parts of that format that could not be imported.
    pub warnings: Vec<String>,
    /// The errors from descriptions in other tools' formats that were found in the folder but could
    /// not be used.
    skipped: Vec<Diagnostic>,
    /// The names of the programs that a package offers.
    programs: Vec<String>,
    /// The supported version range of each runtime that a source mentions.
    runtimes: Vec<Runtime>,
    /// Why no start command was found, where a source tried to give one.
    start_error: Option<Diagnostic>,
}

/// Options for reading a folder.
#[derive(Clone, Copy, Default)]
pub struct ReadOptions<'a> {
    /// The server that the user chose with `--bin`: the name of one of the package's programs, or
    /// the path of a file.
    pub bin: Option<&'a str>,
    /// The target operating system, or empty for this machine's.
    pub os: &'a str,
    /// Whether the folder is a package from npm or PyPI. If so, descriptions in other tools'
    /// formats are ignored.
    pub is_package: bool,
}

type Reader = fn(&Folder<'_>, &TextFile, &mut Description) -> Result<(), Diagnostic>;

impl Description {
    /// Reads the descriptions in `folder`.
    pub fn read(folder: &Path, limits: &Limits) -> Result<Self, Diagnostic> {
        Self::read_for(folder, ReadOptions::default(), limits)
    }

    /// Reads the descriptions in `folder`, with `options`.
    pub fn read_for(
        folder: &Path,
        options: ReadOptions<'_>,
        limits: &Limits,
    ) -> Result<Self, Diagnostic> {
        let ReadOptions { bin, os, is_package } = options;
        let (folder, mut description) =
            (Folder { bin, ..Folder::new(folder, os, limits) }, Self::default());
        let foreign_files =
            |names: &'static [&str]| names.iter().filter(|_| bin.is_none() && !is_package);
        if let Some(file) = folder.read(CONNECTOR_TOML)? {
            connector_toml::read(&folder, &file, &mut description)?;
            description.recognize_runner().map_err(|why| file.diagnostic_near("command", why))?;
        }
        foreign_files(&["manifest.json", "connector.json"])
            .for_each(|name| description.try_read_foreign(&folder, name));
        let readers: [(&str, Reader); 3] = [
            ("mcp.json", mcp_json::read),
            ("package.json", package_json::read),
            ("pyproject.toml", pyproject::read),
        ];
        for (name, read) in readers {
            if let Some(file) = folder.read(name)? {
                read(&folder, &file, &mut description)?;
            }
        }
        wheel::read(&folder, &mut description)?;
        if description.lacks_start() && description.start_error.is_none() {
            match bin {
                Some(bin) => description.start_chosen(&folder, bin),
                None => description.start_by_convention(&folder),
            }
        }
        // `server.json` comes last because it refers to a released package, while the other sources
        // describe the code that is in the folder now.
        foreign_files(&["server.json"])
            .for_each(|name| description.try_read_foreign(&folder, name));
        Ok(description.finish())
    }

    /// Reads a single description file in another tool's format. `os` is as in [`ReadOptions`].
    pub fn read_file(file: &Path, os: &str, limits: &Limits) -> Result<Self, Diagnostic> {
        let (folder, mut description) = (Folder::containing(file, os, limits), Self::default());
        let text = TextFile::required(file)?;

        description
            .read_foreign(&folder, &text)?
            .then(|| description.finish())
            .ok_or_else(|| formats::unknown_format(file))
    }

    fn finish(mut self) -> Self {
        for diagnostic in std::mem::take(&mut self.skipped) {
            match self.lacks_start() {
                true => self.start_error = Some(diagnostic),
                false => self.warn(format!("skipping {diagnostic}")),
            }
        }
        // The readers recorded version ranges before the start command was known. Keep only the
        // range for the runtime that the command uses.
        let program = self.connector.run.as_ref().map(|run| run.command.to_string());
        let starts =
            |runtime: &Runtime| program.as_ref().is_some_and(|p| p.starts_with(&runtime.name));
        self.connector.runtime = self.runtimes.drain(..).find(starts);

        let commands = [&self.connector.run, &self.connector.verify];
        let named = commands.into_iter().flatten().flat_map(Command::templates);
        let named: Vec<String> =
            named.filter_map(Template::path_in_root).map(normalize_path).collect();
        self.required_files.extend(named.into_iter().chain(self.connector.icon.clone()));
        self
    }

    /// Refuses a description that does not say how to start the connector.
    pub fn require_start_command(mut self, folder: &Path) -> Result<Self, Diagnostic> {
        if !self.lacks_start() {
            return Ok(self);
        }
        Err(self.start_error.take().unwrap_or_else(|| {
            Diagnostic::new(folder, "no start command was found for the connector").suggest(
                format!(
                    "add [run] to {CONNECTOR_TOML} (`mcpdepot init` writes one), `bin` to \
                 package.json or a script to pyproject.toml, pass --bin FILE, or name the file \
                 one of {}",
                    CONVENTIONAL_FILES.join(", ")
                ),
            )
        }))
    }

    /// The reason that no start command was found, if a file tried to provide one.
    pub fn start_error(&self) -> Option<&Diagnostic> {
        self.start_error.as_ref()
    }

    fn lacks_start(&self) -> bool {
        self.connector.run.is_none() && self.connector.remote.is_none() && self.package.is_none()
    }

    fn start_chosen(&mut self, folder: &Folder<'_>, bin: &str) {
        if folder.has_file(bin) {
            return self.start_file(folder, &normalize_path(bin));
        }
        let unknown = format!("{bin:?} is neither one of the package's programs nor a file");
        self.start_error =
            Some(Diagnostic::new(folder.path, unknown).suggest(self.bin_suggestion()));
    }

    /// Selects the server among a package's `programs`. If `--bin` was given, only that name is
    /// looked up. Otherwise this follows `npx`, and takes the only program, or else the one named
    /// after the package. `Err` holds a suggestion that tells the user how to choose.
    fn select_program<'p, T: PartialEq>(
        &mut self,
        folder: &Folder<'_>,
        package: &str,
        programs: &'p BTreeMap<String, T>,
    ) -> Result<Option<&'p T>, String> {
        self.programs.extend(programs.keys().cloned());
        let first = programs.values().next();
        if let Some(bin) = folder.bin {
            Ok(programs.get(bin))
        } else if programs.values().all(|other| Some(other) == first) {
            Ok(first)
        } else {
            let same = |name: &str| {
                name.replace('_', "-").eq_ignore_ascii_case(&package.replace('_', "-"))
            };
            let named = programs.iter().find(|(name, _)| same(name));
            named.map(|(_, program)| Some(program)).ok_or_else(|| self.bin_suggestion())
        }
    }

    fn bin_suggestion(&self) -> String {
        match &self.programs[..] {
            [] => "give --bin the path of the server's file within the folder".to_owned(),
            programs => format!("{CHOOSE_BIN}{}", programs.join(", ")),
        }
    }

    /// Looks for a server file with a conventional name, such as `server.py`. If there is none,
    /// looks for a compiled executable. It is an error if several files qualify.
    fn start_by_convention(&mut self, folder: &Folder<'_>) {
        let mut found: Vec<String> = CONVENTIONAL_FILES
            .into_iter()
            .filter(|name| folder.has_file(name))
            .map(Into::into)
            .collect();
        if found.is_empty() {
            found = folder.names("").into_iter().filter(|name| folder.is_compiled(name)).collect();
        }
        match &found[..] {
            [] => {}
            [file] => self.start_file(folder, file),
            _ => {
                let ambiguous = format!("any of {} could be the server", found.join(", "));
                self.start_error =
                    Some(Diagnostic::new(folder.path, ambiguous).suggest(format!(
                        "choose one with --bin, or under [run] in {CONNECTOR_TOML}"
                    )));
            }
        }
    }

    /// Sets the start command for the file `path`. A Node or Python script is passed to its
    /// interpreter, and any other file is executed directly.
    fn start_file(&mut self, folder: &Folder<'_>, path: &str) {
        let head = folder.head(path);
        let shebang = head.strip_prefix("#!").and_then(|rest| rest.lines().next());
        let named = shebang.and_then(|line| line.trim_end().rsplit([' ', '/']).next());
        let program = match named {
            Some("node" | "nodejs") => "node",
            _ if path.ends_with(".py") || named.is_some_and(|name| name.starts_with("python")) => {
                "python3"
            }
            None if !head.contains('\0') => "node",
            _ => {
                let command = Template::in_root(path);
                return self.connector.run = Some(Command { command, args: Vec::new() });
            }
        };
        if program == "python3" {
            self.constrain_runtime("python", python::versions_in_script(folder, path));
        }
        self.start(program, vec![Template::in_root(path)]);
    }

    fn start(&mut self, program: &str, args: Vec<Template>) {
        let args = args.into_iter().map(Argument::Plain).collect();
        self.connector.run = Some(Command { command: Template::literal(program), args });
    }

    /// Records the supported versions of the runtime `name`. They apply only if the start command
    /// turns out to use that runtime.
    fn constrain_runtime(&mut self, name: &str, versions: Option<String>) {
        self.runtimes.extend(versions.map(|versions| Runtime::new(name, Some(versions))));
    }
}

/// Whether `path` stays inside the folder that it is joined to, by the rules of this system.
pub fn stays_inside(path: &str) -> bool {
    Path::new(path)
        .components()
        .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

/// `path` without its `./` parts and doubled slashes.
fn normalize_path(path: &str) -> String {
    path.split(std::path::is_separator)
        .filter(|part| !matches!(*part, "" | "."))
        .collect::<Vec<_>>()
        .join("/")
}

/// Sets `field` unless an earlier source did, or `value` is blank.
fn fill(field: &mut Option<String>, value: Option<String>) {
    let value = value.map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
    *field = field.take().or(value);
}

/// Parses a semantic version. A leading `v` is allowed.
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
) -> Result<(), Diagnostic> {
    if let (None, Some(version)) = (&connector.version, version) {
        let diagnostic = |why| file.diagnostic_near("\"version\"", why).suggest(VERSION_SUGGESTION);
        connector.version = Some(parse_version(&version).map_err(diagnostic)?);
    }
    Ok(())
}
