//! mcpdepot's own `connector.toml`. Unlike other tools' formats, it is parsed strictly: an unknown
//! key or an invalid value is an error.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use toml::Spanned;

use super::{
    CONNECTOR_TOML, Description, Folder, VERSION_SUGGESTION, fill, normalize_path, parse_version,
    stays_inside,
};
use crate::connector::{
    Argument, Command, HostPattern, Remote, Template, Variable, WrittenPermissions,
};
use crate::text::{Diagnostic, TextFile, closest};

type Text = Spanned<String>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
struct RawConnector {
    name: Option<String>,
    version: Option<Text>,
    description: Option<String>,
    license: Option<String>,
    homepage: Option<String>,
    tags: Vec<String>,
    icon: Option<Text>,
    requires: Vec<String>,
    run: Option<RawCommand>,
    remote: Option<RawRemote>,
    env: BTreeMap<Text, RawVariable>,
    verify: Option<RawCommand>,
    permissions: Option<WrittenPermissions<Text>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `command` and `args`")]
struct RawCommand {
    command: Text,
    #[serde(default)]
    args: Vec<Text>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `url` and `headers`")]
struct RawRemote {
    url: Text,
    #[serde(default)]
    headers: BTreeMap<String, Text>,
    client_id: Option<String>,
    #[serde(default)]
    scopes: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = r#"a table such as { default = "value" }"#)]
struct RawVariable {
    description: Option<String>,
    secret: bool,
    required: bool,
    default: Option<Text>,
}

pub(super) fn read(
    folder: &Folder<'_>,
    file: &TextFile,
    into: &mut Description,
) -> Result<(), Diagnostic> {
    let raw: RawConnector = file.toml()?;
    let check = Checker { folder, file, declared: &raw.env };
    if let (Some(_), Some(remote)) = (&raw.run, &raw.remote) {
        let both = "a connector has either [run] or [remote], not both";
        return Err(check.diagnostic(&remote.url, both, "remove one of them"));
    }

    let connector = &mut into.connector;
    connector.version = raw.version.as_ref().map(|text| check.version(text)).transpose()?;
    connector.icon = raw.icon.as_ref().map(|text| check.icon(text)).transpose()?;
    let run = raw.run.as_ref().filter(|_| folder.bin.is_none());
    connector.run = run.map(|run| check.command(run)).transpose()?;
    connector.verify = raw.verify.as_ref().map(|run| check.command(run)).transpose()?;
    connector.remote = raw.remote.as_ref().map(|remote| check.remote(remote)).transpose()?;
    for (name, variable) in &raw.env {
        connector.env.insert(name.get_ref().clone(), check.variable(name, variable)?);
    }
    if let Some(written) = &raw.permissions {
        connector.permit(&written.parse(|host| check.host(host), |path| check.granted_path(path))?);
    }
    fill(&mut connector.name, raw.name);
    fill(&mut connector.description, raw.description);
    fill(&mut connector.license, raw.license);
    fill(&mut connector.homepage, raw.homepage);
    connector.tags = raw.tags;
    connector.requires = raw.requires;
    into.required_files.push(CONNECTOR_TOML.to_owned());
    Ok(())
}

/// Validates the raw values from the file and converts them.
struct Checker<'a> {
    folder: &'a Folder<'a>,
    file: &'a TextFile,
    declared: &'a BTreeMap<Text, RawVariable>,
}

impl Checker<'_> {
    fn diagnostic(
        &self,
        at: &Text,
        message: impl ToString,
        suggestion: impl Into<String>,
    ) -> Diagnostic {
        self.file.diagnostic(at.span(), message).suggest(suggestion)
    }

    fn version(&self, text: &Text) -> Result<semver::Version, Diagnostic> {
        parse_version(text.get_ref()).map_err(|why| self.diagnostic(text, why, VERSION_SUGGESTION))
    }

    fn icon(&self, text: &Text) -> Result<String, Diagnostic> {
        if !self.folder.has_file(text.get_ref()) {
            let missing = format!("{:?} is not a file in this folder", text.get_ref());
            return Err(self.diagnostic(text, missing, r#"give a path such as "icon.png""#));
        }
        Ok(normalize_path(text.get_ref()))
    }

    fn template(&self, text: &Text) -> Result<Template, Diagnostic> {
        let template = text.get_ref().parse::<Template>();
        let template =
            template.map_err(|error| self.diagnostic(text, &error, error.suggestion()))?;
        if let Some(name) = template.variables().find(|name| !self.declared.contains_key(*name)) {
            let declared = self.declared.keys().map(|name| name.get_ref().as_str());
            let suggestion = match closest(name, declared) {
                Some(meant) => format!("did you mean `${{env.{meant}}}`?"),
                None => format!("declare it in a table [env.{name}]"),
            };
            let undeclared = format!("the variable `{name}` is not declared");
            return Err(self.diagnostic(text, undeclared, suggestion));
        }
        Ok(template)
    }

    fn host(&self, text: &Text) -> Result<Template, Diagnostic> {
        self.template(text)?;
        HostPattern::template(text.get_ref())
            .map_err(|error| self.diagnostic(text, &error, error.suggestion()))
    }

    fn granted_path(&self, text: &Text) -> Result<Template, Diagnostic> {
        let suggestion = "start the path with `${home}/` or `/`; \
                          the connector's own files and `${data}` need no permission";
        let path = self.template(text)?.into_absolute();
        path.ok_or_else(|| self.diagnostic(text, "this path is relative", suggestion))
    }

    /// Parses a program or an argument. If it refers to a path under `${root}`, that path must
    /// exist.
    fn word(&self, text: &Text) -> Result<Template, Diagnostic> {
        let template = self.template(text)?;
        match template.path_in_root().map(normalize_path) {
            Some(path) if !stays_inside(&path) || !self.folder.path.join(&path).exists() => {
                let missing = format!("{path:?} is not in this folder");
                let suggestion = "correct the path or build the project first; \
                            a file that the connector writes belongs in `${data}`";
                Err(self.diagnostic(text, missing, suggestion))
            }
            _ => Ok(template),
        }
    }

    fn command(&self, raw: &RawCommand) -> Result<Command, Diagnostic> {
        let program = raw.command.get_ref();
        if program.trim().is_empty() || (program.contains(' ') && !program.starts_with(['$', '/']))
        {
            let suggestion = r#"write command = "python3" and args = ["${root}/server.py"]"#;
            return Err(self.diagnostic(
                &raw.command,
                "`command` must be one program, without arguments",
                suggestion,
            ));
        }
        // The working directory is `${data}`, so a path relative to the folder would not be found.
        let program_path = Some(&raw.command).filter(|_| program.contains('/'));
        let is_script = |word: &str| {
            [".py", ".js", ".mjs", ".cjs", ".sh"].iter().any(|end| word.ends_with(end))
        };
        let first = raw.args.first().filter(|arg| arg.get_ref().contains('.'));
        let scripts = raw.args.iter().filter(|arg| is_script(arg.get_ref()));
        let here = std::path::absolute(self.folder.path).unwrap_or_default();
        for text in program_path.into_iter().chain(first).chain(scripts) {
            let word = Path::new(text.get_ref());
            let word = word
                .strip_prefix(&here)
                .or(word.strip_prefix("$root"))
                .unwrap_or(word)
                .to_string_lossy();
            if self.folder.has_file(&word) {
                let path = normalize_path(&word);
                let message = format!(
                    "the relative path {path:?} will not be found, \
                     because a connector starts in its data folder"
                );
                return Err(self.diagnostic(text, message, format!("write \"${{root}}/{path}\"")));
            }
        }
        let args = raw.args.iter().map(|arg| self.word(arg).map(Argument::Plain));
        Ok(Command { command: self.word(&raw.command)?, args: args.collect::<Result<_, _>>()? })
    }

    fn remote(&self, raw: &RawRemote) -> Result<Remote, Diagnostic> {
        let RawRemote { url, headers, client_id, scopes } = raw;
        if !["https://", "http://"].iter().any(|scheme| url.get_ref().starts_with(scheme)) {
            let suggestion = r#"write it as "https://example.com/mcp""#;
            return Err(self.diagnostic(url, "`url` is not an HTTP address", suggestion));
        }
        let is_literal_credential = |(name, value): &(&String, &Text)| {
            name.eq_ignore_ascii_case("authorization") && !value.get_ref().contains("${env.")
        };
        if let Some((_, value)) = headers.iter().find(is_literal_credential) {
            let suggestion = r#"declare a secret under [env], and write "Bearer ${env.NAME}""#;
            return Err(self.diagnostic(value, "this credential would be published", suggestion));
        }
        let headers = headers.iter().map(|(name, value)| Ok((name.clone(), self.template(value)?)));
        Ok(Remote {
            url: self.template(url)?,
            headers: headers.collect::<Result<_, _>>()?,
            client_id: client_id.clone(),
            scopes: scopes.clone(),
        })
    }

    fn variable(&self, name: &Text, raw: &RawVariable) -> Result<Variable, Diagnostic> {
        let text = name.get_ref();
        if !Variable::is_name(text) {
            let invalid = format!("{text:?} cannot be the name of an environment variable");
            return Err(self.diagnostic(
                name,
                invalid,
                "use letters, digits and `_`, as in API_KEY",
            ));
        }
        if let (true, Some(default)) = (raw.secret, &raw.default) {
            let public = "a secret cannot have a default, since that would be published";
            return Err(self.diagnostic(default, public, "remove `default`"));
        }
        Ok(Variable {
            description: raw.description.clone(),
            secret: raw.secret,
            required: raw.required,
            fixed: false,
            default: raw.default.as_ref().map(|text| self.template(text)).transpose()?,
        })
    }
}
