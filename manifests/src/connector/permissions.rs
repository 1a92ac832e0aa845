//! The permissions of a confined connector.

use std::fmt;

use serde::de::{Deserializer, SeqAccess, Visitor, value::SeqAccessDeserializer};
use serde::{Deserialize, Serialize};

use super::{Template, is_default};

/// What a confined connector may access outside its own folders.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Permissions {
    /// Whether the connector may use the whole network.
    #[serde(skip_serializing_if = "is_default")]
    pub network: bool,
    /// The hosts that the connector may reach if `network` is false. Once its variables are filled
    /// in, each is a [`HostPattern`](super::HostPattern).
    #[serde(skip_serializing_if = "is_default")]
    pub hosts: Vec<Template>,
    /// Paths that the connector may read.
    #[serde(skip_serializing_if = "is_default")]
    pub read: Vec<Template>,
    /// Paths that the connector may read and write.
    #[serde(skip_serializing_if = "is_default")]
    pub write: Vec<Template>,
    /// Unix sockets that the connector may connect to.
    #[serde(skip_serializing_if = "is_default")]
    pub sockets: Vec<Template>,
}

impl Permissions {
    /// Describes each permission, as in `network`, `network api.example.com` or `read /srv`.
    pub fn grants(&self) -> Vec<String> {
        let listed = self.listed().map(|(kind, entry)| format!("{kind} {entry}"));
        self.network.then(|| "network".to_owned()).into_iter().chain(listed).collect()
    }

    /// Whether the connector may reach any host at all.
    pub fn uses_network(&self) -> bool {
        self.network || !self.hosts.is_empty()
    }

    /// Returns the paths in `read`, `write` and `sockets`.
    pub fn paths(&self) -> impl Iterator<Item = &Template> {
        self.read.iter().chain(&self.write).chain(&self.sockets)
    }

    /// Returns each host and each path, with its kind of access: `network`, `read`, `write` or
    /// `socket`. The hosts are left out if the whole network is allowed.
    pub(crate) fn listed(&self) -> impl Iterator<Item = (&'static str, &Template)> {
        let lists = [
            ("network", if self.network { &[][..] } else { &self.hosts }),
            ("read", &self.read),
            ("write", &self.write),
            ("socket", &self.sockets),
        ];
        lists.into_iter().flat_map(|(kind, list)| list.iter().map(move |entry| (kind, entry)))
    }

    /// Adds the permissions in `more`, without duplicating a host or a path.
    pub fn add(&mut self, more: &Self) {
        self.network |= more.network;
        for (own, more) in [
            (&mut self.hosts, &more.hosts),
            (&mut self.read, &more.read),
            (&mut self.write, &more.write),
            (&mut self.sockets, &more.sockets),
        ] {
            for entry in more {
                own.extend((!own.contains(entry)).then(|| entry.clone()));
            }
        }
    }
}

/// Permissions as a person writes them: in `connector.toml`, in `mcpdepot.toml`, or as flags. `P`
/// is the text of a path or a host. Unlike in a published config, an unknown key is an error.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a table with `network`, `read`, `write` and `sockets`"
)]
#[allow(missing_docs, reason = "the fields are those of `Permissions`")]
pub struct WrittenPermissions<P = String> {
    pub network: WrittenNetwork<P>,
    pub read: Vec<P>,
    pub write: Vec<P>,
    pub sockets: Vec<P>,
}

impl<P> Default for WrittenPermissions<P> {
    fn default() -> Self {
        let network = WrittenNetwork::Any(false);
        Self { network, read: Vec::new(), write: Vec::new(), sockets: Vec::new() }
    }
}

impl<P> WrittenPermissions<P> {
    /// Converts each host with `host` and each path with `path`, and stops at the first error.
    pub fn parse<E>(
        &self,
        host: impl Fn(&P) -> Result<Template, E>,
        path: impl Fn(&P) -> Result<Template, E>,
    ) -> Result<Permissions, E> {
        let all = |paths: &[P]| paths.iter().map(&path).collect::<Result<_, E>>();
        Ok(Permissions {
            network: matches!(self.network, WrittenNetwork::Any(true)),
            hosts: self.network.hosts().iter().map(host).collect::<Result<_, E>>()?,
            read: all(&self.read)?,
            write: all(&self.write)?,
            sockets: all(&self.sockets)?,
        })
    }

    /// Returns the TOML key, the command-line flag and the paths for each kind of access.
    pub fn lists(&self) -> [(&'static str, &'static str, &[P]); 3] {
        [
            ("read", "--allow-read", &self.read),
            ("write", "--allow-write", &self.write),
            ("sockets", "--allow-socket", &self.sockets),
        ]
    }

    /// Returns a mutable reference to each path.
    pub fn paths_mut(&mut self) -> impl Iterator<Item = &mut P> {
        self.read.iter_mut().chain(&mut self.write).chain(&mut self.sockets)
    }
}

/// The value of the key `network`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum WrittenNetwork<P = String> {
    /// `true` allows the whole network, and `false` none of it.
    Any(bool),
    /// Only these hosts are allowed.
    Hosts(Vec<P>),
}

impl<P> WrittenNetwork<P> {
    /// Returns the listed hosts, of which there are none for `true` and `false`.
    pub fn hosts(&self) -> &[P] {
        if let Self::Hosts(hosts) = self { hosts } else { &[] }
    }

    /// Like [`Self::hosts`], but mutable.
    pub fn hosts_mut(&mut self) -> &mut [P] {
        if let Self::Hosts(hosts) = self { hosts } else { &mut [] }
    }
}

/// This is written by hand, because an untagged enum would lose the position of each host in its
/// file, and would not say what it expects.
impl<'de, P: Deserialize<'de>> Deserialize<'de> for WrittenNetwork<P> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct Either<P>(std::marker::PhantomData<P>);

        impl<'de, P: Deserialize<'de>> Visitor<'de> for Either<P> {
            type Value = WrittenNetwork<P>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(r#"true, false or a list such as ["api.example.com"]"#)
            }

            fn visit_bool<E>(self, any: bool) -> Result<Self::Value, E> {
                Ok(WrittenNetwork::Any(any))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, hosts: A) -> Result<Self::Value, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(hosts)).map(WrittenNetwork::Hosts)
            }
        }
        from.deserialize_any(Either(std::marker::PhantomData))
    }
}
