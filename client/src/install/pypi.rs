//! Installs a package from PyPI. The package's wheel becomes the connector. If its source archive
//! contains a `uv.lock`, that file determines the versions of its dependencies.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use futures_util::TryStreamExt;
use mcpdepot_manifests::artifact::PYDEPS;
use mcpdepot_manifests::packages::normalize_python_name;
use mcpdepot_manifests::verify::Verifier;
use serde::Deserialize;
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::error::{InstallError, Result};
use super::index_login::login_for;
use super::python::{PYLOCK, REQUIREMENTS, RESOLVE_HINT, UV_LOCK};
use super::requirements::parse_spec;
use super::{Cutoff, Installer};
use crate::runtime::{Interpreter, Language, RuntimeRequirement};
use crate::sys::tree;

/// A Python version newer than any release requires. Resolving for this version stops uv from
/// skipping a release that needs a recent Python and choosing an older one.
const ANY_PYTHON: &str = "3.30";

/// The fields that are read from a `pylock.toml` or a `uv.lock`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Lock {
    #[serde(alias = "package")]
    packages: Vec<Locked>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Locked {
    name: String,
    version: String,
    source: toml::Table,
    resolution_markers: Vec<String>,
    sdist: Sdist,
    wheels: Vec<toml::Table>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Sdist {
    url: Option<String>,
    hashes: BTreeMap<String, String>,
}

/// One release of a PyPI package, and a working folder for installing it.
pub(crate) struct Release {
    name: String,
    /// `NAME[EXTRAS]==VERSION`.
    requirement: String,
    /// The dependency versions from the release's own lockfile, as the text of a constraints file.
    constraints: String,
    /// The day on which it was uploaded, if the index says.
    pub day: Option<Cutoff>,
    work: PathBuf,
}

impl Release {
    fn write(&self, name: &str, text: &str) -> io::Result<PathBuf> {
        fs_err::write(self.work.join(name), text).map(|()| self.work.join(name))
    }
}

impl Installer<'_> {
    /// Resolves `NAME[EXTRAS][==VERSION]` to a release. If `locked` is true, also reads the
    /// lockfile in the release's source archive.
    pub(crate) async fn find_release(
        &self,
        spec: &str,
        locked: bool,
        work: &Path,
    ) -> Result<Release> {
        let name = parse_spec(spec)?;
        let python = self.interpreter(RuntimeRequirement::any(Language::Python)).await?;
        let found = self.look_up(self.pip(&python, "compile", work)?, spec, work).await?;
        let requirement = format!("{name}=={}", found.version);
        let mut constraints = String::new();
        if locked {
            // uv reports the source archive only if it is allowed to build packages. It has no need
            // to build here, because the first lookup has already resolved the release.
            let may_build = self.uv(&python, &["pip", "compile"], work)?;
            let sdist = self.look_up(may_build, &requirement, work).await?.sdist;
            let lock = tokio::time::timeout_at(self.deadline, self.lock_in(sdist)).await;
            let lock = lock.map_err(io::Error::from).flatten();
            let mut lock = lock.map_err(|error| InstallError::Sdist(error.to_string()))?;
            // What the author asks for with `--with` overrides the package's own pin.
            for spec in &self.options.with {
                let name = parse_spec(spec)?.split('[').next().unwrap_or_default();
                lock.packages.retain(|pinned| pinned.name != normalize_python_name(name));
            }
            constraints = pins(&lock, &found.name);
        }
        let uploaded =
            found.wheels.iter().filter_map(|wheel| wheel.get("upload-time")?.as_datetime());
        let day = uploaded.max().and_then(|time| Cutoff::day_of(&time.to_string()));
        Ok(Release { name: found.name, requirement, constraints, day, work: work.to_owned() })
    }

    async fn look_up(
        &self,
        mut compile: tokio::process::Command,
        spec: &str,
        work: &Path,
    ) -> Result<Locked> {
        const HINT: &str = "check the package's name and version";
        let (input, answer) = (work.join("asked.in"), work.join(PYLOCK));
        fs_err::write(&input, spec)?;
        tree::remove(&answer)?;
        compile.args(["--no-deps", "--universal", "--python-version", ANY_PYTHON]);
        compile.arg(input).arg("--output-file").arg(&answer);
        self.run("uv pip compile", compile, HINT).await?;
        let mut lock: Lock =
            toml::from_str(&fs_err::read_to_string(answer)?).map_err(io::Error::other)?;
        Ok(lock.packages.pop().ok_or(io::Error::other("uv found no such package"))?)
    }

    /// Downloads a source archive and returns the `uv.lock` in it. The result is empty if there is
    /// no `.tar.gz` archive or no lockfile.
    async fn lock_in(&self, Sdist { url, hashes }: Sdist) -> io::Result<Lock> {
        let Some(url) = url.filter(|url| url.ends_with(".tar.gz")) else {
            return Ok(Lock::default());
        };
        let strip_url = |error: reqwest::Error| io::Error::other(error.without_url());
        let url = reqwest::Url::parse(&url).map_err(io::Error::other)?;
        let mut request = self
            .config
            .settings
            .roots()?
            .http_client()
            .build()
            .map_err(strip_url)?
            .get(url.clone());
        if let Some((user, password)) = login_for(&url).filter(|_| url.password().is_none()) {
            request = request.basic_auth(user, Some(password));
        }
        let answer = request.send().await.and_then(reqwest::Response::error_for_status);
        let mut chunks: futures_util::stream::BoxStream<'_, Result<_>> = Box::pin(
            answer.map_err(strip_url)?.bytes_stream().map_err(move |e| strip_url(e).into()),
        );
        if let Some(digest) =
            hashes.get("sha256").and_then(|hex| format!("sha256:{hex}").parse().ok())
        {
            chunks = Box::pin(Verifier::for_digest(&digest).stream(chunks));
        }
        let mut bytes = SyncIoBridge::new(StreamReader::new(chunks.map_err(io::Error::other)));
        let max_size = self.config.settings.limits.document_size().max();
        let read = move || {
            let mut text = String::new();
            for entry in
                tar::Archive::new(flate2::read::MultiGzDecoder::new(&mut bytes)).entries()?
            {
                let entry = entry?;
                if entry.path()?.iter().skip(1).eq([UV_LOCK]) {
                    entry.take(max_size).read_to_string(&mut text)?;
                }
            }
            // Read to the end, because the digest is checked only after the last byte.
            io::copy(&mut bytes, &mut io::sink())?;
            toml::from_str(&text).map_err(io::Error::other)
        };
        tokio::task::spawn_blocking(read).await?
    }

    /// Installs the release's own wheel into `stage`. The Python version that the release needs is
    /// not known until the wheel is installed, so this tries each installed minor version in turn.
    pub(crate) async fn install_wheel(&self, release: &Release, stage: &Path) -> Result<()> {
        let listed = release.write(REQUIREMENTS, &release.requirement)?;
        let mut wanted = RuntimeRequirement::any(Language::Python);
        let mut first_failure = None;
        loop {
            let python = match self.interpreter(wanted.clone()).await {
                Ok(python) if wanted.allows(&python.version) == Some(true) => python,
                other => {
                    return Err(first_failure.or(other.err()).unwrap_or(InstallError::NoPython));
                }
            };
            match self
                .pip_install(&python, &release.work, &listed, stage, &["--no-deps".as_ref()])
                .await
            {
                Err(failure) => drop(first_failure.get_or_insert(failure)),
                installed => return installed,
            }
            let exclusion =
                format!("!={}.*", python.version.rsplit_once('.').unwrap_or_default().0);
            wanted.versions =
                Some(wanted.versions.map_or(exclusion.clone(), |v| format!("{v},{exclusion}")));
        }
    }

    /// Writes the release's dependencies, pinned, to `requirements.txt` in `stage`.
    pub(crate) async fn pin_dependencies(
        &self,
        python: &Interpreter,
        release: &Release,
        stage: &Path,
    ) -> Result<()> {
        const LOCKED_HINT: &str = "the uv.lock in the package's source archive pins its dependencies; \
             pass --no-lock to ignore it";
        let asked = format!("{}\n{}", release.requirement, self.extra_requirements()?);
        let compile = async |constraints: &str, output: PathBuf, hint| {
            let mut compile = self.pip_for_target(python, "compile", &release.work)?;
            compile.arg(release.write("asked.in", &asked)?);
            compile.arg("--constraints").arg(release.write("constraints.txt", constraints)?);
            compile.args(["--no-header", "--no-annotate", "--no-emit-index-url"]);
            compile.args(["--no-emit-package", &release.name, "--output-file"]).arg(output);
            self.run("uv pip compile", compile, hint).await.map(drop)
        };
        let is_locked = !release.constraints.is_empty();
        let hint = if is_locked { LOCKED_HINT } else { RESOLVE_HINT };
        let pinned = compile(&release.constraints, stage.join(REQUIREMENTS), hint).await;
        if pinned.is_err() && is_locked {
            // Blame the lockfile only if the dependencies can be resolved without it.
            compile("", release.work.join("unlocked.txt"), RESOLVE_HINT).await?;
        }
        pinned
    }

    /// Installs the packages that [`pin_dependencies`](Self::pin_dependencies) listed.
    pub(crate) async fn install_pinned(
        &self,
        python: &Interpreter,
        release: &Release,
        stage: &Path,
    ) -> Result<()> {
        let (listed, into) = (stage.join(REQUIREMENTS), stage.join(PYDEPS));
        self.pip_install(python, &release.work, &listed, &into, &["--no-deps".as_ref()]).await
    }
}

/// Returns the text of a constraints file that pins each package in `lock` that comes from an
/// index, except `own_name`.
fn pins(lock: &Lock, own_name: &str) -> String {
    let pin =
        |Locked { name, version, resolution_markers, .. }: &Locked| match &resolution_markers[..] {
            [] => format!("{name}=={version}\n"),
            markers => format!("{name}=={version} ; ({})\n", markers.join(") or (")),
        };
    let from_index =
        |package: &&Locked| package.source.contains_key("registry") && package.name != own_name;
    lock.packages.iter().filter(from_index).map(pin).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lockfile_pins_what_comes_from_an_index_under_the_markers_that_it_was_chosen_for() {
        let lock = r#"
            package = [
              { name = "own", version = "1", source = { editable = "." } },
              { name = "mcp", version = "1.6.0", source = { registry = "x" } },
              { name = "numpy", version = "2", source = { registry = "x" }, resolution-markers = ["a", "b"] },
            ]"#;
        assert_eq!(
            pins(&toml::from_str(lock).unwrap(), "own"),
            "mcp==1.6.0\nnumpy==2 ; (a) or (b)\n"
        );
    }
}
