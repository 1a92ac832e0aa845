//! Translating a connector into an MCPB `manifest.json`, with warnings about what that format
//! cannot express.

use std::collections::BTreeSet;

use mcpdepot_manifests::archive::{Inventory, Item};
use mcpdepot_manifests::artifact::PYDEPS;
use mcpdepot_manifests::connector::{Argument, Command, Connector, Folder, Part, Template};
use serde_json::{Map, Value, json};

use crate::publish::error::{PublishError, Result};
use crate::pull::Pulled;
use crate::runtime::{Language, python_version};

pub(super) struct Translation<'a> {
    connector: &'a Connector,
    warnings: BTreeSet<String>,
    /// The variables that accept several values.
    lists: BTreeSet<&'a str>,
}

impl<'a> Translation<'a> {
    /// Returns the bundle's manifest, and a warning for each thing that it cannot express.
    pub(super) fn of(
        Pulled { connector, reference, .. }: &'a Pulled,
        files: &Inventory,
    ) -> Result<(Value, BTreeSet<String>)> {
        let run = connector.run.as_ref().ok_or_else(|| {
            PublishError::Invalid(
                "only a connector that runs on the user's machine can be exported as a bundle"
                    .into(),
            )
        })?;
        let mut translation = Self { connector, warnings: BTreeSet::new(), lists: BTreeSet::new() };
        let name = reference.repository.name();
        let version =
            reference.tag.as_ref().and_then(|tag| tag.version()).or(connector.version.clone());
        let tools = connector
            .tools
            .iter()
            .flatten()
            .map(|tool| json!({ "name": tool.name, "description": tool.description() }));
        let mut manifest = json!({
            "manifest_version": "0.3",
            "name": name,
            "version": version.map_or("0.0.0".to_owned(), |version| version.to_string()),
            "description": connector.description.as_deref().unwrap_or(name),
            "author": { "name": reference.repository.namespace() },
            "server": translation.server(run, files),
            "user_config": translation.user_config(),
            "tools": tools.collect::<Value>(),
            "tools_generated": connector.tools.is_none(),
            "keywords": connector.tags,
            "compatibility": {},
        });
        let homepage = connector.homepage.clone().filter(|url| reqwest::Url::parse(url).is_ok());
        let icon = connector.icon.clone().filter(|icon| icon.ends_with(".png"));
        for (key, value) in
            [("license", connector.license.clone()), ("homepage", homepage), ("icon", icon)]
        {
            value.into_iter().for_each(|value| manifest[key] = value.into());
        }
        if let Some(platform) = &connector.platform {
            manifest["compatibility"]["platforms"] =
                json!([platform.os.replace("windows", "win32")]);
        }
        let exact =
            connector.platform.as_ref().and_then(|platform| python_version(platform.abi.as_ref()?));
        if let Some(language) = Language::of(connector)
            && let Some(range) = exact
                .map(|minor| format!("~{minor}"))
                .or_else(|| connector.runtime.as_ref()?.version.clone())
        {
            manifest["compatibility"]["runtimes"][language.name()] = range.replace(',', " ").into();
        }
        translation.warnings.extend(
            connector
                .permissions
                .as_ref()
                .map(|_| "a bundle is not confined to its permissions".to_owned()),
        );
        manifest.sort_all_objects();
        Ok((manifest, translation.warnings))
    }

    fn render(&mut self, template: &Template) -> String {
        let part = |part: &Part| match part {
            Part::Text(text) => text.clone(),
            Part::Folder { folder: Folder::Home } => "${HOME}".to_owned(),
            Part::Variable { env } => format!("${{user_config.{}}}", env.to_lowercase()),
            _ => "${__dirname}".to_owned(),
        };
        if template.parts().contains(&Part::Folder { folder: Folder::Data }) {
            self.warnings.insert(
                "a bundle has no data folder, so the server will keep its data among its own files"
                    .to_owned(),
            );
        }
        template.parts().iter().map(part).collect()
    }

    fn server(&mut self, run: &'a Command, files: &Inventory) -> Value {
        let mut args = Vec::new();
        for argument in &run.args {
            let always = |name: &String| {
                self.connector.env.get(name).is_some_and(|v| v.required || v.default.is_some())
            };
            match argument {
                Argument::Plain(word) => args.push(word),
                Argument::Optional { when, args: words } if always(when) => args.extend(words),
                Argument::Repeated { each, args: words }
                    if words.len() == 1 && words[0].parts().len() == 1 =>
                {
                    self.lists.insert(each);
                    args.extend(words);
                }
                Argument::Optional { when: name, .. } | Argument::Repeated { each: name, .. } => {
                    self.warnings.insert(format!(
                        "a bundle cannot express the arguments that depend on {name}, so they are \
                         left out"
                    ));
                }
                _ => {}
            }
        }
        let args: Vec<String> = args.into_iter().map(|word| self.render(word)).collect();
        let mut env = Map::new();
        for (name, variable) in self
            .connector
            .env
            .iter()
            .filter(|(name, _)| !self.lists.contains(name.as_str()))
            .collect::<Vec<_>>()
        {
            let from_user = [Part::Variable { env: name.clone() }].into_iter().collect();
            env.insert(
                name.clone(),
                self.render(
                    variable.default.as_ref().filter(|_| variable.fixed).unwrap_or(&from_user),
                )
                .into(),
            );
        }
        let language = Language::named(&run.command.to_string());
        if language == Some(Language::Python) {
            let own = env
                .get("PYTHONPATH")
                .and_then(Value::as_str)
                .map(|own| format!(":{own}"))
                .unwrap_or_default();
            env.insert(
                "PYTHONPATH".into(),
                format!("${{__dirname}}/{PYDEPS}:${{__dirname}}{own}").into(),
            );
        }
        let any_file = || {
            files
                .iter()
                .find(|(path, item)| matches!(item, Item::File { .. }) && !path.starts_with('.'))
                .map(|(path, _)| path.as_str())
        };
        json!({
            "type": language.map_or("binary", Language::name),
            "entry_point": run.templates().find_map(Template::path_in_root).or_else(any_file),
            "mcp_config": { "command": self.render(&run.command), "args": args, "env": env },
        })
    }

    fn user_config(&mut self) -> Map<String, Value> {
        let mut settings = Map::new();
        for (name, variable) in self.connector.env.iter().filter(|(_, variable)| !variable.fixed) {
            let is_list = self.lists.contains(name.as_str());
            let mut setting = json!({
                "type": "string",
                "title": name,
                "description": variable.description.as_ref().unwrap_or(name),
                "required": variable.required,
                "sensitive": variable.secret,
                "multiple": is_list,
            });
            // If a setting has no value and no default, an editor passes the unexpanded placeholder
            // to the server. So an optional setting always gets a default.
            if variable.default.is_some() || !variable.required {
                let default = variable
                    .default
                    .as_ref()
                    .map(|default| self.render(default))
                    .unwrap_or_default();
                let values = Argument::values(default.as_ref());
                setting["default"] = if is_list {
                    values.iter().map(|value| value.to_string_lossy()).collect()
                } else {
                    default.into()
                };
            }
            settings.insert(name.to_lowercase(), setting);
        }
        settings
    }
}
