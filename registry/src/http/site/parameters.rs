//! Reading a tool's parameters from its JSON schema.

use std::collections::HashSet;

use mcpdepot_manifests::connector::Listed;
use serde_json::Value;

/// The keywords with which a schema can take parameters that its own `properties` do not list.
const INDIRECT: [&str; 7] =
    ["oneOf", "anyOf", "allOf", "$ref", "if", "patternProperties", "dependentSchemas"];

pub(super) struct Parameter<'a> {
    pub name: &'a str,
    pub kind: String,
    pub required: bool,
    pub description: &'a str,
}

pub(super) fn of(tool: &Listed) -> Vec<Parameter<'_>> {
    let schema = tool.details.get("inputSchema").unwrap_or(&Value::Null);
    let required: HashSet<&str> =
        schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
    let mut all: Vec<_> = (schema["properties"].as_object().into_iter().flatten())
        .map(|(name, about)| Parameter {
            name,
            kind: kind(about),
            required: required.contains(name.as_str()),
            description: about["description"].as_str().unwrap_or_default(),
        })
        .collect();
    all.sort_by_key(|parameter| !parameter.required);
    all
}

/// What to say besides the list from [`of`], if that is empty or does not tell everything.
pub(super) fn note(tool: &Listed) -> Option<String> {
    let Some(schema) = tool.details.get("inputSchema") else {
        return Some("Its parameters were not recorded.".to_owned());
    };
    let is_open =
        schema["additionalProperties"].is_object() || schema["additionalProperties"] == true;
    if is_open || INDIRECT.iter().any(|keyword| schema.get(keyword).is_some()) {
        return Some(format!("Its parameters follow this schema: {schema}"));
    }
    of(tool).is_empty().then(|| "It takes no parameters.".to_owned())
}

/// A short description of a JSON schema's type, such as `string[]`.
fn kind(schema: &Value) -> String {
    let either = |kinds: &Vec<Value>, each: fn(&Value) -> String| {
        kinds.iter().map(each).collect::<Vec<_>>().join(" | ")
    };
    let choices = schema.get("anyOf").unwrap_or(&schema["oneOf"]);
    match (&schema["enum"], choices, &schema["type"]) {
        (Value::Array(values), ..) => either(values, Value::to_string),
        (_, Value::Array(kinds), _) => either(kinds, kind),
        (.., Value::Array(names)) => {
            either(names, |name| name.as_str().unwrap_or_default().to_owned())
        }
        (.., Value::String(name)) if name == "array" => format!("{}[]", kind(&schema["items"])),
        (.., Value::String(name)) => name.clone(),
        _ => "any".to_owned(),
    }
}
