//! Packs the official builds of Node or Python as an artifact.
//!
//! A runtime has the same form as a connector, so it is pulled, signed and mirrored like one. A
//! `.tar.gz` is stored unchanged, so the digest of its layer is the checksum that its makers publish.

mod builds;

use std::path::{Path, PathBuf};

use mcpdepot_manifests::connector::{Connector, Template};
use mcpdepot_manifests::{Hasher, archive, artifact};
use serde_json::json;
use tempfile::NamedTempFile;

use self::builds::{Build, Site};
use super::blobs::Packed;
use super::error::{PublishError, Result};
use super::options::Target;
use super::package::{Package, Variant};
use super::{Publisher, bundle, join};
use crate::cache::Cache;
use crate::runtime::{Language, RuntimeSpec};

/// Where the builds of a runtime come from.
pub(crate) enum RuntimeSource {
    /// A download site, or `None` for the one in the settings.
    Site(Option<String>, Vec<Target>),
    Archives(Vec<PathBuf>),
}

impl Publisher {
    /// Packs the newest release that matches `spec`, with a variant for each platform.
    pub(crate) async fn pack_runtime(
        &self,
        spec: &RuntimeSpec,
        source: &RuntimeSource,
    ) -> Result<Package> {
        let mut packed = Packed::new(Cache::open(&self.config).await?);
        let (work, sources) =
            (tempfile::tempdir_in(packed.cache.tmp()?)?, &self.config.settings.runtime_sources);
        let base = match (source, spec.language) {
            (RuntimeSource::Site(Some(url), _), _) => url,
            (_, Language::Node) => &sources.node,
            (_, Language::Python) => &sources.python,
        };
        let site = Site::new(&self.config, spec, base)?;
        let mut builds = match source {
            RuntimeSource::Site(_, targets) => {
                self.choose(site.builds(work.path()).await?, targets, spec)?
            }
            RuntimeSource::Archives(files) => {
                files.iter().map(|file| Build::local(spec, file)).collect::<Result<_>>()?
            }
        };

        // Node's archives for Windows do not state their ABI, so they come last and take that of
        // another build of the same version.
        builds.sort_by_key(|build| build.platform.os == "windows");
        let mut variants = Vec::<Variant>::new();
        for mut build in builds {
            let mut packed_before = variants.iter().map(|variant| &variant.connector);
            let same = packed_before.find(|other| other.version.as_ref() == Some(&build.version));
            build.platform.abi =
                build.platform.abi.or(same.and_then(|other| other.platform.clone()?.abi));
            let archive = NamedTempFile::new_in(packed.cache.tmp()?)?.into_temp_path();
            match &build.local {
                Some(file) => fs_err::copy(file, &archive).map(drop)?,
                None => site.download_build(&build, &archive).await?,
            }
            variants.push(self.runtime_variant(
                spec.language,
                build,
                archive,
                work.path(),
                &mut packed,
            )?);
        }
        let manifest =
            join::index(variants.iter().map(|variant| variant.manifest.descriptor()).collect())?;
        Ok(Package { manifest, variants, packed })
    }

    /// Returns the build for each of `targets`.
    fn choose(
        &self,
        mut builds: Vec<Build>,
        targets: &[Target],
        spec: &RuntimeSpec,
    ) -> Result<Vec<Build>> {
        let (mut chosen, has_none) = (Vec::new(), builds.is_empty());
        for Target { platform, is_optional } in targets {
            let missing = format!("the download site has no build of {spec} for {platform}");
            match builds.iter().position(|build| build.platform.same_machine(platform)) {
                Some(at) => chosen.push(builds.remove(at)),
                None if *is_optional && !has_none => self.config.reporter.warn(&missing),
                None => return Err(PublishError::Invalid(missing)),
            }
        }
        Ok(chosen)
    }

    fn runtime_variant(
        &self,
        language: Language,
        mut build: Build,
        archive: tempfile::TempPath,
        work: &Path,
        packed: &mut Packed,
    ) -> Result<Variant> {
        let (limits, program) = (&self.config.settings.limits, build.program(language));
        let (digest, size) = Hasher::copy(fs_err::File::open(&*archive)?, std::io::sink())?;
        match &build.checksum {
            Some(listed) if *listed != digest => return Err(PublishError::Checksum(build.file_name)),
            Some(_) => {}
            None => self.config.reporter.warn(&format!(
                "{} is not checked, because the list of checksums is not beside it; its digest is {digest}",
                build.file_name
            )),
        }
        let mut layer = (digest, size, archive);
        if build.file_name.ends_with(".zip") {
            let unpacked = work.join(&build.file_name);
            let entries = archive::entries_in(&bundle::unzip(&layer.2, &unpacked, limits)?, "");
            layer = packed.cache.pack_layer(&unpacked, &entries)?;
        }

        let is_wanted =
            |path: &str| path == program || path.ends_with("/include/node/node_version.h");
        let files =
            archive::extract(fs_err::File::open(&*layer.2)?, is_wanted, MAX_HEADER_SIZE, limits);
        let mut files = files.map_err(PublishError::Pack)?;
        if files.remove(&program).is_none() {
            return Err(PublishError::Invalid(format!(
                "{} does not contain {program}",
                build.file_name
            )));
        }
        build.platform.abi =
            build.platform.abi.or(files.values().find_map(|header| node_abi(header)));

        let connector: Connector = serde_json::from_value(json!({
            "name": language.name(),
            "version": build.version,
            "description": format!("The {} runtime", language.name()),
            "platform": build.platform,
            "run": { "command": Template::in_root(&program) },
        }))
        .map_err(std::io::Error::from)?;
        let layers = [packed.add_file(artifact::CODE, layer)];
        let manifest = self.build_manifest(&connector, &layers, packed)?;
        Ok(Variant::with_no_files(connector, manifest))
    }
}

const MAX_HEADER_SIZE: u64 = 64 * 1024;

/// Reads Node's ABI from its header `node_version.h`.
fn node_abi(header: &[u8]) -> Option<String> {
    let number =
        |line: &str| line.strip_prefix("#define NODE_MODULE_VERSION ")?.trim().parse::<u32>().ok();
    String::from_utf8_lossy(header).lines().find_map(number).map(|number| format!("node{number}"))
}
