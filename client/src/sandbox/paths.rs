//! Turns a connector's needs and grants into the resolved paths that it may access.
//!
//! Landlock can allow a folder, but cannot exclude a part of it. So to protect mcpdepot's own
//! folders, we never allow a folder that contains one of them.

use std::path::{Component, Path, PathBuf};

use super::{Confinement, Network};
use crate::sys::{canonicalize, real};

/// The system paths that every confined program may read.
const SYSTEM_PATHS: [&str; 21] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc",
    "/opt",
    "/nix",
    "/gnu",
    "/snap",
    "/home/linuxbrew/.linuxbrew",
    "/proc",
    "/sys",
    "/dev/random",
    "/dev/urandom",
    "/etc/resolv.conf",
    "/run/systemd/resolve",
    "/run/resolvconf",
    "/run/current-system",
    "/var/lib/ca-certificates",
];
/// The further system paths of macOS. `/System` is not listed whole, because the user's files can
/// also be reached through `/System/Volumes/Data`.
const MACOS_SYSTEM_PATHS: [&str; 11] = [
    "/System/Library",
    "/System/Cryptexes",
    "/System/Volumes/Preboot/Cryptexes",
    "/Library/Apple",
    "/Library/Frameworks",
    "/Library/Developer/CommandLineTools",
    "/Applications/Xcode.app",
    "/private/var/db/dyld",
    "/private/var/db/oah",
    "/private/var/db/timezone",
    "/private/var/select",
];
const DEVICES: [&str; 3] = ["/dev/null", "/dev/zero", "/dev/full"];
/// The folders that a program may read under its installation prefix, which is the parent of its
/// `bin` folder. The rest of the prefix is not allowed, because it may be a home folder or contain
/// a login.
const INSTALLATION_FOLDERS: [&str; 6] = ["bin", "lib", "lib64", "libexec", "ssl", "share"];

/// The reason why a path cannot be granted.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Refused {
    #[error(
        "{} cannot be granted: it overlaps {}, \
         where mcpdepot keeps logins, secrets and other connectors' files",
        .granted.display(), .ours.display()
    )]
    OverlapsPrivate { granted: PathBuf, ours: PathBuf },
    #[error(
        "{} cannot be granted: it goes through a link that the connector could have made",
        .0.display()
    )]
    ThroughLink(PathBuf),
    #[error(
        "{} cannot be granted: the path must be absolute and must not contain `..`",
        .0.display()
    )]
    NotAbsolute(PathBuf),
}

/// The access that a connector needs, before its paths are resolved and checked.
#[derive(Default)]
pub(crate) struct SandboxRequest {
    pub home: PathBuf,
    /// mcpdepot's own folders and files, which the connector must not access.
    pub ours: Vec<PathBuf>,
    /// The exceptions to `ours`: the connector's own paths, for reading and for writing.
    pub own_read: Vec<PathBuf>,
    pub own_write: Vec<PathBuf>,
    /// The programs that the connector needs. It may also read the folders that were installed with
    /// them.
    pub programs: Vec<PathBuf>,
    /// Additional paths that are treated as system files, such as CA certificates.
    pub system: Vec<PathBuf>,
    /// The paths that were granted for reading, for writing and as sockets.
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub sockets: Vec<PathBuf>,
    pub network: Network,
}

fn all_real<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<PathBuf> {
    paths.into_iter().map(|path| real(path)).collect()
}

impl SandboxRequest {
    pub(crate) fn confinement(&self) -> Result<Confinement, Refused> {
        let (ours, own_write) = (all_real(&self.ours), all_real(&self.own_write));
        let own = [all_real(&self.own_read), own_write.clone()].concat();
        let write = all_real(self.own_write.iter().chain(&self.write));
        for (grants, own) in
            [(&self.read, &own), (&self.write, &own_write), (&self.sockets, &own_write)]
        {
            grants.iter().try_for_each(|granted| check_grant(granted, &ours, own, &write))?;
        }

        let home = real(&self.home);
        let installed = self
            .programs
            .iter()
            .flat_map(|path| [path.clone(), real(path)])
            .flat_map(|program| installation(program, &home));
        let macos = MACOS_SYSTEM_PATHS.iter().filter(|_| cfg!(target_os = "macos"));
        let shared = SYSTEM_PATHS
            .iter()
            .chain(macos)
            .map(PathBuf::from)
            .chain(self.system.clone())
            .chain(installed);
        let mut read = [own, all_real(&self.read)].concat();
        for path in shared.filter_map(|path| canonicalize(path).ok()) {
            add_excluding(&mut read, path, &ours);
        }
        let write = write.into_iter().chain(DEVICES.map(PathBuf::from)).collect();
        Ok(Confinement {
            read,
            write,
            sockets: all_real(&self.sockets),
            network: self.network.clone(),
        })
    }
}

/// Refuses a path that is relative or contains `..`, that leaves a `writable` folder through a
/// symbolic link, or that overlaps `ours` and is not inside `own`.
fn check_grant(
    granted: &Path,
    ours: &[PathBuf],
    own: &[PathBuf],
    writable: &[PathBuf],
) -> Result<(), Refused> {
    if !granted.has_root() || granted.components().any(|part| part == Component::ParentDir) {
        return Err(Refused::NotAbsolute(granted.to_owned()));
    }
    let (path, ancestors): (_, Vec<_>) =
        (real(granted), granted.ancestors().skip(1).map(real).collect());
    let escapes = |folder: &PathBuf| {
        ancestors.iter().any(|a| a.starts_with(folder)) && !path.starts_with(folder)
    };
    if writable.iter().any(escapes) {
        return Err(Refused::ThroughLink(granted.to_owned()));
    }
    match ours.iter().find(|ours| ours.starts_with(&path) || path.starts_with(ours)) {
        Some(ours) if !own.iter().any(|own| path.starts_with(own)) => {
            Err(Refused::OverlapsPrivate { granted: granted.to_owned(), ours: ours.clone() })
        }
        _ => Ok(()),
    }
}

/// Returns `program` and the folders that were installed with it. The folders are left out if the
/// installation prefix is the home folder.
fn installation(program: PathBuf, home: &Path) -> Vec<PathBuf> {
    let prefix = program.parent().filter(|folder| folder.ends_with("bin")).and_then(Path::parent);
    let parts = prefix
        .filter(|prefix| real(prefix) != home)
        .into_iter()
        .flat_map(|prefix| INSTALLATION_FOLDERS.map(|part| prefix.join(part)));
    // Leave out `.local/share`, because applications keep the user's data there.
    parts.filter(|part| !part.ends_with(".local/share")).chain([program.clone()]).collect()
}

/// Adds `path` to `read`. If `path` contains one of `ours`, this adds everything else in it
/// instead.
fn add_excluding(read: &mut Vec<PathBuf>, path: PathBuf, ours: &[PathBuf]) {
    if read.iter().chain(ours).any(|covered| path.starts_with(covered)) {
    } else if ours.iter().any(|ours| ours.starts_with(&path)) {
        let inside = path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        inside.filter(|path| !path.is_symlink()).for_each(|path| add_excluding(read, path, ours));
    } else {
        read.push(path);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn our_folder_inside_an_installation_is_left_out_of_it() {
        let scratch = tempfile::tempdir().unwrap();
        let at = |path: &str| real(scratch.path()).join(path);
        for folder in ["bin", "lib/ours", "lib/theirs", "private"] {
            std::fs::create_dir_all(at(folder)).unwrap();
        }
        let request = SandboxRequest {
            ours: vec![at("lib/ours")],
            programs: vec![at("bin/node")],
            ..SandboxRequest::default()
        };
        let confinement = request.confinement().unwrap();
        let readable = ["bin", "lib/theirs", "lib/ours", "private"]
            .map(|path| confinement.can_read(&at(path)));
        assert_eq!(readable, [true, true, false, false]);
        let in_home = SandboxRequest { home: at(""), ..request }.confinement().unwrap();
        assert!(!in_home.can_read(&at("lib/theirs")));
    }
}
