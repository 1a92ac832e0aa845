//! A connector's effective access: what it may reach, what it is given, and where that goes.
//!
//! The sandbox enforces this value. Commands and web pages display and compare the same one.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::connector::{Connector, Permissions, Template, Variable};

/// Once this much text has been spent on defaults, each is mentioned only once more. Otherwise a
/// config with many grants and long defaults would take memory by their product.
const MAX_REPEATED_DEFAULTS: usize = 64 * 1024;

/// Everything that a user agrees to by running a connector.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Access {
    /// What it may reach if it is confined. A remote connector has nothing to confine.
    pub permissions: Option<Permissions>,
    /// Its variables, whose values fill in the paths. All but the fixed ones come from the user.
    pub variables: BTreeMap<String, Variable>,
    /// Where those values are sent, if it is remote.
    pub origin: Option<String>,
}

impl Access {
    /// What `connector` gets as it was published.
    pub fn of(connector: &Connector) -> Self {
        let mut variables = connector.env.clone();
        variables.values_mut().for_each(|variable| variable.description = None);
        let origin = connector.origin();
        Self {
            permissions: connector.permissions.clone().filter(|_| origin.is_none()),
            variables,
            origin,
        }
    }

    /// Confines it if it was not confined, and allows it `more`.
    pub fn grant(&mut self, more: &Permissions) {
        if self.origin.is_none() {
            self.permissions.get_or_insert_default().add(more);
        }
    }

    /// Gives a variable a value, which neither its default nor the user's environment replaces.
    pub fn set(&mut self, name: &str, value: &str) {
        let variable = self.variables.entry(name.to_owned()).or_default();
        (variable.fixed, variable.default) = (true, Some(Template::literal(value)));
    }

    /// The variables that are taken from the user's environment or vault.
    pub fn inputs(&self) -> impl Iterator<Item = (&String, &Variable)> {
        self.variables.iter().filter(|(_, variable)| !variable.fixed)
    }

    /// Each grant in words, with the defaults that decide its path, as in
    /// `read ${env.DIR} (DIR defaults to /srv)`. Returns `None` if it is not confined.
    pub fn grants(&self) -> Option<Vec<String>> {
        let permissions = self.permissions.as_ref()?;
        let mut grants = Vec::from_iter(permissions.network.then(|| "network".to_owned()));
        let (mut mentioned, mut spent) = (BTreeSet::new(), 0);
        for (kind, path) in permissions.granted_paths() {
            if spent < MAX_REPEATED_DEFAULTS {
                mentioned.clear();
            }
            let defaults = self.defaults_behind(path, &mut mentioned).join("; ");
            spent += defaults.len();
            let note = if defaults.is_empty() { defaults } else { format!(" ({defaults})") };
            // A project's own placeholders, such as `${project}`, are kept here as literal text.
            grants.push(format!("{kind} {path}{note}").replace("$${", "${"));
        }
        Some(grants)
    }

    /// The defaults that `path` is made of, directly or through other defaults.
    fn defaults_behind<'a>(
        &'a self,
        path: &'a Template,
        mentioned: &mut BTreeSet<&'a str>,
    ) -> Vec<String> {
        let (mut pending, mut defaults) = (Vec::from_iter(path.variables()), Vec::new());
        while let Some(name) = pending.pop() {
            if let Some(Variable { default: Some(default), fixed, .. }) = self.variables.get(name)
                && mentioned.insert(name)
            {
                defaults.push(format!(
                    "{name} {} {default}",
                    if *fixed { "is" } else { "defaults to" }
                ));
                pending.extend(default.variables());
            }
        }
        defaults
    }

    /// Its grants in one line, which starts with `no network` where that is so.
    pub fn grants_in_words(&self) -> Option<String> {
        let offline = (!self.permissions.as_ref()?.network).then(|| "no network".to_owned());
        Some(offline.into_iter().chain(self.grants()?).collect::<Vec<_>>().join(", "))
    }

    /// All of it, as the rest of a sentence that starts with the connector's name.
    pub fn summary(&self) -> String {
        let reach = match (&self.origin, self.grants_in_words()) {
            (Some(origin), _) => format!("is remote, at {origin}"),
            (_, Some(grants)) => format!("runs confined: {grants}"),
            _ => "runs unconfined, so it can reach all your files and the network".to_owned(),
        };
        match names(self.inputs()) {
            Some(names) => format!("{reach}; it is given {names}"),
            None => reach,
        }
    }

    /// Each way in which this allows more than `old`, as the rest of a sentence that starts with
    /// the connector's name.
    pub fn beyond(&self, old: &Self) -> Vec<String> {
        let reach = match (old.grants(), self.grants(), &self.origin) {
            (.., Some(origin)) if old.origin != self.origin => {
                Some(format!("now sends its variables to {origin}"))
            }
            _ if old.origin != self.origin => {
                Some(format!("is no longer remote, and {}", self.summary()))
            }
            (Some(_), None, _) => Some("no longer runs confined".to_owned()),
            (Some(old), Some(mut new), _) => {
                let old = BTreeSet::from_iter(old);
                new.retain(|grant| !old.contains(grant));
                (!new.is_empty()).then(|| format!("is now also granted: {}", new.join(", ")))
            }
            (None, ..) => None,
        };
        let was_taken = |name| old.variables.get(name).is_some_and(|variable| !variable.fixed);
        let taken = names(self.inputs().filter(|(name, _)| !was_taken(*name)));
        let taken =
            taken.map(|names| format!("now also takes {names} from your environment or vault"));
        reach.into_iter().chain(taken).collect()
    }

    /// The parts of it that differ from `old`'s, in either direction. A variable that is no secret
    /// and has only gone away is not counted.
    pub fn changes_from(&self, old: &Self) -> Vec<&'static str> {
        let inputs = |access: &Self| -> BTreeSet<_> {
            access.inputs().map(|(name, variable)| (name.clone(), variable.secret)).collect()
        };
        let grants = |access: &Self| access.grants().map(BTreeSet::from_iter);
        let (before, after) = (inputs(old), inputs(self));
        let lost_secret = before.difference(&after).any(|(_, secret)| *secret);
        let all = [
            (lost_secret || !after.is_subset(&before), "its secrets or variables change"),
            (grants(old) != grants(self), "its permissions change"),
            (old.origin != self.origin, "its origin changes"),
        ];
        all.into_iter().filter_map(|(differs, what)| differs.then_some(what)).collect()
    }
}

fn names<'a>(variables: impl Iterator<Item = (&'a String, &'a Variable)>) -> Option<String> {
    let name = |(name, variable): (&String, &Variable)| {
        format!("{name}{}", if variable.secret { " (secret)" } else { "" })
    };
    Some(variables.map(name).collect::<Vec<_>>().join(", ")).filter(|names| !names.is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn access(config: Value) -> Access {
        Access::of(&serde_json::from_value(config).unwrap())
    }

    #[test]
    fn a_variable_that_stops_being_fixed_widens_access() {
        let [fixed, free] = [true, false].map(|fixed| {
            access(json!({
                "permissions": { "read": [[{ "env": "HOME" }]] },
                "env": { "HOME": { "fixed": fixed, "default": ["/a"] } },
            }))
        });
        let expected = [
            "is now also granted: read ${env.HOME} (HOME defaults to /a)",
            "now also takes HOME from your environment or vault",
        ];
        assert_eq!(free.beyond(&fixed), expected);
        assert_eq!(free.beyond(&free), [""; 0]);
    }

    #[test]
    fn circular_and_long_defaults_take_no_more_text_than_the_config_does() {
        let paths: Vec<_> = (0..1000).map(|n| json!([{ "env": "A" }, n.to_string()])).collect();
        let default = json!([{ "env": "A" }, "x".repeat(10_000)]);
        let access = access(
            json!({ "permissions": { "read": paths }, "env": { "A": { "default": default } } }),
        );
        assert!(access.summary().len() < 2 * MAX_REPEATED_DEFAULTS);
    }
}
