//! What a connector is started in: a user's home and environment, or a probe's stand-ins for them.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::error::{Fault, Result};
use crate::{Client, Pulled};

/// What any program may need, and that gives it no access to anything.
const LOCALE: [&str; 8] =
    ["LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "TZ", "USER", "LOGNAME", "TERM"];
/// How this machine reaches the network. Each is also passed on in lower case.
const NETWORK: [&str; 9] = [
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
];

/// What the user adds to one start of a connector.
#[derive(Clone, Debug, Default)]
pub(crate) struct Given {
    pub args: Vec<OsString>,
    /// These are passed on whether or not the connector declares them.
    pub variables: BTreeMap<String, OsString>,
}

pub(crate) struct Surroundings {
    pub(super) home: PathBuf,
    pub data: PathBuf,
    pub(super) args: Vec<OsString>,
    pub(super) given: BTreeMap<String, OsString>,
    /// What declared variables and the base environment are taken from.
    pub(super) environment: BTreeMap<String, OsString>,
}

impl Surroundings {
    /// A new home, data folder and temporary folder inside `scratch`, and nothing of the user's.
    pub(crate) fn scratch(scratch: &Path, given: Given) -> Result<Self> {
        let [home, data, tmp] = ["home", "data", "tmp"].map(|name| scratch.join(name));
        [&home, &tmp].into_iter().try_for_each(fs_err::create_dir_all)?;
        let environment =
            [("TMPDIR", tmp.into()), ("LANG", "C.UTF-8".into()), ("TZ", "UTC".into())];
        let environment = environment.map(|(name, value)| (name.to_owned(), value)).into();
        Ok(Self { home, data, args: given.args, given: given.variables, environment })
    }

    /// The variables that every connector gets.
    pub(super) fn base(&self) -> BTreeMap<String, OsString> {
        let is_base = |name: &str| {
            name == "TMPDIR"
                || LOCALE.contains(&name)
                || NETWORK.iter().any(|known| known.eq_ignore_ascii_case(name))
        };
        let mut base = self.environment.clone();
        base.retain(|name, _| is_base(name));
        base.insert("HOME".to_owned(), self.home.clone().into());
        base
    }
}

impl Client {
    /// This user's, for a connector that they have pulled.
    pub(crate) fn surroundings(&self, pulled: &Pulled, given: Given) -> Result<Surroundings> {
        if pulled.connector.permissions.is_some() {
            return Err(Fault::Unsupported("confine a connector that has [permissions]"));
        } else if pulled.connector.remote.is_some() {
            return Err(Fault::Unsupported("start a remote connector"));
        }
        let named = |(name, value): (OsString, _)| Some((name.into_string().ok()?, value));
        Ok(Surroundings {
            home: std::env::home_dir().ok_or(Fault::NoHome)?,
            data: self.home.data_of(&pulled.identity),
            args: given.args,
            given: given.variables,
            environment: std::env::vars_os().filter_map(named).collect(),
        })
    }
}
