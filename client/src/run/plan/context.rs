//! The folders, environment and permissions that a connector starts with. A normal start uses the
//! user's own. A probe uses temporary substitutes.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mcpdepot_manifests::Access;
use mcpdepot_manifests::connector::{Connector, Folder, Part, Permissions, Template};

use super::env_file;
use super::network::NODE_USE_ENV_PROXY;
use super::options::LaunchOptions;
use super::variables::{ValueSource, Values};
use crate::config::{Identity, user_home};
use crate::pull::{ChosenRuntime, Pulled};
use crate::run::error::Result;
use crate::run::{Launcher, NetworkLog};
use crate::sandbox::GrantStore;
use crate::sys::environment::{self, INSIDE_HOME, REQUIRED, TEMPORARY, USER};
use crate::sys::writable_or_substitute;
use crate::trust::Policy;
use crate::vault::SecretOwner;

/// Variables that any program may need, and that do not give access to anything.
const LOCALE: [&str; 6] = ["LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "TZ", "TERM"];
/// The proxy variables. Their lower-case forms are passed on too.
const PROXIES: [&str; 5] =
    ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", NODE_USE_ENV_PROXY];
const CERTIFICATES: [&str; 5] = [
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
];

type Variables = BTreeMap<String, OsString>;

pub(crate) struct LaunchContext {
    /// The identity under which secrets, grants and accepted tools are stored. `None` for a probe,
    /// which uses none of them.
    pub(super) identity: Option<Identity>,
    pub(super) home: PathBuf,
    pub data: PathBuf,
    /// The folder in which a private temporary folder is created for a confined start.
    pub(super) temporary: PathBuf,
    pub(super) options: LaunchOptions,
    /// The sources in which declared variables are looked up, in order of priority.
    pub(super) sources: Vec<(ValueSource, Variables)>,
    /// The variables that every connector gets.
    pub(super) base: Variables,
    /// The access that the connector declares, plus the user's grants. The sandbox enforces this.
    pub access: Access,
    /// Those of the hosts in `access` that the user granted.
    pub(super) granted_hosts: Vec<Template>,
    pub network_log: Arc<NetworkLog>,
    /// Whether a connector with no hosts still gets a proxy, so that we see which ones it asks for.
    pub observes_network: bool,
    /// The runtime that was chosen when the connector was pulled, if one was.
    pub(super) runtime: Option<ChosenRuntime>,
}

fn is_among(name: &str, names: &[&str]) -> bool {
    names.iter().any(|known| known.eq_ignore_ascii_case(name))
}

/// Applies the company's policy to the options of a start. Every launch context passes through
/// here.
fn under_policy(options: LaunchOptions, connector: &Connector) -> Result<LaunchOptions> {
    let must_confine = Policy::load()?.requires_confinement() && connector.remote.is_none();
    Ok(if must_confine { options.require_sandbox() } else { options })
}

impl LaunchContext {
    /// Creates the context for a probe. It has a new home, data folder and temporary folder inside
    /// `scratch`, and none of the user's files or secrets.
    ///
    /// The connector is always confined. Its code has not been vetted yet, so the permissions that
    /// it declares apply only inside those folders. Any other access must be granted in `options`.
    /// If that grants the network and the connector lists its hosts, it gets only those.
    pub(crate) fn scratch(
        scratch: &Path,
        connector: &Connector,
        options: LaunchOptions,
        network_log: Arc<NetworkLog>,
    ) -> Result<Self> {
        let options = under_policy(options, connector)?;
        let [home, data, temporary] = ["home", "data", "tmp"].map(|name| scratch.join(name));
        fs_err::create_dir_all(&home)?;
        let mut permissions = Permissions::default();
        let is_in_scratch = |path: &&Template| {
            matches!(
                path.parts(),
                [Part::Folder { folder: Folder::Home | Folder::Data }, Part::Text(rest)]
                    if rest.starts_with('/')
            )
        };
        let declared = connector.permissions.iter().flat_map(|declared| &declared.write);
        permissions.write = declared.filter(is_in_scratch).cloned().collect();
        options.grants.iter().for_each(|grants| permissions.add(grants));
        let listed = connector.permissions.iter().flat_map(|declared| &declared.hosts);
        permissions.hosts = listed.filter(|_| permissions.network).cloned().collect();
        permissions.network &= permissions.hosts.is_empty();
        let mut base = environment::current();
        base.retain(|name, _| {
            is_among(name, REQUIRED)
                || (permissions.uses_network()
                    && (is_among(name, &PROXIES) || is_among(name, &CERTIFICATES)))
        });
        for (name, folder) in INSIDE_HOME {
            fs_err::create_dir_all(home.join(folder))?;
            base.insert((*name).into(), home.join(folder).into());
        }
        base.extend([("LANG".into(), "C.UTF-8".into()), ("TZ".into(), "UTC".into())]);
        let access = Access { permissions: Some(permissions), ..Access::of(connector) };
        Ok(Self {
            identity: None,
            home,
            data,
            temporary,
            options,
            sources: Vec::new(),
            base,
            access,
            granted_hosts: Vec::new(),
            runtime: None,
            observes_network: false,
            network_log,
        })
    }

    /// Fills in the placeholders in the arguments and variables that a probe was given. Text that
    /// has an unknown one is left as it is.
    pub(crate) fn fill_options(&mut self, root: &Path) {
        let fill = |context: &Self, text: &OsString| {
            let (values, template) = (Values::resolve(root, context), text.to_str()?.parse().ok()?);
            values.can_fill(&template).then(|| values.expand(&template))
        };
        for (name, value) in self.options.variables.clone() {
            let filled = fill(self, &value).unwrap_or(value);
            self.options.variables.insert(name, filled);
        }
        let args = self.options.args.iter().map(|word| fill(self, word).unwrap_or(word.clone()));
        self.options.args = args.collect();
    }

    pub(super) fn is_scratch(&self) -> bool {
        self.identity.is_none()
    }

    /// Returns the paths of the CA certificates that the connector's environment names.
    pub(super) fn certificates(&self) -> Vec<PathBuf> {
        let named = self.base.iter().filter(|(name, _)| is_among(name, &CERTIFICATES));
        named.flat_map(|(_, paths)| std::env::split_paths(paths)).collect()
    }
}

impl Launcher {
    /// Returns a connector's `usual` data folder, unless that is both empty and read-only.
    fn data_folder(&self, usual: PathBuf) -> Result<PathBuf> {
        if usual.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
            return Ok(usual);
        }
        let folder = writable_or_substitute(&usual)?;
        if folder != usual {
            let (usual, folder) = (usual.display(), folder.display());
            self.config.reporter.warn(&format!(
                "{usual} is read-only, so the connector's data goes to the temporary folder {folder}"
            ));
        }
        Ok(folder)
    }

    /// Returns the current user's launch context for a pulled connector.
    pub(crate) async fn launch_context(
        &self,
        pulled: &Pulled,
        options: LaunchOptions,
    ) -> Result<LaunchContext> {
        let Pulled { identity, connector, .. } = pulled;
        if let Identity::Folder(_) = identity {
            Policy::load()?.check_folder()?;
        }
        let options = under_policy(options, connector)?;
        let mut environment = environment::current();
        // Our own variables can hold the user's credentials, so a connector does not get them even
        // if it declares them.
        environment.retain(|name, value| {
            let is_kept = !options.bare || is_among(name, REQUIRED);
            !environment::is_ours(name) && !value.is_empty() && is_kept
        });
        let mut base = environment.clone();
        base.retain(|name, _| {
            TEMPORARY.contains(&name.as_str())
                || [REQUIRED, USER, &LOCALE, &PROXIES, &CERTIFICATES]
                    .iter()
                    .any(|names| is_among(name, names))
        });

        if let Some(file) = &self.config.settings.ca_file {
            // Of the variables for certificates, only this one adds to the system's.
            base.entry("NODE_EXTRA_CA_CERTS".into()).or_insert(file.into());
        }

        let (mut vault, mut files) = (Variables::new(), Variables::new());
        let is_set = |name: &String| {
            environment.contains_key(&environment::key(name))
                || options.variables.contains_key(name)
        };
        if !connector.env.keys().chain(&options.wanted).all(is_set) {
            let secrets = self.vault.entry(&SecretOwner::of(identity, connector)).await?.secrets;
            vault.extend(secrets.into_iter().map(|(name, secret)| (name, secret.expose().into())));
        }
        for file in &options.env_files {
            files.extend(
                env_file::read(file)?.into_iter().map(|(name, value)| (name, value.into())),
            );
        }

        let data = self.config.home.data_of(identity);
        let saved = GrantStore(&self.config.home).all()?.remove(&identity.to_string());
        let mut access = Access::of(connector);
        let grants = saved.iter().chain(&options.grants);
        let granted_hosts = grants.clone().flat_map(|more| more.hosts.clone()).collect();
        grants.for_each(|more| access.grant(more));
        Ok(LaunchContext {
            identity: Some(identity.clone()),
            home: user_home()?,
            data: if connector.remote.is_some() { data } else { self.data_folder(data)? },
            temporary: self.config.home.temporary_of(identity),
            options,
            sources: vec![
                (ValueSource::Environment, environment),
                (ValueSource::Vault, vault),
                (ValueSource::EnvFile, files),
            ],
            base,
            access,
            granted_hosts,
            runtime: pulled.runtime.clone(),
            observes_network: false,
            network_log: NetworkLog::new(&self.config, Some(identity)).into(),
        })
    }
}
