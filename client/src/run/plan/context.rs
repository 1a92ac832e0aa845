//! What a connector is started in: a user's home and environment, or a probe's stand-ins for them.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use mcpdepot_manifests::Access;
use mcpdepot_manifests::connector::{Connector, Folder, Part, Permissions, Template};

use super::env_file;
use super::options::LaunchOptions;
use super::variables::ValueSource;
use crate::config::{Identity, user_home};
use crate::pull::Pulled;
use crate::run::Launcher;
use crate::run::error::Result;
use crate::sandbox::GrantStore;
use crate::vault::SecretOwner;

/// What any program may need, and that gives it no access to anything.
const LOCALE: [&str; 8] =
    ["LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "TZ", "USER", "LOGNAME", "TERM"];
/// How this machine reaches the network. Each is also passed on in lower case.
const PROXIES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"];
const CERTIFICATES: [&str; 5] = [
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
];

type Variables = BTreeMap<String, OsString>;

pub(crate) struct LaunchContext {
    /// Whose secrets, grants and tools count. A probe has nobody's.
    pub(super) identity: Option<Identity>,
    pub(super) home: PathBuf,
    pub data: PathBuf,
    /// Where a private temporary folder can be made.
    pub(super) temporary: PathBuf,
    pub(super) options: LaunchOptions,
    /// Where declared variables are looked for, in order.
    pub(super) sources: Vec<(ValueSource, Variables)>,
    /// The variables that every connector gets.
    pub(super) base: Variables,
    /// What it declares, together with the user's grants. This is what the sandbox enforces.
    pub access: Access,
}

fn is_among(name: &str, names: &[&str]) -> bool {
    names.iter().any(|known| known.eq_ignore_ascii_case(name))
}

fn our_environment() -> Variables {
    let named = |(name, value): (OsString, _)| Some((name.into_string().ok()?, value));
    std::env::vars_os().filter_map(named).collect()
}

impl LaunchContext {
    /// A new home, data folder and temporary folder inside `scratch`, and nothing of the user's.
    /// It is confined. What the connector declares counts only inside those folders, since its code
    /// has not been vetted yet. Anything else has to be granted by `given`.
    pub(crate) fn scratch(
        scratch: &Path,
        connector: &Connector,
        options: LaunchOptions,
    ) -> Result<Self> {
        let [home, data, temporary] = ["home", "data", "tmp"].map(|name| scratch.join(name));
        fs_err::create_dir_all(&home)?;
        let mut permissions = Permissions::default();
        let is_in_scratch = |path: &&Template| {
            matches!(
                path.parts(),
                [Part::Folder { folder: Folder::Home | Folder::Data }, Part::Text(rest)] if rest.starts_with('/')
            )
        };
        let declared = connector.permissions.iter().flat_map(|declared| &declared.write);
        permissions.write = declared.filter(is_in_scratch).cloned().collect();
        options.grants.iter().for_each(|grants| permissions.add(grants));
        let mut base = our_environment();
        base.retain(|name, _| {
            permissions.network && (is_among(name, &PROXIES) || is_among(name, &CERTIFICATES))
        });
        base.extend([("LANG".into(), "C.UTF-8".into()), ("TZ".into(), "UTC".into())]);
        let (access, sources) =
            (Access { permissions: Some(permissions), ..Access::of(connector) }, Vec::new());
        Ok(Self { identity: None, home, data, temporary, options, sources, base, access })
    }

    pub(super) fn is_scratch(&self) -> bool {
        self.identity.is_none()
    }

    /// The files that tell it whom to trust on the network.
    pub(super) fn certificates(&self) -> Vec<PathBuf> {
        let named = self.base.iter().filter(|(name, _)| is_among(name, &CERTIFICATES));
        named.flat_map(|(_, paths)| std::env::split_paths(paths)).collect()
    }
}

impl Launcher {
    /// This user's, for a connector that they have pulled.
    pub(crate) async fn launch_context(
        &self,
        pulled: &Pulled,
        options: LaunchOptions,
    ) -> Result<LaunchContext> {
        let Pulled { identity, connector, .. } = pulled;
        let mut environment = our_environment();
        // Ours hold the user's logins, whatever a connector declares.
        environment.retain(|name, value| {
            !name.starts_with("MCPDEPOT_") && !value.is_empty() && !options.bare
        });
        let mut base = environment.clone();
        base.retain(|name, _| {
            name == "TMPDIR"
                || [&LOCALE[..], &PROXIES, &CERTIFICATES].iter().any(|names| is_among(name, names))
        });

        let (mut vault, mut files) = (Variables::new(), Variables::new());
        let is_set = |name| environment.contains_key(name) || options.variables.contains_key(name);
        if !connector.env.keys().chain(&options.wanted).all(is_set) {
            let secrets = self.vault.entry(&SecretOwner::of(identity, connector)).await?.secrets;
            vault.extend(secrets.into_iter().map(|(name, secret)| (name, secret.expose().into())));
        }
        for file in &options.env_files {
            files.extend(
                env_file::read(file)?.into_iter().map(|(name, value)| (name, value.into())),
            );
        }

        let saved = GrantStore(&self.config.home).all()?.remove(&identity.to_string());
        let mut access = Access::of(connector);
        saved.iter().chain(&options.grants).for_each(|more| access.grant(more));
        Ok(LaunchContext {
            identity: Some(identity.clone()),
            home: user_home()?,
            data: self.config.home.data_of(identity),
            temporary: self.config.home.temporary_of(identity),
            options,
            sources: vec![
                (ValueSource::Environment, environment),
                (ValueSource::Vault, vault),
                (ValueSource::EnvFile, files),
            ],
            base,
            access,
        })
    }
}
