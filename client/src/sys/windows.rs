//! Processes, Ctrl-C, consoles and programs on Windows.

use std::fs::File;
use std::io;
use std::os::windows::fs::MetadataExt;
use std::os::windows::io::AsRawHandle;
use std::path::{Path, PathBuf};

use process_wrap::tokio::{ChildWrapper, CommandWrap, CreationFlags, JobObject, KillOnDrop};
use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close};
use windows_sys::Win32::System::Console::{
    FlushConsoleInputBuffer, INPUT_RECORD, KEY_EVENT, PeekConsoleInputW,
};
use windows_sys::Win32::System::Threading::CREATE_NO_WINDOW;

/// The kinds of file that can be started. The standard library starts a batch file through
/// `cmd.exe`, and escapes its arguments so that they stay text.
const PROGRAM_EXTENSIONS: &str = ".COM;.EXE;.BAT;.CMD";

/// Starts `command` in a job object that no process can leave. Windows kills everything in the job
/// when its handle is closed, even if that is because this process was killed.
fn spawn_in_job(command: tokio::process::Command, flags: u32) -> io::Result<Box<dyn ChildWrapper>> {
    CommandWrap::from(command).wrap(CreationFlags(flags)).wrap(KillOnDrop).wrap(JobObject).spawn()
}

/// Starts `command` in a new job object. It gets a hidden console of its own, so no window appears
/// under a desktop application, and it does not receive our Ctrl-C.
pub(super) fn spawn_group(command: tokio::process::Command) -> io::Result<Box<dyn ChildWrapper>> {
    spawn_in_job(command, CREATE_NO_WINDOW)
}

/// Does nothing, because the job object ends a group when this process is killed.
pub(super) struct Watchdog;

impl Watchdog {
    pub(super) fn of(_: &dyn ChildWrapper) -> Self {
        Self
    }
}

/// Returns false, because Windows has no signal that asks a process to exit.
pub(super) fn ask_to_exit(_: &dyn ChildWrapper) -> bool {
    false
}

/// Windows cannot replace a process, so this one always stays.
pub(super) use self::hand_over_and_stay as hand_over;

/// Runs `command` on this process's streams and console, and then exits with its exit code. This
/// process holds the locks until then.
///
/// The wait blocks the runtime on purpose. The program receives Ctrl-C from the console too, and
/// must be given time to handle it.
pub(super) fn hand_over_and_stay<'a>(
    command: std::process::Command,
    _locks: impl Iterator<Item = &'a File>,
) -> io::Error {
    let runtime = tokio::runtime::Handle::current();
    let status = spawn_in_job(command.into(), 0).and_then(|mut job| {
        let wait = || runtime.block_on(job.inner_mut().wait());
        let waited = std::thread::scope(|scope| scope.spawn(wait).join());
        waited.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    });
    match status {
        Ok(status) => std::process::exit(status.code().unwrap_or(1)),
        Err(error) => error,
    }
}

/// Returns a future that resolves on Ctrl-C or Ctrl-Break, or when the console is closed. The
/// handlers are installed before this function returns.
pub(crate) fn stop_signal() -> io::Result<impl Future<Output = ()> + use<>> {
    let (mut interrupt, mut ctrl_break_key, mut close) = (ctrl_c()?, ctrl_break()?, ctrl_close()?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = ctrl_break_key.recv() => {}
            _ = close.recv() => {}
        }
    })
}

/// Discards what has been typed at the console and not read yet. Returns whether there was any.
#[allow(unsafe_code, reason = "the standard library cannot look at a console's pending input")]
pub(crate) fn discard_typed_input() -> io::Result<bool> {
    let (console, mut events, mut count) =
        (io::stdin().as_raw_handle(), [INPUT_RECORD::default(); 64], 0);
    // SAFETY: the array has the stated length, and the union is read only as the event's own type.
    unsafe {
        if PeekConsoleInputW(console, events.as_mut_ptr(), events.len() as u32, &mut count) == 0
            || FlushConsoleInputBuffer(console) == 0
        {
            return Err(io::Error::last_os_error());
        }
        // Releasing the Enter key is an event too, so count only the presses of printable keys.
        Ok(events.iter().take(count as usize).any(|event| {
            u32::from(event.EventType) == KEY_EVENT
                && event.Event.KeyEvent.bKeyDown != 0
                && event.Event.KeyEvent.uChar.UnicodeChar >= u16::from(b' ')
        }))
    }
}

/// Returns the program that the absolute `path` stands for, such as `npm.cmd` for `npm`.
///
/// The `which` crate is not used, because it finds nothing without `PATHEXT`, and many editors do
/// not pass that variable on.
pub(crate) fn find_program(path: &Path) -> Option<PathBuf> {
    let can_start = |extension: &&str| {
        PROGRAM_EXTENSIONS.split(';').any(|known| known[1..].eq_ignore_ascii_case(extension))
    };
    let named =
        path.extension().and_then(|own| own.to_str()).filter(can_start).map(|_| path.into());
    let extensions = super::variable("PATHEXT").unwrap_or(PROGRAM_EXTENSIONS.into()).to_lowercase();
    let extensions =
        extensions.split(';').filter_map(|one| one.strip_prefix('.')).filter(can_start);
    let extended = extensions.map(|extension| path.with_added_extension(extension));
    named.into_iter().chain(extended).find(|file| file.is_file())
}

/// Windows has no simple way to ask this, so it tries.
pub(super) fn is_writable(path: &Path) -> bool {
    !tempfile::tempfile_in(path).is_err_and(|error| super::read_only::is_read_only(&error))
}

/// The path of mcpdepot's folder among the temporary files, which are this user's own.
pub(super) fn own_temporary_folder() -> PathBuf {
    std::env::temp_dir().join("mcpdepot")
}

pub(super) use super::create_private_folder as claim_folder;

/// Always fails. Callers check [`HAS_UNIX_FILES`](super::HAS_UNIX_FILES) first.
pub(crate) fn symlink(_target: impl AsRef<Path>, _path: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Clears a file's read-only attribute.
#[allow(clippy::permissions_set_readonly_false, reason = "the lint is about Unix modes")]
pub(super) fn make_ordinary(path: &Path, _executable: bool) -> io::Result<()> {
    let mut permissions = fs_err::metadata(path)?.permissions();
    if !permissions.readonly() {
        return Ok(());
    }
    permissions.set_readonly(false);
    fs_err::set_permissions(path, permissions)
}

pub(super) fn is_executable_in_dir(_: &cap_std::fs::Metadata) -> Option<bool> {
    None
}

/// Returns a text that changes when the file at `path` is modified or replaced.
pub(crate) fn fingerprint(path: &Path, file: &std::fs::Metadata) -> String {
    format!("{:?}", (path, file.creation_time(), file.len(), file.last_write_time()))
}

/// The folder for settings that apply to every user. It is not read from `%ProgramData%`, because a
/// user can change that variable.
pub(crate) fn system_settings() -> io::Result<PathBuf> {
    known_folders::get_known_folder_path(known_folders::KnownFolder::ProgramData)
        .ok_or_else(|| io::Error::other("Windows does not say where its ProgramData folder is"))
}
