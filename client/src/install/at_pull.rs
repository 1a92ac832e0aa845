//! Installing the dependencies of an artifact that came without them: once for each content,
//! runtime and platform, running nothing of the connector's or of any package's.

use std::path::Path;

use mcpdepot_manifests::Digest;
use mcpdepot_manifests::artifact::DEPENDENCY_FOLDERS;

use super::python::{PYLOCK, PYPROJECT, REQUIREMENTS, UV_LOCK};
use super::{Dependencies, Installer};
use crate::cache::Cache;
use crate::client::Client;
use crate::error::Result;
use crate::publish::pack_layer;
use crate::pull::{Assembled, PullOptions};
use crate::runtime::RuntimeRequirement;
use crate::sys::{tree, unless_missing};

impl Client {
    /// The deps layer that `bare` lacks, if it lacks one.
    pub(crate) async fn install_missing(
        &self,
        cache: &Cache,
        bare: &Assembled,
        how: &PullOptions,
    ) -> Result<Option<Digest>> {
        let (root, limits) = (&bare.path, self.settings.limits);
        if DEPENDENCY_FOLDERS.iter().any(|name| root.join(name).exists()) {
            return Ok(None);
        }
        let Some(dependencies) = Dependencies::find(root, &bare.connector, true, &limits)? else {
            return Ok(None);
        };
        let installer = Installer::new(self, how.platform.as_ref(), &[])?;
        let runtime = installer
            .interpreter(RuntimeRequirement::by(&bare.connector, dependencies.language()))
            .await?;
        let machine = format!("{} {} {dependencies:?}", installer.target, runtime.abi);
        let key = key(bare, &machine, how.own_folder.as_deref())?;

        let _lock = cache.lock_job(&key, "install").await?;
        let (done, check) = (key.clone(), how.check);
        if let Some(layer) = cache.with(move |cache| cache.installed(&done, check)).await? {
            return Ok(Some(layer));
        }
        self.note("Installing the connector's dependencies, which did not come with it.");
        // Its deadline starts now, and not before the wait.
        let installer = Installer::new(self, how.platform.as_ref(), &[])?;
        let stage = tempfile::tempdir_in(cache.tmp())?;
        let mut entries = tree::entries(root)?;
        entries.retain(|entry| !entry.path.ends_with(".npmrc") && !entry.path.ends_with("uv.toml"));
        tree::copy(root, &entries, stage.path())?;
        match &dependencies {
            Dependencies::Npm => {
                if let Some(settings) =
                    how.own_folder.iter().map(|f| f.join(".npmrc")).find(|f| f.exists())
                {
                    fs_err::copy(settings, stage.path().join(".npmrc"))?;
                }
                installer.install_npm(&runtime, stage.path()).await?;
            }
            Dependencies::Python(listed) => {
                let project =
                    how.own_folder.as_deref().map_or((stage.path(), false), |own| (own, true));
                installer.install_python(&runtime, listed, project, stage.path()).await?;
            }
        }
        let save = move |cache: &Cache| {
            let mut entries = tree::entries(stage.path())?;
            entries.retain(|entry| entry.path.split('/').next() == Some(dependencies.folder()));
            let (layer, _, file) = pack_layer(cache, stage.path(), &entries, &limits)?;
            cache.save_install(&key, layer.clone(), file).map(|()| Some(layer))
        };
        cache.with(save).await
    }
}

/// Names an install by everything that it could read. A dependency can be a path to any of the
/// connector's files, so the key covers all of them. An install for the user's own folder also
/// reads that folder's ignored settings, so it is never shared with another connector.
fn key(bare: &Assembled, machine: &str, own_folder: Option<&Path>) -> Result<Digest> {
    let mut facts = vec![machine.to_owned()];
    facts.extend(bare.trees.iter().map(Digest::to_string));
    if let Some(folder) = own_folder {
        facts.push(folder.display().to_string());
        for name in [".npmrc", "uv.toml", UV_LOCK, PYLOCK, PYPROJECT, REQUIREMENTS] {
            let bytes = unless_missing(fs_err::read(folder.join(name)))?.unwrap_or_default();
            facts.push(Digest::of(&bytes).to_string());
        }
    }
    Ok(Digest::of(facts.join("\n").as_bytes()))
}
