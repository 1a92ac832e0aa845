//! An MCPB or DXT `manifest.json`.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::foreign::{pairs, template, text, texts, variable_name};
use super::{Description, Folder, fill, normalize_path, python};
use crate::connector::{Argument, Folder as Place, Part, Template, Variable};
use crate::text::{Diagnostic, TextFile};

pub(super) fn detect(manifest: &Value) -> bool {
    manifest["server"].is_object()
        && ["manifest_version", "dxt_version", "name"].iter().any(|key| manifest.get(key).is_some())
}

/// Tracks which of the manifest's `user_config` settings are used, and assigns a variable to each.
struct Settings<'a> {
    declared: &'a Value,
    /// The variable's name for each setting's key. If the manifest sets a variable to exactly one
    /// setting, as in `"API_KEY": "${user_config.key}"`, the setting uses that variable's name.
    names: BTreeMap<String, String>,
    /// The variables that the manifest sets.
    set: BTreeSet<String>,
    used: BTreeSet<String>,
    unknown: BTreeSet<String>,
}

impl Settings<'_> {
    fn name(&mut self, key: &str) -> String {
        let is_taken =
            |name: &str| self.set.contains(name) || self.names.values().any(|other| other == name);
        let name = variable_name(key, is_taken);
        self.names.entry(key.to_owned()).or_insert(name).clone()
    }

    fn template(&mut self, text: &str) -> Template {
        let home =
            |rest: &str| vec![Part::Folder { folder: Place::Home }, Part::Text(rest.to_owned())];
        template(text, r"\$\{([^}]*)\}", |name| {
            Some(
                match (
                    name,
                    name.strip_prefix("user_config.")
                        .filter(|key| self.declared.get(key).is_some()),
                ) {
                    (_, Some(key)) => {
                        self.used.insert(key.to_owned());
                        vec![Part::Variable { env: self.name(key) }]
                    }
                    ("__dirname", _) => vec![Part::Folder { folder: Place::Root }],
                    ("HOME", _) => home(""),
                    ("DESKTOP", _) => home("/Desktop"),
                    ("DOCUMENTS", _) => home("/Documents"),
                    ("DOWNLOADS", _) => home("/Downloads"),
                    ("pathSeparator" | "/", _) => vec![Part::Text("/".to_owned())],
                    _ => {
                        self.unknown.insert(name.to_owned());
                        return None;
                    }
                },
            )
        })
    }

    /// Declares a variable for each setting that is used. Returns the names of the variables that
    /// take several values.
    fn declare(mut self, into: &mut Description) -> BTreeSet<String> {
        let (mut lists, mut done) = (BTreeSet::new(), BTreeSet::new());
        // A setting's default may refer to another setting, so `used` can grow during this loop.
        while let Some(key) = self.used.difference(&done).next().cloned() {
            let spec = &self.declared[&key];
            let default = text(&spec["default"])
                .unwrap_or_else(|| Argument::joined(&texts(&spec["default"])));
            let variable = Variable {
                description: text(&spec["description"]).or_else(|| text(&spec["title"])),
                secret: spec["sensitive"] == true,
                required: spec["required"] == true,
                default: Some(self.template(&default)),
                fixed: false,
            };
            into.declare(&self.names[&key], variable);
            lists.extend((spec["multiple"] == true).then(|| self.names[&key].clone()));
            done.insert(key);
        }
        self.unknown.iter().for_each(|name| {
            into.warn(format!("the unknown placeholder `${{{name}}}` is kept as literal text"))
        });
        lists
    }
}

pub(super) fn read(
    folder: &Folder<'_>,
    file: &TextFile,
    manifest: &Value,
    into: &mut Description,
) -> Result<(), Diagnostic> {
    into.fill_metadata(&manifest["name"], &manifest["description"], &manifest["version"]);
    fill(&mut into.connector.license, text(&manifest["license"]));
    fill(&mut into.connector.homepage, text(&manifest["homepage"]));
    into.connector.tags.extend(texts(&manifest["keywords"]));
    into.use_icon(folder, &manifest["icon"]);
    let (server, compatibility) = (&manifest["server"], &manifest["compatibility"]);
    let platforms = texts(&compatibility["platforms"]);
    if !platforms.is_empty() && !platforms.iter().any(|os| os == folder.os) {
        return Err(file.diagnostic_near(
            "\"platforms\"",
            format!("the manifest supports only {}, not {}", platforms.join(", "), folder.os),
        ));
    }
    into.constrain_runtime("node", text(&compatibility["runtimes"]["node"]));
    into.constrain_runtime(
        "python",
        text(&compatibility["runtimes"]["python"]).map(|range| to_pep440_range(&range)),
    );

    let (config, overrides) = (&server["mcp_config"], &server["mcp_config"]["platform_overrides"]);
    into.is_os_specific =
        ["darwin", "linux", folder.os].iter().any(|os| overrides.get(os).is_some());
    if !into.is_os_specific && overrides.get("win32").is_some() {
        into.warn(format!(
            "the variant for {} does not use the manifest's `win32` override; only a variant for \
             --platform windows/amd64 or windows/arm64 does",
            folder.os
        ));
    }
    let field = |name: &str| overrides[folder.os].get(name).unwrap_or(&config[name]);
    let env: BTreeMap<_, _> =
        pairs(&config["env"]).chain(pairs(&overrides[folder.os]["env"])).collect();
    let named = env.iter().rev().filter_map(|(name, value)| {
        Some((value.strip_prefix("${user_config.")?.strip_suffix('}')?.to_owned(), (*name).clone()))
    });
    let mut settings = Settings {
        declared: &manifest["user_config"],
        names: named.collect(),
        set: env.keys().map(|name| (*name).clone()).collect(),
        used: BTreeSet::new(),
        unknown: BTreeSet::new(),
    };

    let entry = text(&server["entry_point"])
        .map(|path| normalize_path(path.trim_start_matches("${__dirname}")));
    let (mut leading, mut words) = (Vec::new(), texts(field("args")));
    let command = match (text(field("command")), server["type"].as_str(), entry) {
        (Some(command), ..) if command != "uv" => command,
        (Some(_), _, entry)
            if !env.iter().any(|(name, _)| *name == "PYTHONPATH")
                && let Some((at, call)) = uv_script(folder, &words, entry.as_deref()) =>
        {
            words.drain(..=at);
            leading = call;
            "python3".to_owned()
        }
        // mcpdepot installs the dependencies itself, so it does not need `uv`. Start the entry
        // point directly, as is also done when there is no command.
        (_, kind, Some(entry)) => {
            let program = words.iter().position(|word| word.ends_with(&entry)).or_else(|| {
                let at = uv_program_index(&words)?;
                into.warn(format!("{entry} is started in place of `uv run {}`", words[at]));
                Some(at)
            });
            words.drain(..program.map_or(0, |at| at + 1));
            words.insert(0, format!("${{__dirname}}/{entry}"));
            match kind {
                Some("node") => "node".to_owned(),
                Some("binary") => words.remove(0),
                _ => "python3".to_owned(),
            }
        }
        _ => {
            return Err(file.diagnostic_near(
                "\"server\"",
                "`server` has neither a command nor an entry point",
            ));
        }
    };
    let command = match binary_file(folder, &command).filter(|_| server["type"] == "binary") {
        Some(file) => Template::in_root(&normalize_path(&file)),
        None => settings.template(&command),
    };
    let words = words.iter().map(|word| folder.resolve_in_root(settings.template(word)));
    let words = leading.into_iter().chain(words).collect();
    let env: Vec<_> =
        env.into_iter().map(|(name, value)| (name, settings.template(&value))).collect();
    let lists = settings.declare(into);
    for (name, value) in env {
        if name == "HOME" {
            if value.parts() != [Part::Folder { folder: Place::Home }] {
                into.warn("the value that the manifest sets for HOME is ignored");
            }
            continue;
        }
        into.required_files.extend(value.path_in_root().map(normalize_path));
        into.set_fixed(name, value);
    }
    into.set_command(command, words, |name| lists.contains(name));
    Ok(())
}

/// Returns the file in `folder` that a binary server's `command` names. For Windows, a manifest may
/// write the path with backslashes, and may leave out `.exe`.
fn binary_file(folder: &Folder<'_>, command: &str) -> Option<String> {
    let mut spellings = vec![command.to_owned()];
    if folder.os == "win32" {
        let path = command.replace('\\', "/");
        spellings = vec![format!("{}.exe", path.trim_start_matches("${__dirname}/")), path];
    }
    spellings.into_iter().find(|path| folder.has_file(path))
}

/// If `uv run` starts one of the project's scripts, and the `entry` file cannot be started in its
/// place, returns the script's position in `words` and the arguments with which Python calls it.
///
/// A file that imports its own package works only as a part of that package.
fn uv_script(
    folder: &Folder<'_>,
    words: &[String],
    entry: Option<&str>,
) -> Option<(usize, Vec<Template>)> {
    let at = uv_program_index(words)?;
    let project: toml::Value = folder.read("pyproject.toml").ok()??.toml().ok()?;
    let script = project.get("project")?.get("scripts")?.get(&words[at])?.as_str()?;
    let package = script.split(['.', ':']).next()?;
    let imports_package = |line: &str| {
        let mut words = line.split_whitespace();
        matches!(words.next(), Some("from" | "import"))
            && words
                .next()
                .and_then(|module| module.split('.').next())
                .is_some_and(|top| top.is_empty() || top == package)
    };
    let code =
        entry.filter(|path| folder.has_file(path)).and_then(|path| folder.read(path).ok()?);
    // Python finds a package that is beside the file which it starts.
    let is_loose = entry.and_then(|path| path.rsplit_once('/')).is_none_or(|(parent, _)| {
        ["/__init__.py", ".py"]
            .iter()
            .any(|end| folder.has_file(&format!("{parent}/{package}{end}")))
    });
    if code.is_some_and(|code| is_loose || !code.text.lines().any(imports_package)) {
        return None;
    }
    let mut started = Description::default();
    python::start_script(folder, script, |why| Diagnostic::new(folder.path, why), &mut started)
        .ok()?;
    Some((at, started.connector.run?.templates().skip(1).cloned().collect()))
}

/// The position of the program that `uv run` starts, among the arguments of `uv`.
fn uv_program_index(words: &[String]) -> Option<usize> {
    const WITH_VALUE: [&str; 7] =
        ["--directory", "--project", "--python", "-p", "--with", "--extra", "--group"];
    let run = words.iter().position(|word| word == "run")?;
    (run + 1..words.len())
        .find(|&at| !words[at].starts_with('-') && !WITH_VALUE.contains(&&*words[at - 1]))
}

/// Adds the commas that a Python version range needs. Manifests often write these ranges in npm's
/// style, so `>=3.8 <4` becomes `>=3.8,<4`.
fn to_pep440_range(range: &str) -> String {
    let mut fixed = String::new();
    for word in range.split([' ', ',']).filter(|word| !word.is_empty()) {
        let comma = !fixed.is_empty() && word.starts_with(['<', '>', '=', '!', '~']);
        fixed.extend([if comma { "," } else { "" }, word]);
    }
    fixed
}
