//! The permissions of a confined connector.

use serde::{Deserialize, Serialize};

use super::{Template, is_default};

/// What a confined connector may access outside its own folders.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Permissions {
    /// Whether the connector may use the network.
    #[serde(skip_serializing_if = "is_default")]
    pub network: bool,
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
    /// Describes each permission, as in `network` or `read /srv`.
    pub fn grants(&self) -> Vec<String> {
        let paths = self.granted_paths().map(|(kind, path)| format!("{kind} {path}"));
        self.network.then(|| "network".to_owned()).into_iter().chain(paths).collect()
    }

    /// Returns the paths in `read`, `write` and `sockets`.
    pub fn paths(&self) -> impl Iterator<Item = &Template> {
        self.granted_paths().map(|(_, path)| path)
    }

    /// Returns each path with its kind of access: `read`, `write` or `socket`.
    pub(crate) fn granted_paths(&self) -> impl Iterator<Item = (&'static str, &Template)> {
        let lists = [("read", &self.read), ("write", &self.write), ("socket", &self.sockets)];
        lists.into_iter().flat_map(|(kind, paths)| paths.iter().map(move |path| (kind, path)))
    }

    /// Adds the permissions in `more`, without duplicating a path.
    pub fn add(&mut self, more: &Self) {
        self.network |= more.network;
        for (own, more) in [
            (&mut self.read, &more.read),
            (&mut self.write, &more.write),
            (&mut self.sockets, &more.sockets),
        ] {
            for path in more {
                own.extend((!own.contains(path)).then(|| path.clone()));
            }
        }
    }
}

/// Permissions as a person writes them: in `connector.toml`, in `mcpdepot.toml`, or as flags. `P`
/// is the text of a path. Unlike in a published config, an unknown key is an error.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a table with `network`, `read`, `write` and `sockets`"
)]
#[allow(missing_docs, reason = "the fields are those of `Permissions`")]
pub struct WrittenPermissions<P = String> {
    pub network: bool,
    pub read: Vec<P>,
    pub write: Vec<P>,
    pub sockets: Vec<P>,
}

impl<P> Default for WrittenPermissions<P> {
    fn default() -> Self {
        Self { network: false, read: Vec::new(), write: Vec::new(), sockets: Vec::new() }
    }
}

impl<P> WrittenPermissions<P> {
    /// Converts each path with `parse`, and stops at the first error.
    pub fn parse<E>(&self, parse: impl Fn(&P) -> Result<Template, E>) -> Result<Permissions, E> {
        let all = |paths: &[P]| paths.iter().map(&parse).collect::<Result<_, E>>();
        Ok(Permissions {
            network: self.network,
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
