//! Platforms, written as `os/cpu[/libc][/abi]`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

const SYSTEMS: [&str; 4] = ["linux", "darwin", "windows", "freebsd"];
const CPUS: [&str; 7] = ["amd64", "arm64", "arm", "386", "riscv64", "ppc64le", "s390x"];

/// The platform that native code was built for.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Platform {
    /// As in OCI: `linux`, `darwin`, `windows`.
    pub os: String,
    /// As in OCI: `amd64`, `arm64`.
    pub architecture: String,
    /// `glibc` or `musl`, if the code depends on one of them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub libc: Option<String>,
    /// The runtime's ABI, such as `cp311` or `node115`, if the code depends on it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub abi: Option<String>,
}

/// Text that is not a platform.
#[derive(Debug, thiserror::Error)]
#[error(
    "{0:?} is not {1}; write OS/CPU[/LIBC][/ABI], as in darwin/arm64 or linux/amd64/musl/cp312"
)]
pub struct PlatformError(String, &'static str);

impl Platform {
    /// Creates a platform from an operating system and a CPU. The names used by OCI, Rust, Node and
    /// `uname` are all accepted: `x86_64` and `x64` both become `amd64`, for example.
    pub fn new(os: &str, architecture: &str) -> Self {
        let [os, architecture] = [os, architecture].map(|word| canonical_name(word).to_owned());
        Self { os, architecture, ..Self::default() }
    }

    /// The machines that people usually work on, which `--platform desktop` stands for.
    pub fn desktop() -> [Self; 5] {
        let with_glibc = |cpu| Self { libc: Some("glibc".to_owned()), ..Self::new("linux", cpu) };
        let [mac, intel_mac] = ["arm64", "amd64"].map(|cpu| Self::new("darwin", cpu));
        [with_glibc("amd64"), with_glibc("arm64"), mac, intel_mac, Self::new("windows", "amd64")]
    }

    /// Whether both have the same operating system and CPU, and the same libc if both specify one.
    pub fn same_machine(&self, other: &Self) -> bool {
        (&self.os, &self.architecture) == (&other.os, &other.architecture)
            && compatible(&self.libc, &other.libc)
    }

    /// Whether code built for one platform runs on the other. The libc and the ABI are each
    /// compared only if both platforms specify them.
    pub fn fits(&self, other: &Self) -> bool {
        self.same_machine(other) && compatible(&self.abi, &other.abi)
    }
}

fn compatible(one: &Option<String>, other: &Option<String>) -> bool {
    one.is_none() || other.is_none() || one == other
}

fn canonical_name(word: &str) -> &str {
    match word {
        "macos" => "darwin",
        "win32" => "windows",
        "x86_64" | "x64" => "amd64",
        "aarch64" => "arm64",
        "x86" => "386",
        "gnu" => "glibc",
        word => word,
    }
}

fn is_abi(word: &str) -> bool {
    let number = word.strip_prefix("cp3").or(word.strip_prefix("node"));
    number.is_some_and(|number| number.trim_end_matches('t').parse::<u16>().is_ok())
}

impl FromStr for Platform {
    type Err = PlatformError;

    fn from_str(text: &str) -> Result<Self, PlatformError> {
        let text = text.trim().to_ascii_lowercase();
        let mut words = text.split('/').map(canonical_name);
        let mut next_of = |known: &[&str], what| {
            let word =
                words.next().ok_or_else(|| PlatformError(text.clone(), "a system with a CPU"))?;
            known.contains(&word).then_some(word).ok_or_else(|| PlatformError(word.into(), what))
        };
        let mut platform =
            Self::new(next_of(&SYSTEMS, "an operating system")?, next_of(&CPUS, "a CPU")?);
        for word in words {
            match word {
                "glibc" | "musl" => platform.libc = Some(word.to_owned()),
                // Docker writes `arm64/v8`. That is the only variant of arm64, so ignore it.
                "v8" => {}
                _ if is_abi(word) => platform.abi = Some(word.to_owned()),
                _ => return Err(PlatformError(word.to_owned(), "a libc or an ABI")),
            }
        }
        Ok(platform)
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.os, self.architecture)?;
        self.libc.iter().chain(&self.abi).try_for_each(|word| write!(f, "/{word}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn platform_aliases_are_accepted_and_printed_in_canonical_form() {
        let read = |text: &str| text.parse::<Platform>().map(|platform| platform.to_string());
        assert_eq!(read("macOS/aarch64/v8").unwrap(), "darwin/arm64");
        assert_eq!(read("linux/x86_64/cp313t/gnu").unwrap(), "linux/amd64/glibc/cp313t");
        for (text, cause) in
            [("linux", "a CPU"), ("linx/amd64", "an operating system"), ("linux/arm/3", "ABI")]
        {
            assert!(read(text).unwrap_err().to_string().contains(cause));
        }
    }
}
