//! The environment variables and folders that this system's programs expect to find.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// The file that is always empty.
pub(crate) const NULL_DEVICE: &str = if cfg!(windows) { "NUL" } else { "/dev/null" };

/// The variables that name the home folder.
pub(crate) const HOME: &[&str] = if cfg!(windows) { &["HOME", "USERPROFILE"] } else { &["HOME"] };

/// The variables that name the folder for temporary files.
pub(crate) const TEMPORARY: &[&str] =
    if cfg!(windows) { &["TMPDIR", "TEMP", "TMP"] } else { &["TMPDIR"] };

/// The variables without which programs on this system fail in obscure ways. For example, a Windows
/// program cannot open a socket without `SYSTEMROOT`. They say nothing about the user.
pub(crate) const REQUIRED: &[&str] = if cfg!(windows) {
    &[
        "COMSPEC",
        "NUMBER_OF_PROCESSORS",
        "OS",
        "PATHEXT",
        "PROCESSOR_ARCHITECTURE",
        "PROGRAMDATA",
        "PROGRAMFILES",
        "PROGRAMFILES(X86)",
        "PROGRAMW6432",
        "SYSTEMDRIVE",
        "SYSTEMROOT",
        "WINDIR",
    ]
} else {
    &[]
};

/// The variables that name the user and the user's folders, apart from those in [`HOME`].
pub(crate) const USER: &[&str] = if cfg!(windows) {
    &["APPDATA", "HOMEDRIVE", "HOMEPATH", "LOCALAPPDATA", "USERDOMAIN", "USERNAME"]
} else {
    &["USER", "LOGNAME"]
};

/// The variables that name folders inside the home folder, each with its usual path there.
pub(crate) const INSIDE_HOME: &[(&str, &str)] = if cfg!(windows) {
    &[("APPDATA", r"AppData\Roaming"), ("LOCALAPPDATA", r"AppData\Local")]
} else {
    &[]
};

/// Returns the spelling under which [`current`] lists the variable `name`. Windows ignores the case
/// of names.
pub(crate) fn key(name: &str) -> String {
    if cfg!(windows) { name.to_uppercase() } else { name.to_owned() }
}

/// Returns this process's variables, leaving out those whose names are not Unicode.
pub(crate) fn current() -> BTreeMap<String, OsString> {
    std::env::vars_os().filter_map(|(name, value)| Some((key(name.to_str()?), value))).collect()
}

/// Returns the folders of the system's own programs, which a connector always has on its `PATH`.
pub(crate) fn system_program_folders() -> Vec<PathBuf> {
    if cfg!(unix) {
        return vec!["/usr/bin".into(), "/bin".into()];
    }
    let windows = super::variable("SYSTEMROOT").unwrap_or(r"C:\Windows".into());
    vec![Path::new(&windows).join("System32"), windows.into()]
}

/// Whether a variable is meant for mcpdepot alone. Such a variable can hold a credential, or the
/// means to get a CI job's ID token, so no program that mcpdepot starts may see it.
pub(crate) fn is_ours(name: &str) -> bool {
    ["MCPDEPOT_", "ACTIONS_ID_TOKEN_REQUEST_"].iter().any(|start| name.starts_with(start))
}
