//! Tries the sandbox on this machine, so that rules that do not work are not taken for protection.

use std::io;
use std::path::Path;
use std::time::Duration;

use serde::Serialize;
use tokio::time::Instant;

use super::{Confinement, SandboxRequest, native};
use crate::sys::{environment, process};

const TIMEOUT: Duration = Duration::from_secs(10);
const CONTENT: &str = "readable";

/// What happened when a confined program tried to read two files.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub(crate) enum SandboxStatus {
    /// It could read the file that it was granted, and could not read the other.
    Enforced,
    /// It could read both files, and this system is known to have no sandbox. Each confined start
    /// warns about that.
    Unavailable,
    /// The sandbox is supposed to work on this system, and did not.
    Broken { problem: String },
}

/// Starts a confined shell twice, to read a granted file and then a file that is not granted. The
/// files are made in a new folder inside `scratch`.
pub(crate) async fn self_test(scratch: &Path) -> io::Result<SandboxStatus> {
    let work = tempfile::tempdir_in(scratch)?;
    let granted = work.path().join("granted");
    fs_err::create_dir(&granted)?;
    fs_err::write(granted.join("file"), format!("{CONTENT}\n"))?;
    fs_err::copy(granted.join("file"), work.path().join("file"))?;
    let request = SandboxRequest { own_read: vec![granted.clone()], ..SandboxRequest::default() };
    let confinement = request.confinement().map_err(io::Error::other)?;

    let allowed = read(&confinement, &granted, Path::new("file")).await;
    let forbidden = read(&confinement, &granted, &Path::new("..").join("file")).await;
    Ok(verdict(allowed, forbidden.is_ok(), native::restricts_files()))
}

fn verdict(allowed: Result<(), String>, read_forbidden: bool, is_expected: bool) -> SandboxStatus {
    let problem = match (allowed, read_forbidden) {
        (Ok(()), false) => return SandboxStatus::Enforced,
        (Ok(()), true) if !is_expected => return SandboxStatus::Unavailable,
        (Ok(()), true) => "a confined program read a file that it was not granted".to_owned(),
        (Err(why), _) => format!("a confined program could not read a granted file: {why}"),
    };
    SandboxStatus::Broken { problem }
}

/// Has a confined shell in `folder` print `file`. The error says why it did not.
async fn read(confinement: &Confinement, folder: &Path, file: &Path) -> Result<(), String> {
    let (shell, arguments): (_, &[&str]) = if cfg!(windows) {
        (environment::system_program_folders()[0].join("cmd.exe"), &["/d", "/c", "type"])
    } else {
        ("/bin/sh".into(), &["-c", r#"read -r line <"$0" && echo "$line""#])
    };
    let finished = async {
        let mut command = confinement.prepare(&shell)?.command;
        command.args(arguments).arg(file).current_dir(folder);
        process::run(command.into(), Instant::now() + TIMEOUT).await
    };
    match finished.await.map_err(|error| error.to_string())? {
        finished if finished.stdout.text.trim() == CONTENT => Ok(()),
        finished => Err(match finished.status {
            Some(status) => format!("{status} {}", finished.output()).trim_end().to_owned(),
            None => "it did not finish in time".to_owned(),
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sandbox_that_allows_too_much_or_too_little_is_broken() {
        let problem = |status| match status {
            SandboxStatus::Broken { problem } => problem,
            other => panic!("{other:?}"),
        };
        assert!(problem(verdict(Ok(()), true, true)).contains("was not granted"));
        assert!(problem(verdict(Err("killed".into()), false, true)).ends_with("file: killed"));
    }

    #[tokio::test]
    async fn the_sandbox_works_on_linux_and_macos_and_is_absent_on_windows() {
        let scratch = tempfile::tempdir().unwrap();
        let expected =
            if cfg!(windows) { SandboxStatus::Unavailable } else { SandboxStatus::Enforced };
        assert_eq!(self_test(scratch.path()).await.unwrap(), expected);
    }
}
