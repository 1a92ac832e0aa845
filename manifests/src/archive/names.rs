//! The file names that Windows and macOS cannot store, or would take for a different file.
//!
//! These rules are separate from `rules.rs`, because an archive that breaks them is still valid. It
//! can be published and served, and is refused only where it cannot be unpacked safely.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt;
use std::sync::LazyLock;

use regex::Regex;
use unicase::UniCase;
use unicode_normalization::UnicodeNormalization;

use super::Unportable;

/// An operating system, as far as the names of files are concerned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum System {
    Linux,
    MacOs,
    Windows,
}

impl System {
    /// Returns the system with the name `os`, as OCI or Rust writes it. Any other Unix counts as
    /// Linux.
    pub fn named(os: &str) -> Self {
        match os {
            "darwin" | "macos" => Self::MacOs,
            "windows" => Self::Windows,
            _ => Self::Linux,
        }
    }

    /// Returns the system that this program runs on.
    pub fn current() -> Self {
        Self::named(std::env::consts::OS)
    }
}

impl fmt::Display for System {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Linux => "Linux",
            Self::MacOs => "macOS",
            Self::Windows => "Windows",
        })
    }
}

/// Checks the paths of one tree against the rules of one system.
pub(super) struct Names {
    system: System,
    /// Each name as it is spelled, with its number. The key is the number of the name's folder, and
    /// the name without differences of case and Unicode form.
    seen: HashMap<(usize, String), (usize, Box<str>)>,
}

impl Names {
    pub(super) fn new(system: System) -> Self {
        Self { system, seen: HashMap::new() }
    }

    /// Checks and adds a normalized path.
    pub(super) fn admit(&mut self, path: &str) -> Result<(), Unportable> {
        if self.system == System::Linux {
            return Ok(());
        }
        let mut folder = 0;
        for name in path.split('/') {
            let next = self.seen.len() + 1;
            folder = match self.seen.entry((folder, caseless(name))) {
                Entry::Occupied(known) if *known.get().1 == *name => known.get().0,
                Entry::Occupied(known) => {
                    return Err(Unportable::Collision(name.into(), known.get().1.to_string()));
                }
                Entry::Vacant(new) => {
                    if self.system == System::Windows {
                        check_for_windows(name)?;
                    }
                    new.insert((next, name.into())).0
                }
            };
        }
        Ok(())
    }
}

/// Returns the form in which Unicode's "canonical caseless match" compares names.
fn caseless(name: &str) -> String {
    if name.is_ascii() {
        return name.to_ascii_lowercase();
    }
    UniCase::new(name.nfd().collect::<String>()).to_folded_case().nfd().collect()
}

fn check_for_windows(name: &str) -> Result<(), Unportable> {
    static DEVICE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)^(CON|PRN|AUX|NUL|CONIN\$|CONOUT\$|(COM|LPT)[0-9¹²³]) *(\.|$)")
            .expect("the pattern is a constant")
    });
    // `\` separates folders, and `:` starts a stream or ends a drive letter.
    if let Some(forbidden) = name.chars().find(|c| *c < ' ' || r#"\:<>"|?*"#.contains(*c)) {
        Err(Unportable::Character(forbidden))
    } else if name.ends_with(['.', ' ']) {
        Err(Unportable::TrailingDotOrSpace)
    } else if DEVICE.is_match(name) {
        Err(Unportable::Device(name.into()))
    } else if is_short_name(name) {
        Err(Unportable::ShortName(name.into()))
    } else {
        Ok(())
    }
}

/// Whether `name` has the form of the 8.3 alias that Windows makes for a long name, such as
/// `PACKAG~1.JSO`.
fn is_short_name(name: &str) -> bool {
    let (stem, extension) = name.split_once('.').unwrap_or((name, ""));
    let is_numbered = stem.rsplit_once('~').is_some_and(|(_, number)| {
        !number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit())
    });
    is_numbered && stem.chars().count() <= 8 && extension.chars().count() <= 3
}
