//! The hosts that a confined connector may reach: how they are written, and what each one matches.

use std::collections::BTreeSet;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use url::Url;

use super::{Part, Template, TemplateError};

/// The ports that an entry without a port allows.
pub const WEB_PORTS: [u16; 2] = [443, 80];

/// The addresses that the name `localhost` stands for.
pub const LOCALHOST: [IpAddr; 2] =
    [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

/// The longest name that DNS allows.
const MAX_NAME_LENGTH: usize = 253;

/// The default ports of the URL schemes that the `url` crate does not know.
const DEFAULT_PORTS: [(&[&str], u16); 7] = [
    (&["postgres", "postgresql"], 5432),
    (&["mysql", "mariadb"], 3306),
    (&["mssql", "sqlserver"], 1433),
    (&["redis", "rediss"], 6379),
    (&["mongodb"], 27017),
    (&["bolt", "neo4j"], 7687),
    (&["ssh", "sftp"], 22),
];

/// The reason why text is not a host. It never quotes the text, which may come from a secret.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum HostError {
    #[error("this is not one host name or IP address, with an optional port")]
    Malformed,
    #[error("the port must be a number from 1 to 65535")]
    Port,
    #[error("`*` can stand only at the start of a name, followed by a dot")]
    Wildcard,
    #[error("access is granted to a whole host, so a URL with a path or a login cannot be listed")]
    MoreThanHost,
    #[error("a host cannot contain a folder's placeholder")]
    Folder,
    #[error(transparent)]
    Template(#[from] TemplateError),
}

impl HostError {
    /// Returns a hint that says how to fix the error.
    pub fn suggestion(&self) -> String {
        match self {
            Self::Template(error @ TemplateError::Unclosed) => error.suggestion(),
            Self::Wildcard => {
                "write *.example.com, or allow the whole network with `network = true` or a bare \
                 --allow-network"
                    .to_owned()
            }
            _ => "write api.example.com, *.example.com, localhost:5432 or ${env.NAME}".to_owned(),
        }
    }
}

/// A host in canonical form, so that two spellings of one host are equal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Host {
    /// A name in lower-case ASCII, with no dot at the end.
    Name(String),
    /// An address. An IPv4 address is never in its IPv6 form.
    Address(IpAddr),
}

impl Host {
    /// The name `localhost`.
    pub fn localhost() -> Self {
        Self::Name("localhost".to_owned())
    }
}

impl From<IpAddr> for Host {
    fn from(address: IpAddr) -> Self {
        Self::Address(address.to_canonical())
    }
}

/// Parses the host of a URL, so an IPv6 address has square brackets.
impl FromStr for Host {
    type Err = HostError;

    fn from_str(text: &str) -> Result<Self, HostError> {
        let name = match url::Host::parse(text).map_err(|_| HostError::Malformed)? {
            url::Host::Ipv4(address) => return Ok(IpAddr::V4(address).into()),
            url::Host::Ipv6(address) => return Ok(IpAddr::V6(address).into()),
            url::Host::Domain(name) => name,
        };
        let name = name.strip_suffix('.').unwrap_or(&name);
        let is_label = |label: &str| {
            !label.is_empty()
                && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        };
        match name.len() <= MAX_NAME_LENGTH && name.split('.').all(is_label) {
            true => Ok(Self::Name(name.to_owned())),
            false if name.contains('*') => Err(HostError::Wildcard),
            false => Err(HostError::Malformed),
        }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => f.write_str(name),
            Self::Address(IpAddr::V4(address)) => address.fmt(f),
            Self::Address(IpAddr::V6(address)) => write!(f, "[{address}]"),
        }
    }
}

/// One entry in a list of hosts, such as `api.example.com`, `*.example.com` or `localhost:5432`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HostPattern {
    /// The host, or for a wildcard, the name after `*.`.
    pub host: Host,
    /// Whether it matches the names under `host`, at any depth, in place of `host` itself.
    pub is_wildcard: bool,
    /// `None` stands for the [`WEB_PORTS`].
    pub port: Option<u16>,
}

impl HostPattern {
    /// Parses an entry as a person writes it, which may use `${env.NAME}`. An entry with no
    /// variable is returned in canonical form.
    pub fn template(text: &str) -> Result<Template, HostError> {
        let (text, template) = (text.trim(), text.trim().parse::<Template>()?);
        // These are valid hosts, but whoever writes one means a switch or a port.
        if ["true", "false"].contains(&text) || text.parse::<u64>().is_ok() {
            return Err(HostError::Malformed);
        }
        if template.parts().iter().any(|part| matches!(part, Part::Folder { .. })) {
            return Err(HostError::Folder);
        }
        let is_more_than_host = |url: Url| {
            !url.username().is_empty()
                || url.password().is_some()
                || !matches!(&url[url::Position::BeforePath..], "" | "/")
        };
        if text.contains("://") && Url::parse(text).is_ok_and(is_more_than_host) {
            return Err(HostError::MoreThanHost);
        }
        // A variable may stand for a name or for a port, so try a sample of each.
        let filled = |sample: &str| template.expand(|_| sample.into()).to_string_lossy().parse();
        let pattern: Self = filled("a").or_else(|error| filled("1").map_err(|_| error))?;
        let has_variable = template.variables().next().is_some();
        Ok(if has_variable { template } else { Template::literal(&pattern.to_string()) })
    }

    /// Splits `HOST`, `HOST:PORT` or a URL into its host and its port.
    fn split(text: &str) -> Result<(String, Option<u16>), HostError> {
        if text.contains("://") {
            let url = Url::parse(text).map_err(|error| match error {
                url::ParseError::InvalidPort => HostError::Port,
                _ => HostError::Malformed,
            })?;
            // In `postgresql+psycopg://`, the part after the plus sign names a driver.
            let scheme = url.scheme().split('+').next().unwrap_or_default();
            let known = DEFAULT_PORTS.iter().find(|(schemes, _)| schemes.contains(&scheme));
            let port = url.port_or_known_default().or(known.map(|(_, port)| *port));
            return Ok((url.host_str().unwrap_or_default().to_owned(), port));
        }
        match text.rsplit_once(':') {
            _ if text.parse::<Ipv6Addr>().is_ok() => Ok((format!("[{text}]"), None)),
            Some((host, port)) if !text.ends_with(']') && !port.contains('/') => {
                Ok((host.to_owned(), Some(port.parse().map_err(|_| HostError::Port)?)))
            }
            _ => Ok((text.to_owned(), None)),
        }
    }
}

/// Parses an entry whose variables have been filled in. Of a URL, only the host and the port count.
impl FromStr for HostPattern {
    type Err = HostError;

    fn from_str(text: &str) -> Result<Self, HostError> {
        let (host, port) = Self::split(text.trim())?;
        let (host, is_wildcard) = match host.strip_prefix("*.") {
            Some(parent) => (parent.parse()?, true),
            None => (host.parse()?, false),
        };
        match host {
            _ if port == Some(0) => Err(HostError::Port),
            Host::Address(_) if is_wildcard => Err(HostError::Wildcard),
            host => Ok(Self { host, is_wildcard, port }),
        }
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.is_wildcard { "*." } else { "" }, self.host)?;
        self.port.iter().try_for_each(|port| write!(f, ":{port}"))
    }
}

/// A set of entries, which is searched by host and not scanned.
#[derive(Clone, Debug, Default)]
pub struct HostSet(BTreeSet<HostPattern>);

impl FromIterator<HostPattern> for HostSet {
    fn from_iter<I: IntoIterator<Item = HostPattern>>(patterns: I) -> Self {
        Self(patterns.into_iter().collect())
    }
}

impl HostSet {
    /// Whether the set has no entries.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the set allows everything that `pattern` does.
    pub fn covers(&self, pattern: &HostPattern) -> bool {
        let has = |port| {
            self.ports(&pattern.host, pattern.is_wildcard)
                .any(|listed| listed.map_or(WEB_PORTS.contains(&port), |listed| listed == port))
        };
        pattern.port.map_or_else(|| WEB_PORTS.into_iter().all(has), has)
    }

    /// Whether the set allows `host` on at least one port.
    pub fn has_host(&self, host: &Host) -> bool {
        self.ports(host, false).next().is_some()
    }

    /// Returns the port of each entry that matches `host`, or that matches all the names under it.
    fn ports(&self, host: &Host, is_wildcard: bool) -> impl Iterator<Item = Option<u16>> {
        let mut candidates = vec![(host.clone(), is_wildcard)];
        match host {
            Host::Name(name) => {
                let parents = name.match_indices('.').map(|(dot, _)| name[dot + 1..].to_owned());
                candidates.extend(parents.map(|parent| (Host::Name(parent), true)));
            }
            Host::Address(address) => {
                candidates.extend(LOCALHOST.contains(address).then(|| (Host::localhost(), false)));
            }
        }
        candidates.into_iter().flat_map(|(host, is_wildcard)| {
            let first = HostPattern { host, is_wildcard, port: None };
            let last = HostPattern { port: Some(u16::MAX), ..first.clone() };
            self.0.range(first..=last).map(|entry| entry.port)
        })
    }
}
