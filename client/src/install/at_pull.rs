//! Installing the dependencies of an artifact that came without them: once for each content,
//! runtime and platform, running nothing of the connector's or of any package's.

use std::sync::LazyLock;

use mcpdepot_manifests::Digest;
use mcpdepot_manifests::artifact::DEPENDENCY_FOLDERS;
use regex::bytes::Regex;

use super::{Dependencies, Installer, npm};
use crate::atomic::unless_missing;
use crate::cache::Cache;
use crate::error::Result;
use crate::launch::runtime::Wanted;
use crate::publish::pack_layer;
use crate::pull::{Assembled, Pull};
use crate::{Client, tree};

impl Client {
    /// The deps layer that `bare` lacks, if it lacks one.
    pub(crate) async fn install_missing(
        &self,
        cache: &Cache,
        bare: &Assembled,
        how: &Pull,
    ) -> Result<Option<Digest>> {
        let (root, limits) = (&bare.path, self.settings.limits);
        if DEPENDENCY_FOLDERS.iter().any(|name| root.join(name).exists()) {
            return Ok(None);
        }
        let Some(dependencies) = Dependencies::find(root, &bare.connector, true, &limits)? else {
            return Ok(None);
        };
        let installer = Installer::new(self, how.platform.as_ref(), &[])?;
        let runtime =
            installer.interpreter(Wanted::by(&bare.connector, dependencies.language())).await?;
        let key = key(bare, &dependencies, &format!("{} {}", installer.target, runtime.abi))?;

        let _turn = cache.take_turn(&key, "install").await?;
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

/// Names an install by all that decides what it gives.
fn key(bare: &Assembled, dependencies: &Dependencies, machine: &str) -> Result<Digest> {
    static LOCAL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?m)file:|"workspaces"|"link": true|^\s*(\.|-[rce]|--(req|con|edi))|(editable|directory) = "[^.]"#)
            .expect("the pattern is a constant")
    });
    let names = match dependencies {
        Dependencies::Npm => [&[npm::PACKAGE][..], &npm::LOCKFILES].concat(),
        Dependencies::Python(requirements) => requirements.files(),
    };
    let mut facts = vec![machine.to_owned()];
    for name in names {
        let bytes = unless_missing(fs_err::read(bare.path.join(name)))?.unwrap_or_default();
        facts.push(format!("{name} {}", Digest::of(&bytes)));
        // Such a dependency is among the connector's own files.
        if LOCAL.is_match(&bytes) {
            facts.extend(bare.trees.iter().map(Digest::to_string));
        }
    }
    Ok(Digest::of(facts.join("\n").as_bytes()))
}
