//! Installs the dependencies of a connector that was published without them.
//!
//! This happens once for each combination of the connector's files, the runtime and the platform.
//! No code from the connector or from any package runs.

use std::path::Path;

use mcpdepot_manifests::Digest;
use mcpdepot_manifests::artifact::DEPENDENCY_FOLDERS;
use mcpdepot_manifests::connector::{Connector, Platform};

use super::error::Result;
use super::python::{PYLOCK, PYPROJECT, REQUIREMENTS, UV_LOCK};
use super::{Dependencies, InstallOptions, Installer};
use crate::cache::{Cache, IntegrityCheck};
use crate::config::Config;
use crate::runtime::RuntimeRequirement;
use crate::sys::{tree, unless_missing};

/// A connector that is unpacked, but may lack its dependencies.
pub(crate) struct Unpacked<'a> {
    pub connector: &'a Connector,
    pub path: &'a Path,
    /// The cache keys of the connector's unpacked trees.
    pub trees: &'a [Digest],
    /// The platform to install for. `None` means this machine.
    pub platform: Option<&'a Platform>,
    /// The user's local folder that the connector was packed from, if any. The npm and uv settings
    /// in that folder apply to the installation.
    pub own_folder: Option<&'a Path>,
}

/// Installs the dependencies that `unpacked` lacks, and returns the digest of the layer that holds
/// them. Reuses a cached installation if there is one. Returns `None` if there is nothing to
/// install.
pub(crate) async fn install_missing(
    config: &Config,
    cache: &Cache,
    unpacked: &Unpacked<'_>,
    check: IntegrityCheck,
) -> Result<Option<Digest>> {
    let (root, limits) = (unpacked.path, config.settings.limits);
    if DEPENDENCY_FOLDERS.iter().any(|name| root.join(name).exists()) {
        return Ok(None);
    }
    let Some(dependencies) = Dependencies::find(root, unpacked.connector, true, &limits)? else {
        return Ok(None);
    };
    let options = &InstallOptions::default();
    let installer = Installer::new(config, unpacked.platform, options)?;
    let runtime = installer
        .interpreter(RuntimeRequirement::by(unpacked.connector, dependencies.language()))
        .await?;
    let machine = format!("{} {} {dependencies:?}", installer.target, runtime.abi);
    let key = key(unpacked, &machine)?;

    let installed = |key: Digest| cache.with(move |cache| cache.installed(&key, check));
    if let Some(layer) = installed(key.clone()).await? {
        return Ok(Some(layer));
    }
    let _lock = cache.lock_job((&key, "install"), config.settings.install_timeout, || 0).await?;
    if let Some(layer) = installed(key.clone()).await? {
        return Ok(Some(layer));
    }
    config
        .reporter
        .note("Installing the connector's dependencies, because it was published without them.");
    // Create a new installer, so that the wait for the lock does not count against the deadline.
    let installer = Installer::new(config, unpacked.platform, options)?;
    let stage = tempfile::tempdir_in(cache.tmp()?)?;
    let mut entries = tree::entries(root)?;
    entries.retain(|entry| !entry.path.ends_with(".npmrc") && !entry.path.ends_with("uv.toml"));
    tree::copy(root, &entries, stage.path())?;
    match &dependencies {
        Dependencies::Npm => {
            if let Some(settings) =
                unpacked.own_folder.iter().map(|f| f.join(".npmrc")).find(|f| f.exists())
            {
                fs_err::copy(settings, stage.path().join(".npmrc"))?;
            }
            installer.install_npm(&runtime, stage.path()).await?;
        }
        Dependencies::Python(listed) => {
            let project = unpacked.own_folder.map_or((stage.path(), false), |own| (own, true));
            installer.install_python(&runtime, listed, project, stage.path()).await?;
        }
    }
    let save = move |cache: &Cache| {
        let mut entries = tree::entries(stage.path())?;
        entries.retain(|entry| entry.path.split('/').next() == Some(dependencies.folder()));
        let (layer, _, file) = cache.pack_layer(stage.path(), &entries)?;
        cache.save_install(&key, layer.clone(), file).map(|()| Some(layer))
    };
    Ok(cache.with(save).await?)
}

/// Returns the cache key of an installation, which is a hash of everything that it could read.
///
/// A dependency can be a path to any of the connector's files, so the key covers all of them. An
/// installation for the user's local folder also reads settings files there that are not packed
/// into the connector, so it is never shared with another connector.
fn key(unpacked: &Unpacked<'_>, machine: &str) -> Result<Digest> {
    let mut inputs = vec![machine.to_owned()];
    inputs.extend(unpacked.trees.iter().map(Digest::to_string));
    if let Some(folder) = unpacked.own_folder {
        inputs.push(folder.display().to_string());
        for name in [".npmrc", "uv.toml", UV_LOCK, PYLOCK, PYPROJECT, REQUIREMENTS] {
            let bytes = unless_missing(fs_err::read(folder.join(name)))?.unwrap_or_default();
            inputs.push(Digest::of(&bytes).to_string());
        }
    }
    Ok(Digest::of(inputs.join("\n").as_bytes()))
}
