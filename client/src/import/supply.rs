//! Getting a connector for an entry into the registry: finding one that fits, or publishing one.

use mcpdepot_manifests::connector::{Connector, Variable};
use mcpdepot_manifests::describe::Package;
use mcpdepot_manifests::{Reference, Tag};
use semver::Version;
use serde_json::json;

use super::Importer;
use super::convert::{Conversion, Source, name_of};
use super::error::{ImportError, Result};
use crate::config::Identity;
use crate::oci::FromRegistry;
use crate::publish::{Input, PackOptions, PublishError, Push};
use crate::pull::PullOptions;

/// How many repositories, or builds of one version, are tried before giving up.
const MAX_TRIES: usize = 20;

/// What a repository has to offer for an entry.
enum Offer {
    Fits(Reference),
    /// It is empty, or has only other versions of the same server.
    Room,
    Taken,
}

/// Makes a valid part of a repository's name from that of an entry or a package.
pub(super) fn repository_name(name: &str) -> String {
    let last = name.rsplit('/').next().unwrap_or_default().to_ascii_lowercase();
    let words = last.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    Some(words.collect::<Vec<_>>().join("-"))
        .filter(|name| !name.is_empty())
        .unwrap_or("server".into())
}

impl Conversion {
    /// Whether `connector` is some version of the same server.
    fn is_same_server(&self, connector: &Connector) -> bool {
        let normal = |name: &str| name.to_ascii_lowercase().replace(['_', '.'], "-");
        match (&self.source, &connector.remote) {
            (Source::Package(package), None) => {
                connector.name.as_deref().map(normal) == Some(normal(name_of(package)))
            }
            (Source::Remote { url, headers }, Some(remote)) => {
                (url, headers) == (&remote.url, &remote.headers)
            }
            _ => false,
        }
    }

    /// Whether `connector` takes all that the entry gives its server, and needs nothing more.
    pub(super) fn fits(&self, connector: &Connector) -> bool {
        let is_given =
            |name: &String| self.secrets.contains_key(name) || self.setup.env.contains_key(name);
        let is_met = |(name, variable): (&String, &Variable)| {
            (!variable.required || variable.default.is_some() || is_given(name))
                && !(variable.secret && self.setup.env.contains_key(name))
        };
        self.is_same_server(connector)
            && connector.env.iter().all(is_met)
            && self
                .secrets
                .keys()
                .all(|name| connector.env.get(name).is_some_and(|variable| !variable.fixed))
    }

    /// Whether the entry would be content with `version`, if `newest` is the registry's highest.
    fn wants(&self, version: &Version, newest: Option<&Version>) -> bool {
        let is = |other: &Version| version.cmp_precedence(other).is_eq();
        let Source::Package(package @ Package { spec, bin: None, .. }) = &self.source else {
            return matches!(self.source, Source::Remote { .. });
        };
        match spec[name_of(package).len()..].trim_start_matches(['@', '=']) {
            "" | "latest" => newest.is_some_and(is),
            pinned => pinned.parse().is_ok_and(|pinned| is(&pinned)),
        }
    }
}

impl Importer<'_> {
    /// Returns a connector that fits `conversion`, and whether it was published just now. `wanted` is
    /// the repository to use, unless that holds another server or other secrets.
    pub(super) async fn supply(
        &self,
        conversion: &Conversion,
        wanted: &Reference,
    ) -> Result<(Reference, bool)> {
        let named = |name: &str| -> Result<Reference> {
            let mut reference = wanted.clone();
            reference.repository =
                format!("{}/mcp/{name}", wanted.repository.namespace()).parse()?;
            Ok(reference)
        };
        if let Source::Package(package) = &conversion.source
            && let Offer::Fits(found) =
                self.offer(conversion, &named(&repository_name(name_of(package)))?).await?
        {
            return Ok((found, false));
        }
        for number in 1..=MAX_TRIES {
            let numbered = named(&format!("{}-{number}", wanted.repository.name()))?;
            let repository = if number == 1 { wanted } else { &numbered };
            match self.offer(conversion, repository).await? {
                Offer::Fits(found) => return Ok((found, false)),
                Offer::Room => return Ok((self.publish(conversion, repository).await?, true)),
                Offer::Taken => {}
            }
        }
        Err(ImportError::NoRoom(wanted.repository.clone()))
    }

    /// Whether the vault has other values for these secrets. It keeps one set for each repository.
    pub(super) async fn has_other_secrets(
        &self,
        conversion: &Conversion,
        repository: &Reference,
    ) -> Result<bool> {
        let identity = Identity::of(repository).to_string();
        let stored = self.vault.read(move |owner| owner.connector == identity).await?;
        Ok(stored.values().flat_map(|entry| &entry.secrets).any(|(name, old)| {
            conversion
                .secrets
                .get(name)
                .and_then(Option::as_deref)
                .is_some_and(|new| new != old.expose())
        }))
    }

    async fn offer(&self, conversion: &Conversion, repository: &Reference) -> Result<Offer> {
        if self.has_other_secrets(conversion, repository).await? {
            return Ok(Offer::Taken);
        }
        let versions = match self.puller.versions(repository).await {
            Err(error) if error.is_not_found() => return Ok(Offer::Room),
            versions => versions?,
        };
        let mut usable: Vec<_> =
            versions.usable().filter_map(|tag| Some((tag.version()?, tag))).collect();
        usable.sort_by(|(a, _), (b, _)| b.cmp(a));
        let newest = Tag::highest_stable(versions.usable()).and_then(Tag::version);
        for (index, (version, tag)) in usable.iter().enumerate() {
            let is_wanted = conversion.wants(version, newest.as_ref());
            if index == 0 || is_wanted {
                let mut reference = repository.clone();
                reference.tag = Some((*tag).clone());
                let connector = self.connector(&reference).await?;
                if !conversion.is_same_server(&connector) {
                    return Ok(Offer::Taken);
                } else if is_wanted && conversion.fits(&connector) {
                    return Ok(Offer::Fits(reference));
                }
            }
        }
        Ok(Offer::Room)
    }

    pub(super) async fn connector(&self, reference: &Reference) -> Result<Connector> {
        let options = PullOptions { hide_warnings: true, ..PullOptions::default() };
        Ok(self.puller.show(reference, &options).await?.connector)
    }

    async fn publish(&self, conversion: &Conversion, repository: &Reference) -> Result<Reference> {
        let (folder, secrets) = (tempfile::tempdir()?, conversion.secrets.keys());
        let mut options = PackOptions {
            secrets: secrets.map(|name| (name.clone(), None)).collect(),
            probe_may_fail: true,
            ..PackOptions::default()
        };
        let input = match &conversion.source {
            Source::Package(package) => {
                options.bin.clone_from(&package.bin);
                Input::Package(package.clone())
            }
            Source::Remote { url, headers } => {
                let headers =
                    headers.iter().map(|(name, value)| (name.clone(), json!(value.to_string())));
                let declared = conversion.secrets.keys().chain(conversion.setup.env.keys());
                let description = json!({
                    "version": "1.0.0",
                    "remote": { "url": url.to_string(), "headers": serde_json::Map::from_iter(headers) },
                    "env": serde_json::Map::from_iter(declared.map(|name| (name.clone(), json!({ "required": true })))),
                });
                let text = toml::to_string(&description).map_err(std::io::Error::other)?;
                fs_err::write(folder.path().join("connector.toml"), text)?;
                options.no_probe = true;
                Input::Path(folder.path().to_owned())
            }
        };
        let package = self.publisher.pack_input(&input, &options).await?;
        let (mut reference, version) = (repository.clone(), &package.connector().version);
        for build in 2..=MAX_TRIES {
            match (
                self.publisher
                    .push(Push { package: Some(&package), ..Push::default() }, &reference)
                    .await,
                version,
            ) {
                // That version is there with other variables, or with other dependencies.
                (Err(PublishError::VersionTaken { .. }), Some(version)) => {
                    reference.tag = Some(Tag::from_typed(&format!("{version}+{build}"))?);
                }
                (pushed, _) => return Ok(pushed?.reference),
            }
        }
        Err(ImportError::NoRoom(repository.repository.clone()))
    }
}
