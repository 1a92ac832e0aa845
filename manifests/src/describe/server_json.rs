//! The MCP registry's `server.json`, in camelCase or the older snake_case.

use serde_json::Value;

use super::foreign::{items, template, text, variable_name};
use super::{Description, Folder, Package, fill};
use crate::connector::{Argument, Part, Template, Variable};
use crate::text::{Mistake, TextFile};

pub(super) fn is_it(server: &Value) -> bool {
    server["name"].is_string() && (server["packages"].is_array() || server["remotes"].is_array())
}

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

/// Of all the ways that it offers, the first package that we can install wins, and then a remote.
pub(super) fn read(
    _: &Folder<'_>,
    file: &TextFile,
    server: &Value,
    into: &mut Description,
) -> Result<(), Mistake> {
    let name = text(&server["name"]).and_then(|name| Some(name.rsplit('/').next()?.to_owned()));
    into.about(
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
        .map(|package| if kind(package) == "oci" { "a container image" } else { kind(package) })
        .collect();
    offered.dedup();
    match (package, remote) {
        (Some(package), _) => {
            if offered.len() > 1 || remote.is_some() {
                into.warn(format!("of the ways to get it, the {} package is used", kind(package)));
            }
            read_package(file, package, into)
        }
        (_, Some(remote)) => {
            if !offered.is_empty() {
                into.warn(format!("its remote server is used, since mcpdepot cannot run {}", offered.join(" or ")));
            }
            let header = |header: &Value| {
                let name = text(&header["name"])?;
                Some((name.clone(), input(header, &variable_name(&name), into)))
            };
            let headers = items(&remote["headers"]).filter_map(header).collect();
            let url = spelled(&text(&remote["url"]).unwrap_or_default(), remote, into);
            into.reach(file, &transport(remote), url, headers)
        }
        _ => Err(file.mistake_near("\"packages\"", format!("it is offered only as {}, which mcpdepot cannot run", offered.join(" or "))).suggest(
            "it takes npm and PyPI packages that speak stdio, and remote servers; an .mcpb can be downloaded and published",
        )),
    }
}

fn read_package(file: &TextFile, package: &Value, into: &mut Description) -> Result<(), Mistake> {
    let name = text(&package["identifier"]).or_else(|| text(&package["name"])).unwrap_or_default();
    let version =
        text(&package["version"]).filter(|version| !["", "latest"].contains(&version.as_str()));
    if let Some(blank) = [&name]
        .into_iter()
        .chain(&version)
        .find(|text| text.is_empty() || text.contains(['<', '$', '{']))
    {
        return Err(file
            .mistake_near(blank, format!("{blank:?} is a blank that was never filled in"))
            .suggest("use the file as it is released"));
    }
    into.package = Some(match (kind(package), version) {
        ("npm", version) => {
            Package::npm(&version.map_or(name.clone(), |version| format!("{name}@{version}")))
        }
        (_, version) => {
            Package::pypi(&version.map_or(name.clone(), |version| format!("{name}=={version}")))
        }
    });
    if items(field(package, "runtimeArguments")).next().is_some() {
        into.warn("its runtime arguments are for npx or uvx, and are left out");
    }
    for variable in items(field(package, "environmentVariables")) {
        let name = text(&variable["name"]).unwrap_or_default();
        let value = input(variable, &name, into);
        into.set(&name, value);
    }
    let args: Vec<Argument> =
        items(field(package, "packageArguments")).flat_map(|about| argument(about, into)).collect();
    into.package.iter_mut().for_each(|package| package.args.clone_from(&args));
    Ok(())
}

fn argument(about: &Value, into: &mut Description) -> Vec<Argument> {
    let flag = text(&about["name"]).filter(|_| about["type"] == "named");
    let name = variable_name(
        &flag.clone().or_else(|| text(field(about, "valueHint"))).unwrap_or("argument".to_owned()),
    );
    let words: Vec<Template> = flag
        .as_deref()
        .map(Template::literal)
        .into_iter()
        .chain([input(about, &name, into)])
        .collect();
    match field(about, "isRepeated") == true && into.connector.env.contains_key(&name) {
        true => vec![Argument::Repeated { each: name, args: words }],
        false => into.arguments(words, |_| false),
    }
}

/// What an input stands for: its `value`, or else what the user gives for the variable `name`.
fn input(about: &Value, name: &str, into: &mut Description) -> Template {
    if let Some(value) = text(&about["value"]) {
        return spelled(&value, about, into);
    }
    let variable = Variable {
        description: text(&about["description"]),
        secret: field(about, "isSecret") == true,
        required: field(about, "isRequired") == true,
        default: text(&about["default"]).as_deref().map(Template::literal),
        fixed: false,
    };
    into.declare(name, variable);
    [Part::Variable { env: name.to_owned() }].into_iter().collect()
}

/// `text`, with the `variables` of `owner` in place of their `{names}`.
fn spelled(text: &str, owner: &Value, into: &mut Description) -> Template {
    template(text, r"\{([^{}]+)\}", |key| {
        Some(input(owner["variables"].get(key)?, &variable_name(key), into).parts().to_vec())
    })
}
