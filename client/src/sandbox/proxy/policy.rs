//! Decides which hosts a connector may reach, and which addresses each of them may lead to.

use std::net::IpAddr;
use std::{fmt, io};

use mcpdepot_manifests::connector::{Host, HostPattern, HostSet, LOCALHOST};
use serde::{Deserialize, Serialize};

use super::address::{Scope, is_own};

/// The host and the port that a connector asks for.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Destination {
    pub host: Host,
    pub port: u16,
}

impl Destination {
    fn pattern(&self) -> HostPattern {
        HostPattern { host: self.host.clone(), is_wildcard: false, port: Some(self.port) }
    }

    pub(super) fn is_localhost(&self) -> bool {
        self.host == Host::localhost()
    }

    fn refused(&self, why: Refusal) -> Failure {
        Failure::Refused(self.pattern(), why)
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// The reason why a connector may not reach a host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Refusal {
    #[error("it is not among the connector's hosts")]
    NotListed,
    #[error("it resolves to a loopback or private address")]
    PrivateAddress,
    #[error("it is or resolves to a link-local address, which is never allowed")]
    LinkLocal,
}

/// The reason why the proxy did not do what a connector asked.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    /// The host has no port if the connector only looked up its name.
    #[error("the connector may not reach {0}, because {1}")]
    Refused(HostPattern, Refusal),
    #[error("the connector cannot reach {0}: {1}")]
    Unreachable(Destination, io::Error),
    #[error(
        "the connector has too many connections open (raise the setting `proxy_connections` to \
         allow more)"
    )]
    TooManyConnections,
    #[error("the connector may not listen on a port, which needs the whole network")]
    #[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux tells us"))]
    Listening,
    #[error(
        "this system does not let mcpdepot see where the connector wants to connect (see \
         kernel.yama.ptrace_scope), so it can reach its hosts only if it uses the proxy in HTTPS_PROXY"
    )]
    #[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux tells us"))]
    Unreadable,
    #[error("the connector's proxy has stopped: {0}")]
    Stopped(io::Error),
}

#[derive(Clone, Default)]
pub(crate) struct Policy {
    pub hosts: HostSet,
    /// Those of the `hosts` that the user chose. An author controls where their own names lead, so
    /// only these names may lead to a private address.
    pub from_user: HostSet,
}

impl Policy {
    /// Checks what can be known without resolving the name.
    pub(crate) fn check(&self, destination: &Destination) -> Result<(), Failure> {
        match destination.host {
            Host::Address(address) if Scope::of(address) == Scope::LinkLocal => {
                Err(destination.refused(Refusal::LinkLocal))
            }
            _ if self.hosts.covers(&destination.pattern()) => Ok(()),
            _ if destination.is_localhost()
                && self.listed_loopback(destination.port).count() > 0 =>
            {
                Ok(())
            }
            _ => Err(destination.refused(Refusal::NotListed)),
        }
    }

    /// Returns those addresses of `localhost` that are allowed on `port`, by name or by address.
    fn listed_loopback(&self, port: u16) -> impl Iterator<Item = IpAddr> {
        let is_listed = move |address: &IpAddr| {
            self.hosts.covers(&Destination { host: (*address).into(), port }.pattern())
        };
        LOCALHOST.into_iter().filter(is_listed)
    }

    /// Returns those of a destination's addresses that may be connected to. Fails if all of them
    /// are refused.
    pub(super) fn usable(
        &self,
        destination: &Destination,
        mut addresses: Vec<IpAddr>,
    ) -> Result<Vec<IpAddr>, Failure> {
        if destination.is_localhost() {
            return Ok(self.listed_loopback(destination.port).collect());
        }
        let may_be_private = matches!(destination.host, Host::Address(_))
            || self.from_user.covers(&destination.pattern());
        let refusal = |address: IpAddr| match Scope::of(address) {
            Scope::LinkLocal => Some(Refusal::LinkLocal),
            _ if may_be_private => None,
            Scope::Public if !is_own(address) => None,
            _ => Some(Refusal::PrivateAddress),
        };
        let mut why = None;
        addresses.retain(|address| refusal(*address).inspect(|found| why = Some(*found)).is_none());
        match why {
            Some(why) if addresses.is_empty() => Err(destination.refused(why)),
            _ => Ok(addresses),
        }
    }

    /// Whether a host that was refused for the reason `why` would now be allowed.
    pub(crate) fn now_allows(&self, host: &HostPattern, why: Refusal) -> bool {
        match why {
            Refusal::NotListed if host.port.is_none() => self.hosts.has_host(&host.host),
            Refusal::NotListed => self.hosts.covers(host),
            Refusal::PrivateAddress => self.from_user.covers(host),
            Refusal::LinkLocal => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_user_can_see_or_chose_leads_to_a_private_address_and_nothing_to_link_local() {
        let set = |hosts: &str| hosts.split(' ').map(|host| host.parse().unwrap()).collect();
        let policy = Policy {
            hosts: set("author.test user.test 127.0.0.1 10.0.0.1 169.254.0.1"),
            from_user: set("user.test author.test:8443 169.254.0.1"),
        };
        for (host, resolved, expected) in [
            ("author.test", "10.0.0.1 203.0.113.1 ::1", Ok("203.0.113.1")),
            ("author.test", "127.0.0.1", Err(Refusal::PrivateAddress)),
            ("user.test", "169.254.0.1 10.0.0.1", Ok("10.0.0.1")),
            ("user.test", "fe80::1", Err(Refusal::LinkLocal)),
            ("localhost", "127.0.0.1 ::1", Ok("127.0.0.1")),
            ("10.0.0.1", "10.0.0.1", Ok("10.0.0.1")),
            ("169.254.0.1", "", Err(Refusal::LinkLocal)),
            ("other.test", "203.0.113.1", Err(Refusal::NotListed)),
        ] {
            let addresses = |text: &str| -> Vec<IpAddr> {
                text.split_whitespace().map(|address| address.parse().unwrap()).collect()
            };
            let destination = Destination { host: host.parse().unwrap(), port: 443 };
            let usable = policy
                .check(&destination)
                .and_then(|()| policy.usable(&destination, addresses(resolved)));
            let usable = usable.map_err(|failure| match failure {
                Failure::Refused(_, why) => why,
                other => panic!("{other}"),
            });
            assert_eq!(usable, expected.map(addresses), "{host} at {resolved}");
        }
    }
}
