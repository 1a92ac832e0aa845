//! Rewrites a list of Python packages so that it is safe to pass to uv.
//!
//! uv builds an editable package even when it is told to build nothing, and leaves the package's
//! path in the installed files. So every editable package is made non-editable. The project itself,
//! which `uv export` includes in the list, is removed.

use std::path::Path;
use std::sync::LazyLock;

use mcpdepot_manifests::describe::stays_inside;
use mcpdepot_manifests::text::{Diagnostic, TextFile};
use regex::Regex;

use super::InstallError;
use super::error::Result;

/// The options that an untrusted requirements file may use. Others can run code: for example,
/// `--no-binary` would build a package from source.
const ALLOWED_OPTIONS: [&str; 4] = ["--hash", "-i", "--index-url", "--extra-index-url"];
const MAX_FILES: usize = 100;

/// A list of packages, merged with all the files that it includes.
#[derive(Default)]
pub(super) struct List {
    pub text: String,
    /// Whether the list named the project itself. If so, the project's dependencies must be
    /// installed too.
    pub names_project: bool,
}

/// Checks that `spec` is `NAME[EXTRAS]` with optional versions, and returns it without those.
pub(super) fn parse_spec(spec: &str) -> Result<&str> {
    static SPEC: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(\w[\w.-]*(?:\[[\w.,-]+\])?)(?: ?[<>=!~][\w.*+!<>=~, ]+)?$")
            .expect("the pattern is a constant")
    });
    let name = SPEC.captures(spec).and_then(|parts| parts.get(1));
    name.map(|name| name.as_str()).ok_or_else(|| InstallError::NotAName(spec.to_owned()))
}

/// Returns the non-empty lines of `text`, without comments. Accepts any kind of line ending.
pub(super) fn lines(text: &str) -> impl Iterator<Item = &str> {
    let lines =
        text.split(['\n', '\r']).map(|line| line.split(" #").next().unwrap_or_default().trim());
    lines.filter(|line| !line.is_empty() && !line.starts_with('#'))
}

/// Returns the option's value if `line` starts with its short or long form, as in `-rFILE`,
/// `-r FILE` or `--requirement=FILE`.
fn option_value<'a>(line: &'a str, [short, long]: [&str; 2]) -> Option<&'a str> {
    Some(line.strip_prefix(long).or(line.strip_prefix(short))?.trim_start_matches([' ', '\t', '=']))
}

impl List {
    /// Reads a requirements file and the files that it includes. Unless it is `trusted`, it may use
    /// only [`ALLOWED_OPTIONS`], `-e`, and `-r` with a relative path that has no `..`.
    pub(super) fn of_requirements(path: &Path, trusted: bool) -> Result<Self> {
        let (mut list, mut pending) = (Self::default(), vec![path.to_owned()]);
        for _ in 0..MAX_FILES {
            let Some(path) = pending.pop() else { return Ok(list) };
            for line in lines(&TextFile::required(&path)?.text) {
                let included = option_value(line, ["-r", "--requirement"]);
                let line = option_value(line, ["-e", "--editable"]).unwrap_or(line);
                let mut options = line.split_whitespace().filter_map(|word| word.split('=').next());
                let refused = options.find(|word| {
                    !trusted && word.starts_with('-') && !ALLOWED_OPTIONS.contains(word)
                });
                if let Some(name) = included.filter(|name| trusted || stays_inside(name)) {
                    pending.push(path.with_file_name(name));
                } else if let Some(option) = refused {
                    return Err(InstallError::Option(option.to_owned()));
                } else if let Some(name) =
                    option_value(line, ["-c", "--constraint"]).filter(|name| !name.contains("://"))
                {
                    list.text += &format!("-c {}\n", path.with_file_name(name).display());
                } else if matches!(line.split(['[', ' ']).next(), Some("." | "./")) {
                    list.names_project = true;
                } else {
                    list.text += &format!("{line}\n");
                }
            }
        }
        Err(Diagnostic::new(
            path,
            format!("this file includes itself, or includes more than {MAX_FILES} files"),
        )
        .into())
    }

    pub(super) fn of_pylock(path: &Path) -> Result<Self> {
        let mut lock: toml::Table = TextFile::required(path)?.toml()?;
        if let Some(toml::Value::Array(packages)) = lock.get_mut("packages") {
            packages.retain_mut(|package| {
                let Some(toml::Value::Table(folder)) = package.get_mut("directory") else {
                    return true;
                };
                folder.remove("editable");
                !matches!(folder.get("path").and_then(toml::Value::as_str), Some("." | "" | "./"))
            });
        }
        Ok(Self { text: lock.to_string(), names_project: false })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn includes_are_followed_nothing_stays_editable_and_untrusted_options_are_refused() {
        let folder = tempfile::tempdir().unwrap();
        let list = |text: &str, trusted| {
            fs_err::write(folder.path().join("base.txt"), "# base\r--editable=./lib").unwrap();
            fs_err::write(folder.path().join("r.txt"), text).unwrap();
            List::of_requirements(&folder.path().join("r.txt"), trusted)
        };
        let read =
            list("-e .[extra]\r\nsix==1 \\\n  --hash=sha256:a # why\n-rbase.txt", false).unwrap();
        assert_eq!(
            (&*read.text, read.names_project),
            ("six==1 \\\n--hash=sha256:a\n./lib\n", true)
        );
        for text in ["six --no-binary=six", "-c base.txt", "-r /etc/passwd"] {
            assert!(list(text, false).is_err(), "{text}");
        }
        assert!(list("--no-binary six", true).is_ok() && list("-r r.txt", true).is_err());
    }
}
