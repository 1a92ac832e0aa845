//! Packing a folder or a package into an artifact, with one variant for each platform.

use std::path::Path;

use mcpdepot_manifests::archive::{self, ArchiveError, Entry, Kind, System};
use mcpdepot_manifests::connector::{Connector, Platform};
use mcpdepot_manifests::graph::TooLarge;
use mcpdepot_manifests::oci::{Descriptor, Manifest};
use mcpdepot_manifests::{Digest, artifact};

use super::blobs::Packed;
use super::draft::{Draft, Drafter, Findings};
use super::error::{PublishError, Result};
use super::options::{Input, PackOptions, Target};
use super::probe::Probe;
use super::recipes::Recipe;
use super::{Publisher, concerns, label};
use crate::cache::{Cache, IntegrityCheck};
use crate::config::{Explain, Identity};
use crate::pull::{Assembler, PullOptions, Pulled};
use crate::runtime::{Language, RuntimeRequirement, Runtimes, this_machine};
use crate::sys::canonicalize;

/// A connector that is packed and ready to publish. The same input gives the same digest.
pub struct Package {
    /// The variant's manifest if there is only one, and otherwise an index of the variants.
    pub(crate) manifest: Manifest,
    /// Never empty.
    pub(crate) variants: Vec<Variant>,
    pub(super) packed: Packed,
}

/// A build of the connector, either for one platform or for all platforms.
pub(crate) struct Variant {
    pub connector: Connector,
    pub manifest: Manifest,
    /// The connector's own files, sorted by path.
    pub files: Vec<Entry>,
    /// The files of its dependencies.
    pub deps: Vec<Entry>,
    pub findings: Findings,
    /// The hosts that it tried to reach during the probe, and was refused.
    pub tried_hosts: Vec<String>,
}

impl Variant {
    pub(super) fn with_no_files(connector: Connector, manifest: Manifest) -> Self {
        let (files, deps, findings, tried_hosts) = Default::default();
        Self { connector, manifest, files, deps, findings, tried_hosts }
    }
}

/// The variants that were packed before one failed, if one did.
pub(super) struct Attempt {
    pub packed: Packed,
    pub variants: Vec<Variant>,
    pub failure: Option<PublishError>,
    /// Why each of the desktop platforms that has no variant has none.
    skipped: Vec<String>,
}

impl Attempt {
    /// Returns a local variant for this machine that has not listed any tool.
    pub(super) fn without_tools(&self) -> Option<&Variant> {
        let is_packed = matches!(self.failure, None | Some(PublishError::Probe(_)));
        self.variants.iter().filter(|_| is_packed).find(|Variant { connector, .. }| {
            connector.run.is_some()
                && connector.tools.as_ref().is_none_or(Vec::is_empty)
                && connector.platform.as_ref().is_none_or(|own| own.same_machine(this_machine()))
        })
    }
}

impl Package {
    /// Returns the connector's description. If there are several variants, this is the first one's.
    pub fn connector(&self) -> &Connector {
        &self.variants[0].connector
    }

    /// Returns the digest that the package will have in any registry.
    pub fn digest(&self) -> &Digest {
        self.manifest.digest()
    }
}

impl Publisher {
    pub(crate) async fn pack_input(&self, input: &Input, options: &PackOptions) -> Result<Package> {
        self.finish(self.attempt(input, options).await?, options)
    }

    /// Packs and probes each variant, until one fails.
    pub(super) async fn attempt(&self, input: &Input, options: &PackOptions) -> Result<Attempt> {
        let mut options = options.clone();
        if let Input::Recipe(name) = input {
            Recipe::named(name)?.add_flags(&mut options)?;
        }
        let packed = Packed::new(Cache::open(&self.config).await?);
        let mut attempt =
            Attempt { packed, variants: Vec::new(), failure: None, skipped: Vec::new() };
        let targets =
            options.platforms.iter().map(Some).chain(options.platforms.is_empty().then_some(None));
        for target in targets.collect::<Vec<_>>() {
            match (self.add_variant(input, target, &options, &mut attempt).await, target) {
                (Ok(()), _) => {}
                (
                    Err(error @ (PublishError::Install(_) | PublishError::BuiltFor { .. })),
                    Some(target),
                ) if target.is_optional && !attempt.variants.is_empty() => {
                    let hint =
                        error.explain().hint.map(|hint| format!(" ({hint})")).unwrap_or_default();
                    attempt.skipped.push(format!(
                        "there is no variant for {}, because {error}{hint}",
                        target.platform
                    ));
                }
                (Err(error), _) => {
                    attempt.failure = Some(error);
                    break;
                }
            }
        }
        Ok(attempt)
    }

    /// Joins the variants of a successful attempt, and warns of what is wrong with them.
    pub(super) fn finish(&self, attempt: Attempt, options: &PackOptions) -> Result<Package> {
        let Attempt { mut packed, mut variants, failure, skipped } = attempt;
        failure.map_or(Ok(()), Err)?;
        // If every desktop platform got the same files, the connector need not be limited to those.
        if let [first, others @ ..] = &mut variants[..]
            && first.findings.runs_anywhere
            && skipped.is_empty()
            && options.platforms.iter().all(Target::is_plain_desktop)
            && others.iter().all(|other| other.manifest.layers() == first.manifest.layers())
        {
            first.connector.platform = None;
            first.manifest =
                self.build_manifest(&first.connector, first.manifest.layers(), &mut packed)?;
            variants.truncate(1);
        }
        let manifest = match &variants[..] {
            [only] => only.manifest.clone(),
            several => {
                super::join::index(several.iter().map(|v| v.manifest.descriptor()).collect())?
            }
        };
        let concerns = [concerns::of(&variants, options), skipped].concat();
        concerns.iter().for_each(|concern| self.config.reporter.warn(concern));
        if options.strict && !concerns.is_empty() {
            return Err(PublishError::Strict);
        }
        Ok(Package { manifest, variants, packed })
    }

    /// Adds a variant to `attempt`, and then probes it. It stays there if the probe fails.
    async fn add_variant(
        &self,
        input: &Input,
        target: Option<&Target>,
        options: &PackOptions,
        attempt: &mut Attempt,
    ) -> Result<()> {
        let Attempt { packed, variants, .. } = attempt;
        let platform = target.map(|target| &target.platform);
        let mut draft =
            Drafter::new(&self.config, &packed.cache, options, platform)?.draft(input).await?;
        draft.findings.runs_anywhere = variants.is_empty()
            && target.is_some_and(Target::is_plain_desktop)
            && label::platform(&draft, None)?.is_none();
        let variant = variants.push_mut(self.pack_variant(draft, platform, packed).await?);
        let is_expected_elsewhere = target.is_some_and(|target| target.is_optional);
        if options.no_probe
            || !self.can_probe(&variant.connector, options, is_expected_elsewhere).await
        {
            return Ok(());
        }
        self.config.reporter.note("Starting the connector to test it, as a user's machine would.");
        let Variant { connector, manifest, tried_hosts, .. } = variant;
        let (config, launcher) = (&*self.config, &self.launcher);
        let probe = Probe { config, launcher, source: packed, manifest, options: &options.probe };
        let recorded;
        (recorded, *tried_hosts) = probe.record(&packed.cache, connector).await?;
        if recorded.is_err() && options.probe_may_fail {
            self.config
                .reporter
                .note("It does not start without its settings, so its tools are not recorded.");
            return Ok(());
        }
        recorded.map_err(|cause| PublishError::Probe(cause.into()))?;
        *manifest = self.build_manifest(connector, manifest.layers(), packed)?;
        Ok(())
    }

    async fn pack_variant(
        &self,
        mut draft: Draft,
        target: Option<&Platform>,
        packed: &mut Packed,
    ) -> Result<Variant> {
        let (target, findings) = (target.cloned(), std::mem::take(&mut draft.findings));
        let pack = move |cache: &Cache| {
            let mut draft = draft;
            draft.connector.platform = label::platform(&draft, target.as_ref())?;
            let code = if draft.connector.remote.is_some() { &[][..] } else { &draft.code };
            let docs = docs(&draft.code, &draft.connector);
            let mut files = Vec::new();
            for (media_type, name, entries) in [
                (artifact::CODE, "code", code),
                (artifact::DEPS, "deps", &draft.deps),
                (artifact::DOCS, "docs", &docs),
            ] {
                if !entries.is_empty() {
                    files.push((media_type, name, cache.pack_layer(&draft.folder, entries)?));
                }
            }
            Result::<_>::Ok((draft.connector, draft.code, draft.deps, files))
        };
        let (connector, code, deps, files) = packed.cache.with(pack).await?;
        if connector.remote.is_none() {
            self.warn_if_unportable(&connector, &code, &deps);
        }
        let mut layers = Vec::new();
        for (media_type, name, file) in files {
            let mut layer = packed.add_file(media_type, file);
            // `oras pull` saves a layer under this name.
            layer
                .annotations
                .insert("org.opencontainers.image.title".into(), format!("{name}.tar.gz"));
            layers.push(layer);
        }
        if layers.is_empty() {
            layers.push(packed.add_bytes(artifact::EMPTY, b"{}")?);
        }

        let manifest = self.build_manifest(&connector, &layers, packed)?;
        Ok(Variant { connector, manifest, files: code, deps, findings, tried_hosts: Vec::new() })
    }

    /// Warns about each system that the variant is meant for, but that would refuse to unpack it.
    fn warn_if_unportable(&self, connector: &Connector, code: &[Entry], deps: &[Entry]) {
        let systems = match &connector.platform {
            Some(platform) => vec![System::named(&platform.os)],
            None => vec![System::MacOs, System::Windows],
        };
        for system in systems {
            let checked = archive::check_portable(
                code.iter().chain(deps),
                system,
                &self.config.settings.limits,
            );
            if let Err(problem @ ArchiveError::Unportable { .. }) = checked {
                self.config
                    .reporter
                    .warn(&format!("{problem}, so `pull` will refuse this connector there"));
            }
        }
    }

    pub(super) fn build_manifest(
        &self,
        connector: &Connector,
        layers: &[Descriptor],
        packed: &mut Packed,
    ) -> Result<Manifest> {
        let config = packed.add_bytes(artifact::CONFIG, &connector.to_config())?;
        let too_large = |exceeded| TooLarge { digest: config.digest.clone(), exceeded };
        self.config.settings.limits.document_size().check(config.size).map_err(too_large)?;
        let manifest = artifact::manifest(connector, config, layers.to_vec());
        packed.add_manifest(&manifest);
        Ok(manifest)
    }

    /// Whether the variant can be probed here. It must be for this machine's platform, and if
    /// `--platform` was used, a runtime with its ABI must be installed. A remote connector needs
    /// `--probe-network`. If the answer is no, this tells the user why, unless it `is_expected`.
    async fn can_probe(
        &self,
        connector: &Connector,
        options: &PackOptions,
        is_expected: bool,
    ) -> bool {
        if connector.remote.is_some()
            && !options.probe.grants.as_ref().is_some_and(|grants| grants.network)
        {
            self.config.reporter.note(
                "The remote server's tools are not recorded. Pass --probe-network to ask the \
                 server for them.",
            );
            return false;
        }
        let Some(platform) = &connector.platform else { return true };
        let mut can_start = platform.same_machine(this_machine());
        if let Some(abi) =
            platform.abi.as_deref().filter(|_| can_start && !options.platforms.is_empty())
        {
            can_start = Runtimes::new(&self.config.home)
                .find(&RuntimeRequirement::by(connector, Language::of_abi(abi)))
                .await
                .is_ok();
        }
        if !can_start && (!is_expected || platform.same_machine(this_machine())) {
            self.config.reporter.warn(&format!(
                "the variant for {platform} cannot start here, so it is not probed"
            ));
        }
        can_start
    }

    /// Puts a folder in the cache, as if it had been published without its dependencies and then
    /// pulled.
    pub(crate) async fn pull_folder(&self, folder: &Path) -> Result<Pulled> {
        let options = PackOptions {
            allow_private_keys: true,
            no_deps: true,
            no_probe: true,
            is_local: true,
            is_partial: true,
            ..Default::default()
        };
        let real = canonicalize(folder)?;
        let identity = Identity::Folder(real.clone());
        let Package { manifest, packed, .. } =
            self.pack_input(&Input::Path(folder.into()), &options).await?;
        let pull_options = &PullOptions {
            check: IntegrityCheck::Stamp,
            own_folder: Some(real),
            ..PullOptions::default()
        };
        let assembler = Assembler {
            config: &self.config,
            cache: &packed.cache,
            source: &packed,
            options: pull_options,
        };
        let unpublished = "local/folder".parse().map_err(std::io::Error::other)?;
        Ok(assembler.ready_to_start(&manifest).await?.named(
            unpublished,
            manifest.digest().clone(),
            identity,
        ))
    }
}

/// Returns the entries for the README and the icon. They get a layer of their own, so that a
/// catalogue can show them without fetching the code.
pub(super) fn docs(entries: &[Entry], connector: &Connector) -> Vec<Entry> {
    let readme = entries.iter().find(|entry| entry.path.eq_ignore_ascii_case("readme.md"));
    let icon = entries.iter().find(|entry| Some(&entry.path) == connector.icon.as_ref());
    let plain = |Entry { path, kind }: &Entry| match kind {
        Kind::File { size, .. } => Some(Entry { path: path.clone(), kind: Kind::file(*size, 0) }),
        _ => None,
    };
    readme.into_iter().chain(icon).filter_map(plain).collect()
}
