//! Works out what a connector may do on the network, and how its connections leave the machine.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::sync::Arc;

use mcpdepot_manifests::connector::{HostPattern, Permissions, Template};
use tokio::sync::Semaphore;

use super::variables::{ValueSource, Values};
use super::{LaunchContext, Secrets};
use crate::run::Launcher;
use crate::run::error::{Result, RunError};
use crate::runtime::this_machine;
use crate::sandbox::proxy::{Policy, Rules, Upstream};
use crate::sandbox::{Network, SEES_DIRECT_CONNECTIONS};

/// The variable without which Node ignores the proxy variables.
pub(super) const NODE_USE_ENV_PROXY: &str = "NODE_USE_ENV_PROXY";

impl Launcher {
    /// Returns the network access of a confined connector.
    pub(super) fn network(
        &self,
        permissions: &Permissions,
        values: &Values<'_>,
        secrets: &Secrets,
    ) -> Result<Network> {
        let (context, config) = (values.context, &self.config);
        if permissions.network {
            if !context.granted_hosts.is_empty() {
                let name = context.identity.iter().map(ToString::to_string).collect::<String>();
                config.reporter.warn(&format!(
                    "{name} may use the whole network, so granting it a host does not limit it"
                ));
            }
            return Ok(Network::Open);
        } else if permissions.hosts.is_empty() && !context.observes_network {
            return Ok(Network::Closed);
        }
        let policy = values.host_policy(permissions, |warning| config.reporter.warn(&warning))?;
        let is_musl = || this_machine().libc.as_deref() == Some("musl");
        if !policy.hosts.is_empty() && cfg!(unix) && (!SEES_DIRECT_CONNECTIONS || is_musl()) {
            config.reporter.note(
                "On this system, the connector can reach its hosts only if it uses the proxy in \
                 HTTPS_PROXY. Database drivers, aiohttp and Node before 22.21 usually do not.",
            );
        }
        let (log, secrets) = (Arc::clone(&context.network_log), secrets.in_any_host());
        let max_connections = config.settings.proxy_connections.get().into();
        Ok(Network::Proxy(Arc::new(Rules {
            policy,
            upstream: Upstream::new(|name| values.users_own(name).or(context.inherited(name))),
            timeout: config.settings.timeout,
            connections: Semaphore::new(max_connections).into(),
            report: Box::new(move |failure| log.record(failure, |text| secrets.redact(text))),
        })))
    }
}

impl Values<'_> {
    /// Fills in the hosts that `permissions` lists. One that uses a variable with no value is left
    /// out. So is one that a variable makes invalid, of which `warn` is told.
    pub(crate) fn host_policy(
        &self,
        permissions: &Permissions,
        warn: impl Fn(String),
    ) -> Result<Policy> {
        let (mut hosts, mut from_user) = (Vec::new(), Vec::new());
        for entry in &permissions.hosts {
            // A config that was not made by `publish` could hold an entry that misleads its reader.
            HostPattern::template(&entry.to_string())
                .map_err(|error| RunError::Host(entry.to_string(), error))?;
            let is_unknown = |name: &&str| {
                !self.variables.contains_key(*name)
                    && !self.context.access.variables.contains_key(*name)
            };
            if let Some(name) = entry.variables().find(is_unknown) {
                warn(format!(
                    "the host {entry} is not granted, because the connector has no variable {name}"
                ));
            }
            let filled = self.expand(entry);
            match filled.to_string_lossy().parse::<HostPattern>() {
                _ if !self.can_fill(entry) || filled.is_empty() => {}
                Ok(host) => {
                    from_user.extend(self.is_users_choice(entry, &host).then(|| host.clone()));
                    hosts.push(host);
                }
                Err(error) => warn(format!("the connector cannot use the host {entry}: {error}")),
            }
        }
        Ok(Policy {
            hosts: hosts.into_iter().collect(),
            from_user: from_user.into_iter().collect(),
        })
    }

    /// Whether the user granted `entry`, or set a variable to the whole of its host. A default does
    /// not count, and neither does `${env.NAME}.example.com`, because the author chose those.
    fn is_users_choice(&self, entry: &Template, filled: &HostPattern) -> bool {
        let values = entry.variables().filter_map(|name| self.users_own(name));
        self.context.granted_hosts.contains(entry)
            || values
                .flat_map(|value| value.parse())
                .any(|own: HostPattern| own.host == filled.host)
    }

    /// Returns a variable's value, unless that is the author's default.
    fn users_own(&self, name: &str) -> Option<String> {
        let (value, source) = self.variables.get(name)?;
        (*source != ValueSource::Default).then(|| value.to_string_lossy().into_owned())
    }
}

impl LaunchContext {
    /// Returns one of the user's variables that every connector gets.
    fn inherited(&self, name: &str) -> Option<String> {
        self.base.get(name).map(|value| value.to_string_lossy().into_owned())
    }
}

/// Makes Node use the proxy that `environment` names, as other runtimes do by themselves.
pub(super) fn enable_proxy_in_node(environment: &mut BTreeMap<String, OsString>) {
    let names = ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"];
    let proxies: Vec<_> = names.iter().filter_map(|name| environment.get(*name)).collect();
    // Node fails to start if it is given any other kind of address, such as `proxy:8080`.
    let is_supported = |proxy: &&OsString| {
        reqwest::Url::parse(&proxy.to_string_lossy())
            .is_ok_and(|url| ["http", "https"].contains(&url.scheme()))
    };
    if !proxies.is_empty() && proxies.iter().all(is_supported) {
        environment.entry(NODE_USE_ENV_PROXY.into()).or_insert("1".into());
    }
}
