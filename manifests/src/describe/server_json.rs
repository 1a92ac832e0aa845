//! The MCP registry's `server.json`, in camelCase or the older snake_case.

use serde_json::{Value, json};

use super::foreign::{items, template, text, variable_name};
use super::{Description, Folder, Package, fill};
use crate::connector::{Argument, Part, Template, Variable};
use crate::text::{Diagnostic, TextFile};

pub(super) fn detect(server: &Value) -> bool {
    server["name"].is_string() && (server["packages"].is_array() || server["remotes"].is_array())
}

/// Looks up a field by its camelCase name, and then by the snake_case equivalent.
fn field<'a>(object: &'a Value, camel: &str) -> &'a Value {
    let snake: String = camel
        .chars()
        .flat_map(|c| c.is_uppercase().then_some('_').into_iter().chain([c.to_ascii_lowercase()]))
        .collect();
    object.get(camel).unwrap_or(&object[snake])
}

fn kind(package: &Value) -> &str {
    field(package, "registryType")
        .as_str()
        .or(field(package, "registryName").as_str())
        .unwrap_or("unknown")
}

/// A `server.json` can list several packages and remote servers. This uses the first npm or PyPI
/// package that uses stdio, or a remote server if there is no such package.
pub(super) fn read(
    _: &Folder<'_>,
    file: &TextFile,
    server: &Value,
    into: &mut Description,
) -> Result<(), Diagnostic> {
    let name = text(&server["name"]).and_then(|name| Some(name.rsplit('/').next()?.to_owned()));
    into.fill_metadata(
        &name.into(),
        &server["description"],
        server.get("version").unwrap_or(&field(server, "versionDetail")["version"]),
    );
    fill(
        &mut into.connector.homepage,
        text(field(server, "websiteUrl")).or_else(|| text(&server["repository"]["url"])),
    );

    let is_local =
        |package: &&Value| package["transport"]["type"].as_str().is_none_or(|kind| kind == "stdio");
    let package = items(&server["packages"])
        .filter(is_local)
        .find(|package| ["npm", "pypi"].contains(&kind(package)));
    let transport = |remote: &Value| {
        text(&remote["type"]).or_else(|| text(field(remote, "transportType"))).unwrap_or_default()
    };
    let remote = items(&server["remotes"]).min_by_key(|remote| transport(remote) == "sse");
    let mut offered: Vec<&str> = items(&server["packages"])
        .map(|package| match kind(package) {
            "oci" => "a container image",
            "npm" | "pypi" if !is_local(&package) => "a package that serves HTTP",
            kind => kind,
        })
        .collect();
    offered.dedup();
    match (package, remote) {
        (Some(package), _) => {
            if offered.len() > 1 || remote.is_some() {
                into.warn(format!(
                    "the server is offered in several forms; using the {} package",
                    kind(package)
                ));
            }
            read_package(file, package, into)
        }
        (_, Some(remote)) => {
            if !offered.is_empty() {
                into.warn(format!(
                    "using the remote server, because mcpdepot cannot run {}",
                    offered.join(" or ")
                ));
            }
            let mut inputs = Inputs { into, set: Vec::new() };
            let header = |header: &Value| {
                let name = text(&header["name"])?;
                Some((name.clone(), inputs.input(header, &inputs.unused_name(&name))))
            };
            let headers = items(&remote["headers"]).filter_map(header).collect();
            let url = inputs.parse_template(&text(&remote["url"]).unwrap_or_default(), remote);
            into.set_remote(file, url, headers)
        }
        _ => Err(file
            .diagnostic_near(
                "\"packages\"",
                format!(
                    "the server is offered only as {}, which mcpdepot cannot run",
                    offered.join(" or ")
                ),
            )
            .suggest(
                "mcpdepot supports remote servers, and npm and PyPI packages that use stdio; \
                 if there is an .mcpb bundle, download it and publish that",
            )),
    }
}

fn read_package(
    file: &TextFile,
    package: &Value,
    into: &mut Description,
) -> Result<(), Diagnostic> {
    let name = text(&package["identifier"]).or_else(|| text(&package["name"])).unwrap_or_default();
    let version =
        text(&package["version"]).filter(|version| !["", "latest"].contains(&version.as_str()));
    if let Some(blank) = [&name]
        .into_iter()
        .chain(&version)
        .find(|text| text.is_empty() || text.contains(['<', '$', '{']))
    {
        return Err(file
            .diagnostic_near(blank, format!("{blank:?} is a placeholder that was never filled in"))
            .suggest("use the server.json of a release, which has the real name and version"));
    }
    let is_public = |url: &String| {
        let host = url.split('/').nth(2).unwrap_or_default();
        host == "pypi.org" || host.ends_with(".npmjs.org")
    };
    if let Some(url) = text(field(package, "registryBaseUrl")).filter(|url| !is_public(url)) {
        return Err(file
            .diagnostic_near(
                &url,
                "the package comes from a custom package index, and a package with the same name \
                 in your index may be unrelated",
            )
            .suggest("configure npm or uv to use that index, then remove this line"));
    }
    into.package = Some(match (kind(package), version) {
        ("npm", version) => {
            Package::npm(&version.map_or(name.clone(), |version| format!("{name}@{version}")))
        }
        (_, version) => {
            Package::pypi(&version.map_or(name.clone(), |version| format!("{name}=={version}")))
        }
    });
    let only_confirms = |spec: &Value| {
        ["name", "value"].iter().any(|key| spec[key] == "-y" || spec[key] == "--yes")
    };
    if !items(field(package, "runtimeArguments")).all(only_confirms) {
        into.warn("`runtimeArguments` is ignored, because mcpdepot does not run npx or uvx");
    }
    let variables = || items(field(package, "environmentVariables"));
    let name_of = |variable: &Value| text(&variable["name"]).unwrap_or_default();
    let is_its_own_input = |variable: &&Value| {
        text(&variable["value"])
            .is_some_and(|value| value.eq_ignore_ascii_case(&format!("{{{}}}", name_of(variable))))
    };
    let set = variables().filter(|variable| !is_its_own_input(variable)).map(name_of).collect();
    let mut inputs = Inputs { into, set };
    for variable in variables() {
        let value = inputs.input(variable, &name_of(variable));
        inputs.into.set_fixed(&name_of(variable), value);
    }
    let args: Vec<Argument> =
        items(field(package, "packageArguments")).flat_map(|spec| inputs.argument(spec)).collect();
    into.package.iter_mut().for_each(|package| package.args.clone_from(&args));
    Ok(())
}

/// Converts what `server.json` calls inputs (arguments, headers and environment variables) into the
/// connector's variables.
struct Inputs<'a> {
    into: &'a mut Description,
    /// The names of the package's environment variables. No other input may use these names.
    set: Vec<String>,
}

impl Inputs<'_> {
    fn unused_name(&self, key: &str) -> String {
        variable_name(key, |name| self.is_set(name) || self.into.connector.env.contains_key(name))
    }

    fn is_set(&self, name: &str) -> bool {
        self.set.iter().any(|set| set == name)
    }

    fn argument(&mut self, spec: &Value) -> Vec<Argument> {
        let flag = text(&spec["name"]).filter(|_| spec["type"] == "named");
        if let Some(flag) = flag.as_deref().filter(|_| takes_no_value(spec)) {
            return vec![Argument::Plain(Template::literal(flag))];
        }
        let key = flag.clone().or_else(|| text(field(spec, "valueHint")));
        let name = self.unused_name(key.as_deref().unwrap_or("argument").trim_end_matches('='));
        let value = self.input(spec, &name);
        let when = self.into.optional_variable_in(&value);
        let each =
            value.variables().next().filter(|_| field(spec, "isRepeated") == true).map(Into::into);
        let args = match flag {
            Some(flag) if flag.ends_with('=') => {
                vec![[Part::Text(flag)].iter().chain(value.parts()).cloned().collect()]
            }
            flag => flag.as_deref().map(Template::literal).into_iter().chain([value]).collect(),
        };
        match (each, when) {
            (Some(each), _) => vec![Argument::Repeated { each, args }],
            (_, Some(when)) => vec![Argument::Optional { when, args }],
            _ => args.into_iter().map(Argument::Plain).collect(),
        }
    }

    /// Converts an input to a template. If the input has a `value`, that is used, unless it is a
    /// literal secret. Otherwise this declares the variable `name` for the user to set, and returns
    /// a reference to it.
    fn input(&mut self, spec: &Value, name: &str) -> Template {
        let mut variable = variable(spec);
        if let Some(value) = text(&spec["value"]) {
            let value = self.parse_template(&value, spec);
            if !variable.secret || value.variables().next().is_some() {
                return value;
            }
            self.into.warn(format!(
                "the value of the secret {name} is left out, since it would be published"
            ));
            variable.required = true;
        }
        self.into.declare(name, variable);
        [Part::Variable { env: name.to_owned() }].into_iter().collect()
    }

    /// Converts `text` to a template, replacing each `{name}` with the matching entry of `owner`'s
    /// `variables`.
    ///
    /// If `owner` is a secret, its variables are secret too. Files often do not list those, so an
    /// unlisted `{name}` in a secret becomes a required variable.
    fn parse_template(&mut self, text: &str, owner: &Value) -> Template {
        let is_secret = field(owner, "isSecret") == true;
        template(text, r"\{([\w.-]+)\}", |key| {
            let mut spec = owner["variables"]
                .get(key)
                .filter(|spec| spec.is_object())
                .cloned()
                .or_else(|| is_secret.then(|| json!({ "isRequired": true })))?;
            if is_secret {
                spec["isSecret"] = true.into();
            }
            let is_another = |name: &str| {
                self.into.connector.env.get(name).is_some_and(|known| *known != variable(&spec))
            };
            let name = variable_name(key, |name| self.is_set(name) || is_another(name));
            Some(self.input(&spec, &name).parts().to_vec())
        })
    }
}

/// Whether a named argument is a bare flag such as `--stdio`. The schema has no form for that, so
/// authors give an empty value, or say nothing at all about a value.
fn takes_no_value(spec: &Value) -> bool {
    let about_value = [
        "value",
        "default",
        "description",
        "format",
        "choices",
        "placeholder",
        "valueHint",
        "isSecret",
    ];
    let says_nothing = about_value.iter().all(|key| field(spec, key).is_null());
    spec["value"] == "" || (says_nothing && field(spec, "isRequired") != true)
}

fn variable(spec: &Value) -> Variable {
    Variable {
        description: text(&spec["description"]),
        secret: field(spec, "isSecret") == true,
        required: field(spec, "isRequired") == true,
        default: text(&spec["default"]).as_deref().map(Template::literal),
        fixed: false,
    }
}
