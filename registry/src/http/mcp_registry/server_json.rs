//! A version of a connector as a `server.json`.

use actix_web::HttpRequest;
use mcpdepot_manifests::connector::{Connector, Part, Remote, Template, Variable};
use mcpdepot_manifests::{Algorithm, Repository};
use serde_json::{Map, Value, json};

use crate::catalogue::Version;
use crate::db::Release;
use crate::http::{peer, site};
use crate::search::shortened;

const SCHEMA: &str = "https://static.modelcontextprotocol.io/schemas/2025-12-11/server.schema.json";

/// The server name for a repository: `acme/mcp/git` becomes `acme/git`. A server name has exactly
/// one slash, and no `_` before it. Repository names have no capitals, so `S` encodes any further
/// slash and `U` an underscore in the namespace: `a_b/c/d` becomes `aUb/ScSd`.
pub(super) fn name_of(repository: &Repository) -> Option<String> {
    let namespace = repository.namespace();
    let rest = &repository.as_str()[namespace.as_str().len()..];
    let rest = match rest.strip_prefix("/mcp/") {
        Some(name) => name,
        None if rest.is_empty() => "S",
        None => rest,
    };
    Some(format!("{}/{}", namespace.as_str().replace('_', "U"), rest.replace('/', "S")))
        .filter(|name| name.len() <= 200)
}

pub(super) fn repository_of(name: &str) -> Option<Repository> {
    let (namespace, rest) = name.split_once('/')?;
    let joint = if rest.starts_with('S') { "" } else { "/mcp/" };
    let whole = format!("{}{joint}{}", namespace.replace('U', "_"), rest.replace('S', "/"));
    whole.trim_end_matches('/').parse().ok().filter(|found| name_of(found).as_deref() == Some(name))
}

pub(super) fn of(
    Version { release, connector, bundles }: &Version,
    request: &HttpRequest,
) -> Value {
    let Release {
        repository,
        tag,
        digest,
        published_at,
        updated_at,
        yanked,
        revoked,
        is_deleted,
        is_latest,
        ..
    } = release;
    let version = tag.version().map(|version| version.to_string());
    let description = connector
        .description
        .as_deref()
        .filter(|text| !text.is_empty())
        .unwrap_or(repository.as_str());
    let mut server = json!({
        "$schema": SCHEMA,
        "name": name_of(repository),
        "description": shortened(description, 100),
        "version": version,
        "websiteUrl": peer::url(request, &site::page_path(repository, Some(tag))),
    });
    if let Some(remote) = &connector.remote {
        server["remotes"] = json!([as_remote(remote, connector)]);
    }
    // VS Code has left the variables in a remote's URL unexpanded, so such a one is a package too.
    if connector.remote.as_ref().is_none_or(|remote| remote.url.variables().next().is_some()) {
        let identifier = format!("{}/{repository}:{tag}@{digest}", peer::registry(request));
        // For a type that it does not know, VS Code runs the type's name with these arguments.
        let arguments =
            ["run", &identifier].map(|value| json!({ "type": "positional", "value": value }));
        let named = |(name, variable): (&String, &Variable)| with_name(input(variable), name);
        let own = json!({
            "registryType": "mcpdepot",
            "registryBaseUrl": peer::url(request, ""),
            "identifier": identifier,
            "packageArguments": arguments,
            "version": version,
            "transport": { "type": "stdio" },
            "environmentVariables": connector.env.iter().filter(|(_, variable)| !variable.fixed).map(named).collect::<Value>(),
        });
        let bundles = bundles
            .iter()
            .filter(|bundle| bundle.digest.algorithm() == Algorithm::Sha256)
            .map(|bundle| {
                json!({
                    "registryType": "mcpb",
                    "identifier": peer::url(request, &site::bundle_path(release, bundle)),
                    "version": version,
                    "fileSha256": bundle.digest.hex(),
                    "transport": { "type": "stdio" },
                })
            });
        server["packages"] = std::iter::once(own).chain(bundles).collect();
    }
    let status = if *is_deleted || revoked.is_some() {
        "deleted"
    } else if yanked.is_some() {
        "deprecated"
    } else {
        "active"
    };
    let official = json!({ "status": status, "publishedAt": published_at, "updatedAt": updated_at, "isLatest": is_latest });
    json!({ "server": server, "_meta": { "io.modelcontextprotocol.registry/official": official } })
}

fn input(variable: &Variable) -> Value {
    let mut input = json!({ "isRequired": variable.required, "isSecret": variable.secret });
    variable.description.iter().for_each(|text| input["description"] = json!(text));
    if let Some([Part::Text(default)]) = variable.default.as_ref().map(Template::parts) {
        input["default"] = json!(default);
    }
    input
}

fn with_name(mut input: Value, name: &str) -> Value {
    input["name"] = name.into();
    // VS Code asks only for an input that has a description, and sets any other to "".
    if input["isRequired"] == true && input["description"].is_null() {
        input["description"] = name.into();
    }
    input
}

fn as_remote(remote: &Remote, connector: &Connector) -> Value {
    // Renders a template with `{NAME}` for each variable, and describes those variables.
    let spelled = |template: &Template| {
        let text = template.expand(|part| {
            if let Part::Variable { env } = part { format!("{{{env}}}").into() } else { "".into() }
        });
        let described = template
            .variables()
            .filter_map(|name| Some((name.to_owned(), input(connector.env.get(name)?))));
        (text.to_string_lossy().into_owned(), described.collect::<Map<_, _>>())
    };
    let header = |(name, value): (&String, &Template)| {
        let (value, variables) = spelled(value);
        let any = |key: &str| variables.values().any(|variable| variable[key] == true);
        json!({ "name": name, "value": value, "isRequired": any("isRequired"), "isSecret": any("isSecret"), "variables": variables })
    };
    let (url, variables) = spelled(&remote.url);
    json!({ "type": "streamable-http", "url": url, "variables": variables, "headers": remote.headers.iter().map(header).collect::<Value>() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_map_both_ways() {
        for (repository, name) in [
            ("acme/mcp/git", "acme/git"),
            ("acme/git", "acme/Sgit"),
            ("acme", "acme/S"),
            ("a_b/mcp/c/d_e", "aUb/cSd_e"),
            ("acme/mcp", "acme/Smcp"),
        ] {
            let repository: Repository = repository.parse().unwrap();
            assert_eq!(name_of(&repository).as_deref(), Some(name));
            assert_eq!(repository_of(name), Some(repository));
        }
        assert_eq!(repository_of("acme/SmcpSgit"), None);
    }
}
