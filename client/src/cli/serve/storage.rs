//! The flags that say where a registry keeps things, and the settings file that they override.

use std::io;
use std::path::{Path, PathBuf};

use mcpdepot_manifests::text::{Diagnostic, TextFile};
use mcpdepot_registry::{DatabaseUrl, Settings, StartError};

use crate::cli::{hinted, wrong_usage};
use crate::client::Client;

#[derive(clap::Args)]
pub(super) struct StorageFlags {
    /// The data folder [default: `registry` in mcpdepot's home]
    #[arg(long, env = "MCPDEPOT_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    /// A TOML settings file
    #[arg(long, env = "MCPDEPOT_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// PostgreSQL in place of SQLite: postgres://USER:PASSWORD@HOST/NAME
    #[arg(long, env = "MCPDEPOT_DATABASE", value_name = "URL", hide_env_values = true)]
    database: Option<String>,
    /// A bucket in place of the disk: s3://BUCKET/PREFIX, with the usual AWS_* variables
    #[arg(long, env = "MCPDEPOT_STORAGE", value_name = "URL")]
    storage: Option<String>,
    /// With no AWS_ACCESS_KEY_ID, ask this machine's cloud for credentials
    #[arg(long, env = "MCPDEPOT_INSTANCE_CREDENTIALS", value_parser = clap::builder::BoolishValueParser::new())]
    instance_credentials: bool,
}

impl StorageFlags {
    pub(super) fn settings(self) -> anyhow::Result<Settings> {
        let mut settings =
            self.config.as_deref().map(read_settings).transpose()?.unwrap_or_default();
        settings.data = self.data.or(settings.data);
        // Not by clap, which would print a password along with its refusal.
        let database = self
            .database
            .map(|url| DatabaseUrl::try_from(url).unwrap_or_else(|why| wrong_usage(why)));
        settings.database = database.or(settings.database);
        settings.storage = self.storage.or(settings.storage);
        settings.instance_credentials |= self.instance_credentials;
        Ok(settings)
    }
}

pub(super) fn data_folder(client: &Client, settings: &Settings) -> io::Result<PathBuf> {
    std::path::absolute(settings.data.clone().unwrap_or_else(|| client.config.home.registry()))
}

/// Paths in the file are taken from its own folder.
fn read_settings(path: &Path) -> Result<Settings, Diagnostic> {
    let mut settings: Settings = TextFile::required(path)?.toml()?;
    let tls = settings.tls.iter_mut().flat_map(|tls| [&mut tls.certificate, &mut tls.key]);
    for setting in settings.data.iter_mut().chain(&mut settings.upstream_token_file).chain(tls) {
        if setting.starts_with("~") {
            let message = format!("only a shell knows the `~` in {}", setting.display());
            return Err(Diagnostic::new(path, message).suggest("write the whole path"));
        }
        *setting = path.parent().unwrap_or(path).join(&setting);
    }
    Ok(settings)
}

pub(super) fn explain(error: StartError) -> anyhow::Error {
    match &error {
        StartError::Listen { source, .. } if source.kind() == io::ErrorKind::AddrInUse => hinted(
            format!("{error}: it is in use"),
            "stop what is there, or choose another with --listen",
        ),
        StartError::Locked(_) => {
            hinted(error, "stop it first, or choose another folder with --data")
        }
        StartError::Newer(_) | StartError::NewerDatabase => hinted(error, "upgrade mcpdepot"),
        _ => error.into(),
    }
}
