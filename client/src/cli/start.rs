//! What the commands that start a connector share: naming it, and adding to its environment.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::Context as _;
use mcpdepot_manifests::connector::Variable;

use crate::cache::Check;
use crate::launch::Given;
use crate::pull::Pull;
use crate::{Client, Pulled, Reference, ReferenceError};

/// A connector that is published, or a folder that could be.
#[derive(Clone)]
pub(super) enum Subject {
    Published(Reference),
    Folder(PathBuf),
}

impl FromStr for Subject {
    type Err = ReferenceError;

    fn from_str(text: &str) -> Result<Self, ReferenceError> {
        match text.parse() {
            Err(ReferenceError::Path(_)) => Ok(Self::Folder(text.into())),
            reference => reference.map(Self::Published),
        }
    }
}

impl Subject {
    /// From the cache if it is there, with no request to any registry.
    pub(super) async fn ready(&self, client: &Client) -> anyhow::Result<Pulled> {
        match self {
            Self::Folder(folder) => client
                .pull_folder(folder)
                .await
                .with_context(|| format!("cannot pack {}", folder.display())),
            Self::Published(reference) => {
                let how = Pull { prefer_cached: true, check: Check::Stamp, ..Pull::default() };
                let pulled = client.pull_with(reference, &how).await;
                pulled.with_context(|| format!("cannot pull {}", client.qualify(reference)))
            }
        }
    }
}

#[derive(clap::Args)]
pub(super) struct Additions {
    /// Give the connector a variable, declared or not. NAME alone passes yours on
    #[arg(long, value_name = "NAME[=VALUE]", value_parser = assignment)]
    env: Vec<(String, Option<String>)>,
    /// More arguments for the connector
    #[arg(last = true, value_name = "ARGS")]
    args: Vec<OsString>,
}

impl Additions {
    pub(super) fn given(self, client: &Client) -> Given {
        for path in self.args.iter().map(Path::new) {
            let looks_like_a_path =
                path.starts_with(".") || path.starts_with("..") || path.iter().count() > 1;
            if looks_like_a_path && path.is_relative() && path.exists() {
                let path = path.display();
                client.warn(&format!(
                    "a connector starts in its own data folder, so write {path} in full"
                ));
            }
        }
        given(self.env, self.args)
    }
}

pub(super) fn given(variables: Vec<(String, Option<String>)>, args: Vec<OsString>) -> Given {
    let value = |(name, value): (String, Option<String>)| {
        let value = value.map(OsString::from).or_else(|| std::env::var_os(&name))?;
        Some((name, value))
    };
    Given { args, variables: variables.into_iter().filter_map(value).collect() }
}

/// Reads `NAME` or `NAME=VALUE`.
pub(super) fn assignment(text: &str) -> Result<(String, Option<String>), &'static str> {
    let (name, value) =
        text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value)));
    match Variable::is_name(name) {
        true => Ok((name.to_owned(), value.map(str::to_owned))),
        false => Err("a variable's name is letters, digits and `_`, as in API_KEY"),
    }
}
