//! The company's policy for this machine: `policy.toml` in the system's settings folder, and the
//! file that `MCPDEPOT_POLICY` names. Both apply, so neither can loosen the other.

use std::path::{Path, PathBuf};
use std::time::Duration;

use humantime::format_duration;
use mcpdepot_manifests::api::Time;
use mcpdepot_manifests::status::Status;
use mcpdepot_manifests::text::{Diagnostic, TextFile};
use mcpdepot_manifests::{Digest, Limits, Registry};
use serde::{Deserialize, Serialize};
use toml::Spanned;

use super::error::{Result, TrustError};
use super::{TrustRule, TrustedKey, listed_key};
use crate::sys::system_settings;

const VARIABLE: &str = "MCPDEPOT_POLICY";
const FORMAT: u32 = 1;

/// Every policy file in force. It has none on a machine with no policy.
#[derive(Default)]
pub(crate) struct Policy(pub Vec<PolicyFile>);

/// One file's rules. An unknown key is an error, since ignoring it would loosen the policy.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct PolicyFile {
    #[serde(skip_deserializing)]
    pub file: PathBuf,
    #[serde(skip_serializing)]
    format: u32,
    pub allowed_registries: Option<Vec<Registry>>,
    #[serde(rename = "require_signature")]
    written_keys: Option<Spanned<Vec<Spanned<String>>>>,
    #[serde(skip)]
    pub keys: Vec<TrustedKey>,
    pub require_confinement: bool,
    #[serde(with = "humantime_serde")]
    pub min_release_age: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub max_revocation_age: Option<Duration>,
    /// Whether a local folder may be started. By default it may, unless registries or signatures are restricted.
    pub allow_folders: Option<bool>,
}

impl PolicyFile {
    fn read(path: &Path) -> Result<Self, Diagnostic> {
        let file = TextFile::read(path, Limits::default().document_size())?;
        let file = file.ok_or_else(|| Diagnostic::new(path, "there is no such file"))?;
        let mut policy = Self { file: path.to_owned(), ..file.toml()? };
        if policy.format > FORMAT {
            return Err(
                Diagnostic::new(path, "it is for a newer mcpdepot").suggest("upgrade mcpdepot")
            );
        }
        if let Some(written) = &policy.written_keys {
            if written.get_ref().is_empty() {
                let diagnostic =
                    file.diagnostic(written.span(), "`require_signature` lists no key");
                return Err(diagnostic.suggest("list the public keys, or remove the line"));
            }
            let keys = written.get_ref().iter().map(|key| listed_key(&file, key));
            policy.keys = keys.collect::<Result<_, _>>()?;
        }
        Ok(policy)
    }
}

impl Policy {
    /// Reads the policy afresh. A file that cannot be read is an error, and never counts as absent.
    pub(crate) fn load() -> Result<Self> {
        let system = system_settings()?.join("mcpdepot").join("policy.toml");
        let is_absent = system
            .symlink_metadata()
            .is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound);
        let named = std::env::var_os(VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from);
        let paths = (!is_absent).then_some(system).into_iter().chain(named);
        let files = paths.map(|path| PolicyFile::read(&path)).collect::<Result<_, _>>();
        files.map(Self).map_err(TrustError::UnreadablePolicy)
    }

    /// Fails for the first file to which `objection` returns a reason.
    fn enforce(&self, objection: impl Fn(&PolicyFile) -> Option<String>) -> Result<()> {
        let refuse = |file: &PolicyFile| {
            Some(TrustError::Forbidden { why: objection(file)?, file: file.file.clone() })
        };
        self.0.iter().find_map(refuse).map_or(Ok(()), Err)
    }

    pub(crate) fn check_registry(&self, registry: &Registry) -> Result<()> {
        self.enforce(|file| {
            let allowed = file.allowed_registries.as_ref()?;
            let names: Vec<_> = allowed.iter().map(Registry::to_string).collect();
            (!allowed.iter().any(|one| one.canonical() == registry.canonical())).then(|| {
                format!("{registry} is not among the allowed registries ({})", names.join(", "))
            })
        })
    }

    /// Checks that a connector may start from a local folder, which has no registry and no
    /// signature.
    pub(crate) fn check_folder(&self) -> Result<()> {
        self.enforce(|file| {
            let is_restricted = file.allowed_registries.is_some() || !file.keys.is_empty();
            let why = "a connector must come from a registry, and not from a folder";
            (!file.allow_folders.unwrap_or(!is_restricted)).then(|| why.to_owned())
        })
    }

    /// Checks that `digest` was published long enough ago.
    pub(crate) fn check_release_age(&self, status: &Status, digest: &Digest) -> Result<()> {
        self.enforce(|file| {
            let age = file.min_release_age?;
            let rule = format!("a version must be at least {} old", format_duration(age));
            match status.published.get(digest) {
                None => {
                    Some(format!("{rule}, and the time when this one was published is unknown"))
                }
                Some(at) => (at.plus(age) > Time::now())
                    .then(|| format!("{rule}, and this one is too new until {}", at.plus(age))),
            }
        })
    }

    /// Checks that the origin has confirmed the revocations in `status` recently enough.
    pub(crate) fn check_revocation_age(&self, status: &Status) -> Result<()> {
        self.enforce(|file| {
            let age = file.max_revocation_age?;
            let rule = format!(
                "the list of revoked versions must be at most {} old",
                format_duration(age)
            );
            match status.as_of {
                None => Some(format!("{rule}, and its age is unknown")),
                Some(at) => (at.plus(age) < Time::now())
                    .then(|| format!("{rule}, and the origin registry last confirmed it at {at}")),
            }
        })
    }

    /// The signatures that the policy requires of every connector.
    pub(crate) fn trust_rules(&self) -> impl Iterator<Item = TrustRule> {
        self.0.iter().map(|file| TrustRule { keys: file.keys.clone(), file: file.file.clone() })
    }

    pub(crate) fn requires_confinement(&self) -> bool {
        self.0.iter().any(|file| file.require_confinement)
    }
}
