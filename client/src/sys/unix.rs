//! Processes, signals, terminals and file modes on Linux and macOS.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};

use process_wrap::tokio::{ChildWrapper, CommandWrap, ProcessGroup};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{Pid, Signal};
use rustix::termios::QueueSelector;
use tokio::signal::unix::{SignalKind, signal};

/// Starts `command` as the leader of a new process group.
pub(super) fn spawn_group(command: tokio::process::Command) -> io::Result<Box<dyn ChildWrapper>> {
    CommandWrap::from(command).wrap(ProcessGroup::leader()).spawn()
}

/// A shell in a program's process group, which kills the group when its input is closed. Only this
/// process has the other end, so that happens even if this process is killed with SIGKILL.
pub(super) struct Watchdog(
    #[expect(dead_code, reason = "it holds the pipe")] Option<tokio::process::ChildStdin>,
);

impl Watchdog {
    /// On a system with no shell, the group goes without one.
    pub(super) fn of(group: &dyn ChildWrapper) -> Self {
        let start = |leader: u32| {
            let mut shell = tokio::process::Command::new("/bin/sh");
            shell
                .args(["-c", "trap '' TERM HUP; read -r _; kill -s KILL 0"])
                .env_clear()
                .current_dir("/");
            shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
            shell.process_group(leader.cast_signed()).spawn().ok()?.stdin
        };
        Self(group.id().and_then(start))
    }
}

/// Asks a group to exit. Returns false if the request could not be sent.
pub(super) fn ask_to_exit(group: &dyn ChildWrapper) -> bool {
    group.signal(Signal::TERM.as_raw()).is_ok()
}

/// Replaces this process with `command`, which inherits the `locks`.
pub(super) fn hand_over<'a>(
    mut command: std::process::Command,
    locks: impl Iterator<Item = &'a File>,
) -> io::Error {
    make_inheritable(locks).err().unwrap_or_else(|| command.exec())
}

fn make_inheritable<'a>(mut files: impl Iterator<Item = &'a File>) -> io::Result<()> {
    Ok(files.try_for_each(|file| fcntl_setfd(file, FdFlags::empty()))?)
}

/// Runs `command` on this process's streams, and then exits with its exit code. If a signal ended
/// it, the code is 128 plus the signal's number, as in a shell.
///
/// The wait blocks the caller's runtime on purpose. A signal that asks us to stop is passed on to
/// the program, which must be given time to handle it.
pub(super) fn hand_over_and_stay<'a>(
    command: std::process::Command,
    locks: impl Iterator<Item = &'a File>,
) -> io::Error {
    let wait = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        runtime.block_on(run_and_forward_signals(command))
    };
    let status = make_inheritable(locks).and_then(|()| {
        let waited = std::thread::scope(|scope| scope.spawn(wait).join());
        waited.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    });
    match status {
        Ok(status) => {
            std::process::exit(status.code().unwrap_or(128 + status.signal().unwrap_or(0)))
        }
        Err(error) => error,
    }
}

async fn run_and_forward_signals(mut command: std::process::Command) -> io::Result<ExitStatus> {
    // A terminal sends Ctrl-C to the program itself.
    let kinds = [Signal::TERM, Signal::QUIT, Signal::USR1, Signal::USR2].into_iter();
    let kinds = kinds.chain((!io::stdin().is_terminal()).then_some(Signal::INT));
    let kinds: Vec<_> = kinds.chain((!under_nohup()).then_some(Signal::HUP)).collect();
    let signals = kinds.iter().map(|kind| signal(SignalKind::from_raw(kind.as_raw())));
    let mut signals = signals.collect::<io::Result<Vec<_>>>()?;
    end_with_this_thread(&mut command);
    let null = File::options().read(true).write(true).open("/dev/null")?;
    let mut child = tokio::process::Command::from(command).spawn()?;
    // The editor must notice when the program closes its streams, so do not keep them open.
    rustix::stdio::dup2_stdin(&null)?;
    rustix::stdio::dup2_stdout(&null)?;
    release_own_code();
    loop {
        let received =
            futures_util::future::select_all(signals.iter_mut().map(|one| Box::pin(one.recv())));
        let kind = tokio::select! {
            status = child.wait() => return status,
            (_, index, _) = received => kinds[index],
        };
        if let Some(id) = child.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            rustix::process::kill_process(id, kind)?;
        }
    }
}

/// Unmaps the pages of this program's code that are in memory. Most ran only to start the
/// connector, and would count as this process's memory for as long as it waits. The kernel maps a
/// page again when it is next used. This does nothing on a system with no `/proc`.
#[allow(unsafe_code, reason = "no safe function gives this advice")]
fn release_own_code() {
    let (maps, here) =
        (std::fs::read_to_string("/proc/self/maps"), release_own_code as fn() as usize);
    let range = |line: &str| {
        let (start, end) = line.split_once(" r-xp ")?.0.split_once('-')?;
        Some(usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?)
    };
    if let Some(code) =
        maps.unwrap_or_default().lines().filter_map(range).find(|code| code.contains(&here))
    {
        // SAFETY: these pages are a read-only copy of the program's file, so nothing in them is
        // lost.
        unsafe { libc::madvise(code.start as *mut _, code.len(), libc::MADV_DONTNEED) };
    }
}

/// Has the kernel kill the program when this thread ends, even if that is because of SIGKILL.
#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "only the new process can ask for this")]
fn end_with_this_thread(command: &mut std::process::Command) {
    let ask = || Ok(rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?);
    // SAFETY: the closure makes one system call, and does not allocate.
    unsafe { command.pre_exec(ask) };
}

/// Only Linux can do this. Elsewhere the program ends when its input is closed.
#[cfg(not(target_os = "linux"))]
fn end_with_this_thread(_: &mut std::process::Command) {}

/// Returns a future that resolves on SIGTERM, SIGINT or SIGHUP. The signal handlers are installed
/// before this function returns.
pub(crate) fn stop_signal() -> io::Result<impl Future<Output = ()> + use<>> {
    let kinds = [SignalKind::terminate(), SignalKind::interrupt()];
    let kinds = kinds.into_iter().chain((!under_nohup()).then(SignalKind::hangup));
    let mut signals = kinds.map(signal).collect::<io::Result<Vec<_>>>()?;
    Ok(async move {
        futures_util::future::select_all(signals.iter_mut().map(|one| Box::pin(one.recv()))).await;
    })
}

/// Whether this process ignores SIGHUP, as it does under `nohup`. Installing a handler would undo
/// that.
#[allow(unsafe_code, reason = "no safe function reads a signal's action")]
fn under_nohup() -> bool {
    // SAFETY: all zeroes is a valid `sigaction`. With no new action, the call changes nothing.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut current) == 0
            && current.sa_sigaction == libc::SIG_IGN
    }
}

/// Discards what has been typed at the terminal and not read yet. Returns whether there was any.
pub(crate) fn discard_typed_input() -> io::Result<bool> {
    let has_input = rustix::io::ioctl_fionread(io::stdin())? > 0;
    rustix::termios::tcflush(io::stdin(), QueueSelector::IFlush)?;
    Ok(has_input)
}

/// Returns the absolute `path` if it is a file that this user may execute.
pub(crate) fn find_program(path: &Path) -> Option<PathBuf> {
    which::which_global(path).ok()
}

pub(super) fn is_writable(path: &Path) -> bool {
    rustix::fs::access(path, rustix::fs::Access::WRITE_OK).is_ok()
}

/// The path of this user's folder among the system's temporary files.
pub(super) fn own_temporary_folder() -> PathBuf {
    super::real(&std::env::temp_dir())
        .join(format!("mcpdepot-{}", rustix::process::geteuid().as_raw()))
}

/// Creates a private folder where other users can write too, and fails if one of them was first.
pub(super) fn claim_folder(path: &Path) -> io::Result<()> {
    super::create_private_folder(path)?;
    let found = path.symlink_metadata()?;
    match found.is_dir()
        && found.uid() == rustix::process::geteuid().as_raw()
        && found.mode() & 0o077 == 0
    {
        true => Ok(()),
        false => Err(io::Error::other("it is not a private folder of yours")),
    }
}

pub(crate) fn symlink(target: impl AsRef<Path>, path: &Path) -> io::Result<()> {
    fs_err::os::unix::fs::symlink(target, path)
}

/// Lets everyone read a file, and lets its owner write to it.
pub(super) fn make_ordinary(path: &Path, executable: bool) -> io::Result<()> {
    fs_err::set_permissions(path, PermissionsExt::from_mode(if executable { 0o755 } else { 0o644 }))
}

pub(super) fn is_executable_in_dir(metadata: &cap_std::fs::Metadata) -> Option<bool> {
    Some(cap_std::fs::MetadataExt::mode(metadata) & 0o111 != 0)
}

/// Returns a text that changes when the file at `path` is modified or replaced. The cache finds
/// known runtimes by its hash, so its form must stay the same in every release.
pub(crate) fn fingerprint(path: &Path, file: &std::fs::Metadata) -> String {
    format!("{:?}", (path, file.ino(), file.size(), file.mtime(), file.mtime_nsec()))
}

/// The folder for settings that apply to every user, and that only an administrator can change.
pub(crate) fn system_settings() -> io::Result<PathBuf> {
    Ok(if cfg!(target_os = "macos") { "/Library/Application Support" } else { "/etc" }.into())
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, SystemTime};

    use super::*;

    #[test]
    fn a_fingerprint_has_the_form_that_the_first_release_stored() {
        let file = tempfile::tempfile().unwrap();
        file.set_len(3).unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(5)).unwrap();
        let metadata = file.metadata().unwrap();
        let expected = format!("(\"/bin/node\", {}, 3, 5, 0)", metadata.ino());
        assert_eq!(fingerprint(Path::new("/bin/node"), &metadata), expected);
    }
}
