//! Finds the official builds of a runtime, from nodejs.org and python-build-standalone, and gets
//! their archives.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use futures_util::TryStreamExt;
use mcpdepot_manifests::connector::Platform;
use mcpdepot_manifests::text::TextFile;
use mcpdepot_manifests::{Digest, Limit};
use regex::Regex;
use semver::Version;
use tokio::io::AsyncWriteExt;

use crate::config::Config;
use crate::publish::error::{PublishError, Result};
use crate::runtime::{Language, RuntimeSpec};

/// The name of the file that lists the checksums of a release.
fn checksum_file(language: Language) -> &'static str {
    if language == Language::Node { "SHASUMS256.txt" } else { "SHA256SUMS" }
}

fn example_name(language: Language) -> &'static str {
    match language {
        Language::Node => "node-v24.1.0-linux-x64.tar.gz",
        Language::Python => "cpython-3.12.7+20241016-x86_64-unknown-linux-gnu-install_only.tar.gz",
    }
}

/// One archive of a runtime.
pub(super) struct Build {
    pub file_name: String,
    pub version: Version,
    pub platform: Platform,
    pub checksum: Option<Digest>,
    /// The file, if it is on this machine. Otherwise it is at the source's URL.
    pub local: Option<PathBuf>,
}

impl Build {
    /// Reads the name of an official archive. Returns `None` for any other name.
    fn named(language: Language, file_name: &str, checksum: Option<Digest>) -> Option<Self> {
        static NAMES: LazyLock<[Regex; 2]> = LazyLock::new(|| {
            [
                r"^node-v([\d.]+)-(?<os>linux|darwin|win)-(?<cpu>x64|arm64)\.(?:tar\.gz|zip)$",
                r"^cpython-([\d.+]+)-(?<cpu>x86_64|aarch64)-\w+-(?<os>linux-gnu|linux-musl|darwin|windows)(?:-msvc)?-install_only(?:_stripped)?\.tar\.gz$",
            ]
            .map(|name| Regex::new(name).expect("the patterns are constants"))
        });
        let parts = NAMES[usize::from(language == Language::Python)].captures(file_name)?;
        let (os, libc) = match &parts["os"] {
            "linux" | "linux-gnu" => ("linux", Some("glibc")),
            "linux-musl" => ("linux", Some("musl")),
            "win" => ("windows", None),
            os => (os, None),
        };
        let (version, mut platform) =
            (parts[1].parse::<Version>().ok()?, Platform::new(os, &parts["cpu"]));
        platform.libc = libc.map(Into::into);
        platform.abi =
            (language == Language::Python).then(|| format!("cp{}{}", version.major, version.minor));
        Some(Self { file_name: file_name.to_owned(), version, platform, checksum, local: None })
    }

    /// Describes the archive `file`. Its checksum comes from the official list, if that is beside it.
    pub(super) fn local(spec: &RuntimeSpec, file: &Path) -> Result<Self> {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let list = TextFile::read(
            &file.with_file_name(checksum_file(spec.language)),
            mcpdepot_manifests::Limits::default().document_size(),
        )?;
        let listed = list
            .as_ref()
            .map(|list| in_checksums(spec, &list.text).find(|build| build.file_name == name));
        let build = listed.unwrap_or_else(|| {
            Self::named(spec.language, &name, None).filter(|build| spec.matches(&build.version))
        });
        let build = build.ok_or_else(|| {
            PublishError::Invalid(match &list {
                Some(list) => {
                    format!("{} does not list {name} as a build of {spec}", list.path.display())
                }
                None => format!(
                    "{} is not the name of an official .tar.gz or .zip of {spec}; such a name has \
                     the version in it, as in {}",
                    file.display(),
                    example_name(spec.language)
                ),
            })
        })?;
        Ok(Self { local: Some(file.to_owned()), ..build })
    }

    /// Returns the path of the interpreter inside the archive.
    pub(super) fn program(&self, language: Language) -> String {
        let top = self.file_name.trim_end_matches(".tar.gz").trim_end_matches(".zip");
        match (language, &*self.platform.os) {
            (Language::Node, "windows") => format!("{top}/node.exe"),
            (Language::Node, _) => format!("{top}/bin/node"),
            (Language::Python, "windows") => "python/python.exe".to_owned(),
            (Language::Python, _) => {
                format!("python/bin/python{}", language.release_line(&self.version))
            }
        }
    }
}

/// Returns the builds of `spec` in a list of checksums.
fn in_checksums(spec: &RuntimeSpec, list: &str) -> impl Iterator<Item = Build> {
    let build = |line: &str| {
        let (hex, name) = line.split_once(' ')?;
        let checksum = format!("sha256:{hex}").parse().ok()?;
        Build::named(spec.language, name.trim().trim_start_matches('*'), Some(checksum))
    };
    list.lines().filter_map(build).filter(|build| spec.matches(&build.version))
}

/// A site with the layout of `https://nodejs.org/dist`, or of python-build-standalone's releases.
pub(super) struct Site<'a> {
    config: &'a Config,
    spec: &'a RuntimeSpec,
    base: &'a str,
    http: reqwest::Client,
}

impl<'a> Site<'a> {
    pub(super) fn new(config: &'a Config, spec: &'a RuntimeSpec, base: &'a str) -> Result<Self> {
        let timeout = config.settings.timeout;
        let http = config
            .settings
            .roots()?
            .http_client()
            .connect_timeout(timeout)
            .read_timeout(timeout)
            .build();
        Ok(Self {
            config,
            spec,
            base: base.trim_end_matches('/'),
            http: http.map_err(io::Error::other)?,
        })
    }

    /// Returns the builds of the newest release that matches the spec. `work` is a scratch folder.
    pub(super) async fn builds(&self, work: &Path) -> Result<Vec<Build>> {
        let read = async |path: String| {
            let file = work.join("list");
            self.download(&path, &file, self.config.settings.limits.document_size()).await?;
            Result::<_>::Ok(TextFile::required(&file)?)
        };
        let folder = match (self.spec.language, self.spec.version.split_once('+')) {
            (Language::Python, Some((_, date))) => format!("download/{date}"),
            (Language::Python, None) => "latest/download".to_owned(),
            (Language::Node, _) => {
                let releases: Vec<serde_json::Value> =
                    read("index.json".to_owned()).await?.json()?;
                let versions = releases.iter().filter_map(|release| {
                    release["version"].as_str()?.strip_prefix('v')?.parse().ok()
                });
                match versions.filter(|version| self.spec.matches(version)).max() {
                    Some(version) => format!("v{version}"),
                    None => return Ok(Vec::new()),
                }
            }
        };
        let list = read(format!("{folder}/{}", checksum_file(self.spec.language))).await?;
        let mut builds: Vec<_> = in_checksums(self.spec, &list.text).collect();
        let newest = builds.iter().map(|build| build.version.clone()).max();
        builds.retain(|build| Some(&build.version) == newest.as_ref());
        // Of two builds for one platform, the first is used.
        builds.sort_by_key(|build| (!build.file_name.contains("stripped"), build.platform.clone()));
        Ok(builds)
    }

    pub(super) async fn download_build(&self, build: &Build, to: &Path) -> Result<()> {
        let folder = match self.spec.language {
            Language::Node => format!("v{}", build.version),
            Language::Python => format!("download/{}", build.version.build),
        };
        self.config.reporter.note(&format!("Downloading {}.", build.file_name));
        self.download(
            &format!("{folder}/{}", build.file_name),
            to,
            self.config.settings.limits.blob_size(),
        )
        .await
    }

    async fn download(&self, path: &str, to: &Path, limit: Limit) -> Result<()> {
        let download = async {
            if self.config.offline {
                return Err(io::Error::other("--offline prevents that"));
            }
            let answer = self.http.get(format!("{}/{path}", self.base)).send().await;
            let without_url = |error: reqwest::Error| io::Error::other(error.without_url());
            let mut chunks = answer
                .and_then(reqwest::Response::error_for_status)
                .map_err(without_url)?
                .bytes_stream();
            let (mut file, mut size) = (fs_err::tokio::File::create(to).await?, 0);
            while let Some(chunk) = chunks.try_next().await.map_err(without_url)? {
                size += chunk.len() as u64;
                limit.check(size).map_err(io::Error::other)?;
                file.write_all(&chunk).await?;
            }
            file.flush().await
        };
        download.await.map_err(|source| PublishError::Download { path: path.to_owned(), source })
    }
}
