//! The user's `settings.toml`.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytesize::ByteSize;
use mcpdepot_manifests::text::TextFile;
use mcpdepot_manifests::{Limits, Registry};
use serde::Deserialize;

use super::budget::ListBudget;
use super::config_edit::{EditableFile, set_value};
use super::error::Result;
use super::user_home;
use crate::sys::Readers;
use crate::sys::certificates::Roots;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    /// The registry for references that do not name one.
    pub registry: Option<Registry>,
    /// For each registry, the mirrors to try before it.
    pub mirrors: BTreeMap<Registry, Vec<Registry>>,
    /// How long to wait for a registry that sends nothing, or for a connector's host to accept a
    /// connection.
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    /// A PEM file of certificate authorities to trust, besides the system's.
    pub ca_file: Option<PathBuf>,
    /// How old the knowledge of a connector's revocations may be before a start refreshes it.
    #[serde(with = "humantime_serde")]
    pub revocation_refresh: Duration,
    /// How long an interrupted download is kept, so that the next pull can resume it.
    #[serde(with = "humantime_serde")]
    pub partial_download_age: Duration,
    /// The maximum total size of those downloads.
    pub partial_download_size: ByteSize,
    /// How long npm or uv may take to install one connector's dependencies.
    #[serde(with = "humantime_serde")]
    pub install_timeout: Duration,
    /// How long a connector may take to list its tools, or to run its verify step.
    #[serde(with = "humantime_serde")]
    pub probe_timeout: Duration,
    /// How long `call` waits for its result.
    #[serde(with = "humantime_serde")]
    pub call_timeout: Duration,
    /// The maximum size of a result that `call` keeps.
    pub call_result_size: ByteSize,
    /// The maximum amount of the connector's stderr that `call` keeps.
    call_stderr_size: ByteSize,
    /// The maximum size of one message from a connector.
    pub message_size: ByteSize,
    /// The maximum total size of the tools, prompts and resources that a connector lists.
    list_size: ByteSize,
    /// The maximum total size of a registry's list of tags, repositories or referrers.
    registry_list_size: ByteSize,
    /// The number of connections that a connector with a list of hosts may have open at once.
    pub proxy_connections: NonZeroU16,
    pub runtime_sources: RuntimeSources,
    pub limits: Limits,
}

/// The sites from which `runtime publish` downloads.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct RuntimeSources {
    pub node: String,
    pub python: String,
}

impl Default for RuntimeSources {
    fn default() -> Self {
        Self {
            node: "https://nodejs.org/dist".to_owned(),
            python: "https://github.com/astral-sh/python-build-standalone/releases".to_owned(),
        }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            registry: None,
            mirrors: BTreeMap::new(),
            timeout: Duration::from_secs(20),
            ca_file: None,
            revocation_refresh: Duration::from_mins(15),
            partial_download_age: Duration::from_hours(7 * 24),
            partial_download_size: ByteSize::gib(4),
            install_timeout: Duration::from_secs(300),
            probe_timeout: Duration::from_secs(30),
            call_timeout: Duration::from_secs(90),
            call_result_size: ByteSize::kib(256),
            call_stderr_size: ByteSize::kib(64),
            message_size: ByteSize::mib(64),
            list_size: ByteSize::mib(16),
            registry_list_size: ByteSize::mib(64),
            // Each takes two file descriptors, and a process often has only 1,024.
            proxy_connections: const { NonZeroU16::new(400).expect("this is not zero") },
            runtime_sources: RuntimeSources::default(),
            limits: Limits::default(),
        }
    }
}

fn read(path: &Path) -> Result<Option<TextFile>> {
    Ok(TextFile::read(path, Limits::default().document_size())?)
}

impl Settings {
    pub(crate) fn load(path: &Path) -> Result<Self> {
        let mut settings: Self =
            read(path)?.map(|file| file.toml()).transpose()?.unwrap_or_default();
        if let Some(file) = &mut settings.ca_file {
            *file = match file.strip_prefix("~") {
                Ok(rest) => user_home()?.join(rest),
                Err(_) => path.with_file_name("").join(&file),
            };
        }
        Ok(settings)
    }

    pub(crate) fn roots(&self) -> std::io::Result<Roots> {
        Roots::load(self.ca_file.as_deref())
    }

    pub(crate) fn stderr_size(&self) -> usize {
        self.call_stderr_size.0.try_into().unwrap_or(usize::MAX)
    }

    pub(crate) fn list_budget(&self) -> ListBudget {
        ListBudget::new("list_size", self.list_size)
    }

    pub(crate) fn registry_list_budget(&self) -> ListBudget {
        ListBudget::new("registry_list_size", self.registry_list_size)
    }

    /// Changes the default registry, keeping the rest of the file as its owner wrote it.
    pub(crate) fn save_registry(path: &Path, registry: &Registry) -> Result<()> {
        let file = EditableFile::read(path)?;
        let mut document = file.toml()?;
        set_value(&mut document["registry"], registry.to_string());
        file.replace(&document.to_string(), Readers::Owner)
    }
}
