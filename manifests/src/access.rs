//! A connector's effective access: its permissions, the variables that it receives, and the remote
//! origin that they are sent to.
//!
//! The sandbox enforces an [`Access`] value. Commands and web pages display and compare that same
//! value.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::connector::{Connector, HostPattern, HostSet, Permissions, Template, Variable};

/// After [`Access::grants`] has written this many bytes about defaults, it stops repeating them for
/// each grant. Otherwise its memory use would be the number of grants times the length of the
/// defaults.
const MAX_REPEATED_DEFAULTS: usize = 64 * 1024;

/// Everything that a user agrees to by running a connector.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Access {
    /// What the connector may access, or `None` if it is not confined. A remote connector is never
    /// confined, because it runs no code locally.
    pub permissions: Option<Permissions>,
    /// The connector's variables, whose values fill in the placeholders in granted paths and hosts.
    /// The user can supply any variable that is not fixed.
    pub variables: BTreeMap<String, Variable>,
    /// For a remote connector, the origin that the variables' values are sent to.
    pub origin: Option<String>,
}

impl Access {
    /// Returns the access that `connector` declares, without any grants from the user.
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

    /// Confines the connector if it was not confined, and adds the permissions in `more`. This does
    /// nothing for a remote connector.
    pub fn grant(&mut self, more: &Permissions) {
        if self.origin.is_none() {
            self.permissions.get_or_insert_default().add(more);
        }
    }

    /// Fixes a variable's value, so that neither its default nor the user's environment replaces
    /// it.
    pub fn set(&mut self, name: &str, value: &str) {
        let variable = self.variables.entry(name.to_owned()).or_default();
        (variable.fixed, variable.default) = (true, Some(Template::literal(value)));
    }

    /// The variables that are taken from the user's environment or vault.
    pub fn inputs(&self) -> impl Iterator<Item = (&String, &Variable)> {
        self.variables.iter().filter(|(_, variable)| !variable.fixed)
    }

    /// Describes each grant, with the defaults that it depends on, as in `read ${env.DIR}
    /// (DIR defaults to /srv)`. Returns `None` if the connector is not confined.
    pub fn grants(&self) -> Option<Vec<String>> {
        let permissions = self.permissions.as_ref()?;
        let mut grants = Vec::from_iter(permissions.network.then(|| "network".to_owned()));
        let (mut mentioned, mut spent) = (BTreeSet::new(), 0);
        for (kind, path) in permissions.listed() {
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

    /// Describes the defaults that `path` depends on, directly or through other defaults. Skips the
    /// variables in `mentioned`, and adds the others to it.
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

    /// Describes the grants in one line, which starts with `no network` unless the network or a
    /// host is granted. Returns `None` if the connector is not confined.
    pub fn grants_in_words(&self) -> Option<String> {
        let offline = (!self.permissions.as_ref()?.uses_network()).then(|| "no network".to_owned());
        Some(offline.into_iter().chain(self.grants()?).collect::<Vec<_>>().join(", "))
    }

    /// Describes the access in a phrase that follows the connector's name, such as `runs confined:
    /// no network`.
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

    /// Lists the ways in which this access is wider than `old`. Each is a phrase that follows the
    /// connector's name, such as `no longer runs confined`.
    pub fn beyond(&self, old: &Self) -> Vec<String> {
        let reach = match (old.grants(), self.grants(), &self.origin) {
            (.., Some(origin)) if old.origin != self.origin => {
                Some(format!("now sends its variables to {origin}"))
            }
            _ if old.origin != self.origin => {
                Some(format!("is no longer remote, and {}", self.summary()))
            }
            (Some(_), None, _) => Some("no longer runs confined".to_owned()),
            (Some(before), Some(mut new), _) => {
                let (before, had_host) = (BTreeSet::from_iter(before), old.allows_host());
                new.retain(|grant| {
                    !before.contains(grant)
                        && !grant.strip_prefix("network ").is_some_and(&had_host)
                });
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

    /// Returns a function that says whether this access includes an entry from a list of hosts. For
    /// example, the whole network includes every entry, and `*.a.com` includes `b.a.com`.
    fn allows_host(&self) -> impl Fn(&str) -> bool {
        let permissions = self.permissions.clone().unwrap_or_default();
        // An entry that has a variable could be any host, so it is never compared with another.
        let parse =
            |entry: &str| entry.parse::<HostPattern>().ok().filter(|_| !entry.contains('$'));
        let hosts: HostSet =
            permissions.hosts.iter().filter_map(|host| parse(&host.to_string())).collect();
        move |entry| permissions.network || parse(entry).is_some_and(|entry| hosts.covers(&entry))
    }

    /// Lists the parts of the access that differ from `old`, whether they are wider or narrower.
    /// Removing a variable counts only if the variable was a secret.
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
    fn a_host_widens_access_unless_the_old_access_included_it() {
        let hosts = |hosts: Value| access(json!({ "permissions": { "hosts": hosts } }));
        let (any, wildcard) =
            (access(json!({ "permissions": { "network": true } })), hosts(json!([["*.a.com"]])));
        let several = hosts(json!([["b.a.com"], ["b.a.com:22"], [{ "env": "SITE" }, ".a.com"]]));
        assert_eq!(several.beyond(&any), [""; 0]);
        assert_eq!(any.beyond(&wildcard), ["is now also granted: network"]);
        assert_eq!(
            several.beyond(&wildcard),
            ["is now also granted: network b.a.com:22, network ${env.SITE}.a.com"]
        );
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
