//! The values of a connector's variables and placeholders.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::Path;

use mcpdepot_manifests::connector::{Argument, Connector, Folder, Part, Template};
use serde::Serialize;

use super::redact::encode_for_query;
use super::{LaunchContext, MissingRequirement, Secrets};
use crate::sys::environment;

/// Where a value came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ValueSource {
    Flag,
    Environment,
    Vault,
    EnvFile,
    Default,
}

/// Every variable that has a value.
#[derive(Clone)]
pub(crate) struct Values<'a> {
    pub(super) root: &'a Path,
    pub(super) context: &'a LaunchContext,
    pub variables: BTreeMap<String, (OsString, ValueSource)>,
}

impl<'a> Values<'a> {
    /// Looks up the value of each variable. No other code decides where a value comes from.
    pub(crate) fn resolve(root: &'a Path, context: &'a LaunchContext) -> Self {
        let from_flags = context
            .options
            .variables
            .iter()
            .map(|(name, value)| (name.clone(), (value.clone(), ValueSource::Flag)));
        let mut values = Self { root, context, variables: from_flags.collect() };
        for name in context.access.inputs().map(|(name, _)| name).chain(&context.options.wanted) {
            let from = |(origin, source): &(ValueSource, BTreeMap<String, OsString>)| {
                let key = if *origin == ValueSource::Environment {
                    &environment::key(name)
                } else {
                    name
                };
                source
                    .get(key)
                    .filter(|value| !value.is_empty())
                    .map(|value| (value.clone(), *origin))
            };
            if let Some(found) = context.sources.iter().find_map(from) {
                values.variables.entry(name.clone()).or_insert(found);
            }
        }
        // A default can refer to other variables, and applies only when all of them have a value.
        // Repeat until no more defaults can be filled in.
        let mut waiting: Vec<_> = context
            .access
            .variables
            .iter()
            .filter_map(|(name, v)| Some((name, v.default.as_ref()?)))
            .collect();
        loop {
            let before = waiting.len();
            waiting.retain(|(name, default)| {
                let ready = values.can_fill(default);
                if ready {
                    let value = (values.expand(default), ValueSource::Default);
                    values.variables.entry((*name).clone()).or_insert(value);
                }
                !ready
            });
            if waiting.len() == before {
                return values;
            }
        }
    }

    fn get(&self, name: &str) -> Option<&OsString> {
        self.variables.get(name).map(|(value, _)| value)
    }

    /// Whether each variable in `template` has a value.
    pub(super) fn can_fill(&self, template: &Template) -> bool {
        template.variables().all(|name| self.variables.contains_key(name))
    }

    /// Returns the variables that have no value, though the connector requires them or the project's
    /// arguments use them.
    pub(super) fn missing(&self, connector: &Connector) -> Vec<MissingRequirement> {
        let required = connector.env.iter().filter(|(_, variable)| variable.required);
        let used = self.context.options.project_args().iter().flat_map(Template::variables);
        let names: BTreeSet<&str> = required.map(|(name, _)| name.as_str()).chain(used).collect();
        let need = |name: &str| {
            let (variable, undeclared) = (
                connector.env.get(name),
                "the project uses it, but the connector does not declare it",
            );
            MissingRequirement::Variable {
                name: name.to_owned(),
                description: variable
                    .map_or(Some(undeclared.to_owned()), |own| own.description.clone()),
                connector: self
                    .context
                    .identity
                    .clone()
                    .filter(|_| variable.is_some_and(|own| own.secret)),
            }
        };
        names.into_iter().filter(|name| self.get(name).is_none()).map(need).collect()
    }

    /// Returns the values to redact: those that are declared secret, and those from the vault.
    pub(super) fn secrets(&self, connector: &Connector) -> Secrets {
        let is_secret = |name: &String, origin: ValueSource| {
            origin == ValueSource::Vault
                || connector.env.get(name).is_some_and(|variable| variable.secret)
        };
        let secret = self.variables.iter().filter(|(name, (_, origin))| is_secret(name, *origin));
        secret.map(|(_, (value, _))| value.to_string_lossy().into_owned()).collect()
    }

    /// Fills in the placeholders in `template`. A variable with no value expands to an empty
    /// string.
    pub(crate) fn expand(&self, template: &Template) -> OsString {
        template.expand(|placeholder| self.value(placeholder))
    }

    fn value(&self, placeholder: &Part) -> OsString {
        match placeholder {
            Part::Folder { folder: Folder::Root } => self.root.into(),
            Part::Folder { folder: Folder::Data } => self.context.data.clone().into(),
            Part::Folder { folder: Folder::Home } => self.context.home.clone().into(),
            Part::Variable { env } => self.get(env).cloned().unwrap_or_default(),
            _ => OsString::new(),
        }
    }

    /// Fills in the placeholders in a URL. A value in the query is percent-encoded, so that it
    /// cannot add or change other parameters.
    pub(super) fn expand_url(&self, template: &Template) -> OsString {
        let mut url = OsString::new();
        for part in template.parts() {
            let text = match part {
                Part::Text(text) => text.into(),
                placeholder => self.value(placeholder),
            };
            match !matches!(part, Part::Text(_)) && url.as_encoded_bytes().contains(&b'?') {
                true => url.push(encode_for_query(&text.to_string_lossy())),
                false => url.push(text),
            }
        }
        url
    }

    pub(super) fn arguments(&self, argument: &Argument) -> Vec<OsString> {
        let all =
            |values: &Self, args: &[Template]| args.iter().map(|a| values.expand(a)).collect();
        match argument {
            Argument::Plain(template) => vec![self.expand(template)],
            Argument::Optional { when, args } if self.get(when).is_some() => all(self, args),
            Argument::Repeated { each, args } => {
                let items = self.get(each).into_iter().flat_map(|text| Argument::values(text));
                let for_item = |item: OsString| -> Vec<OsString> {
                    let mut values = self.clone();
                    values.variables.insert(each.clone(), (item, ValueSource::Flag));
                    all(&values, args)
                };
                items.flat_map(for_item).collect()
            }
            _ => Vec::new(),
        }
    }
}
