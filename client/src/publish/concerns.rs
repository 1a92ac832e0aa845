//! Finds what would let a connector down after it is published. `--strict` makes these errors.

use mcpdepot_manifests::connector::{Connector, Listed};
use serde_json::Value;

use super::options::PackOptions;
use super::package::Variant;
use crate::runtime::python_version;

/// Returns a sentence for each concern about `variants`.
pub(super) fn of(variants: &[Variant], options: &PackOptions) -> Vec<String> {
    let mut all = Vec::new();
    for Variant { connector, findings, deps, .. } in variants {
        all.extend(findings.concerns.iter().cloned());
        if options.platforms.is_empty() && !options.is_partial {
            all.extend(tie(connector, !deps.is_empty()));
        }
        match connector.tools.as_deref() {
            Some([]) => all.push("the connector lists no tools".to_owned()),
            tools => all.extend(rejected_tools(tools.unwrap_or_default())),
        }
    }
    let mut seen = std::collections::BTreeSet::new();
    all.retain(|concern| seen.insert(concern.clone()));
    all
}

/// Says which machines or which Python the connector is tied to, if it is.
fn tie(connector: &Connector, has_dependencies: bool) -> Vec<String> {
    let range = connector.runtime.as_ref().filter(|runtime| runtime.name == "python");
    let only =
        range.and_then(|runtime| runtime.version.as_ref()?.strip_prefix("==")?.strip_suffix(".*"));
    let abi = connector.platform.as_ref().and_then(|platform| platform.abi.as_deref());
    let python = abi.and_then(python_version).or(only.map(str::to_owned));
    let machines = connector.platform.as_ref().map(|platform| match has_dependencies {
        true => format!(
            "the connector runs only on {platform}; pass --platform desktop to build it for Linux, \
             macOS and Windows"
        ),
        false => format!(
            "the connector runs only on {platform}; publish a build for each --platform with \
             --no-tag, and combine them with --join"
        ),
    });
    let python = python.map(|version| {
        format!(
            "the connector needs Python {version}; name more versions, as in --platform \
             desktop/cp312,desktop/cp313, or have an administrator run `mcpdepot runtime publish \
             python@{version}`"
        )
    });
    machines.into_iter().chain(python).collect()
}

/// Says why the official SDK's client would reject the whole list of `tools`, if it would.
fn rejected_tools(tools: &[Listed]) -> Option<String> {
    let schema_problem = |key: &str, schema: &Value| {
        let is_names =
            |names: &Value| names.as_array().is_some_and(|all| all.iter().all(Value::is_string));
        match schema {
            _ if schema["type"] != "object" => Some(format!("has no `{key}.type` of \"object\"")),
            _ if !schema.get("properties").is_none_or(Value::is_object) => {
                Some(format!("has an `{key}.properties` that is not an object"))
            }
            _ if !schema.get("required").is_none_or(is_names) => {
                Some(format!("has an `{key}.required` that is not a list of names"))
            }
            _ => None,
        }
    };
    // A tool with no details was recorded by name only.
    let mut problems = tools.iter().filter(|tool| !tool.details.is_empty()).filter_map(|tool| {
        let field = |key| tool.details.get(key);
        let is_text = |key: &&str| tool.details.get(*key).is_none_or(Value::is_string);
        let not_text = ["title", "description"].into_iter().find(|key| !is_text(key));
        let problem = schema_problem("inputSchema", field("inputSchema").unwrap_or(&Value::Null))
            .or_else(|| schema_problem("outputSchema", field("outputSchema")?))
            .or(not_text.map(|key| format!("has a `{key}` that is not a string")))?;
        Some(format!("the tool {:?} {problem}", tool.name))
    });
    let first = problems.next()?;
    let others = match problems.count() {
        0 => String::new(),
        more => format!(" (and {more} more have such a fault)"),
    };
    Some(format!("{first}{others}, so editors that use the official SDK will reject all the tools"))
}
