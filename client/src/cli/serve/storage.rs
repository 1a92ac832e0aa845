//! The flags that say where a registry stores its data, and the settings file that they override.

use std::io;
use std::path::{Path, PathBuf};

use mcpdepot_manifests::text::{Diagnostic, TextFile};
use mcpdepot_registry::{DatabaseUrl, Settings, StartError};

use crate::cli::{hinted, wrong_usage};
use crate::client::Client;

#[derive(clap::Args)]
pub(super) struct StorageFlags {
    /// The registry's data folder [default: registry/ in $MCPDEPOT_HOME, or in
    /// ~/.local/share/mcpdepot]
    #[arg(long, env = "MCPDEPOT_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    /// Read settings from this TOML file
    #[arg(long, env = "MCPDEPOT_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Use this PostgreSQL database instead of SQLite: postgres://USER:PASSWORD@HOST/NAME
    #[arg(long, env = "MCPDEPOT_DATABASE", value_name = "URL", hide_env_values = true)]
    database: Option<String>,
    /// Store blobs in this S3 bucket instead of on disk: s3://BUCKET/PREFIX. The usual AWS_*
    /// variables configure access to it
    #[arg(long, env = "MCPDEPOT_STORAGE", value_name = "URL")]
    storage: Option<String>,
    /// If AWS_ACCESS_KEY_ID is not set, get S3 credentials from the cloud that this machine runs in
    #[arg(long, env = "MCPDEPOT_INSTANCE_CREDENTIALS")]
    #[arg(value_parser = clap::builder::BoolishValueParser::new())]
    instance_credentials: bool,
}

impl StorageFlags {
    pub(super) fn settings(self) -> anyhow::Result<Settings> {
        let mut settings =
            self.config.as_deref().map(read_settings).transpose()?.unwrap_or_default();
        settings.data = self.data.or(settings.data);
        // The URL is parsed here, because clap would print its password in the error message.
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

/// Reads the settings file. Relative paths in it are relative to the folder that holds the file.
fn read_settings(path: &Path) -> Result<Settings, Diagnostic> {
    let mut settings: Settings = TextFile::required(path)?.toml()?;
    let tls = settings.tls.iter_mut().flat_map(|tls| [&mut tls.certificate, &mut tls.key]);
    for setting in settings.data.iter_mut().chain(&mut settings.upstream_token_file).chain(tls) {
        if setting.starts_with("~") {
            let message =
                format!("the `~` in {} is not expanded in a settings file", setting.display());
            return Err(Diagnostic::new(path, message).suggest("write the absolute path"));
        }
        *setting = path.parent().unwrap_or(path).join(&setting);
    }
    // A model that is not a folder there is a name on a hub.
    if let Some(model) = &mut settings.search_model {
        let folder = path.parent().unwrap_or(path).join(&model);
        if folder.is_dir() {
            *model = folder.to_string_lossy().into_owned();
        }
    }
    Ok(settings)
}

pub(super) fn explain(error: StartError) -> anyhow::Error {
    match &error {
        StartError::Listen { source, .. } if source.kind() == io::ErrorKind::AddrInUse => hinted(
            format!("{error}: the address is in use"),
            "stop the program that is using it, or choose another address with --listen",
        ),
        StartError::Locked(_) => {
            hinted(error, "stop the other server first, or choose another folder with --data")
        }
        StartError::Newer(_) | StartError::NewerDatabase => hinted(error, "upgrade mcpdepot"),
        _ => error.into(),
    }
}
