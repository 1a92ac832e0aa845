//! What tests need from the operating system. A function that Windows lacks panics there, and each
//! test that uses it is marked as ignored on Windows.

pub use self::native::*;

#[cfg(unix)]
mod native {
    pub use std::os::unix::fs::symlink;
    use std::os::unix::fs::{MetadataExt, PermissionsExt};
    use std::path::Path;

    use rustix::io::Errno;
    use rustix::process::{Pid, Signal, kill_process, test_kill_process};

    /// Asserts that no other user may access `path`.
    #[track_caller]
    pub fn assert_private(path: impl AsRef<Path>) {
        assert_eq!(mode(&path) & 0o077, 0, "{}", path.as_ref().display());
    }

    pub fn mode(path: impl AsRef<Path>) -> u32 {
        path.as_ref().metadata().unwrap().mode() & 0o777
    }

    pub fn set_mode(path: impl AsRef<Path>, mode: u32) {
        std::fs::set_permissions(path, PermissionsExt::from_mode(mode)).unwrap();
    }

    pub fn make_socket(path: &Path) {
        std::os::unix::net::UnixListener::bind(path).unwrap();
    }

    /// Sends SIGTERM to a process.
    pub fn terminate(id: u32) {
        kill_process(Pid::from_raw(id.cast_signed()).unwrap(), Signal::TERM).unwrap();
    }

    pub fn has_ended(id: u32) -> bool {
        // A Linux container may have no process that reaps orphans, so one can remain a zombie.
        let is_zombie = || {
            std::fs::read_to_string(format!("/proc/{id}/stat"))
                .is_ok_and(|stat| stat.contains(") Z "))
        };
        test_kill_process(Pid::from_raw(id.cast_signed()).unwrap()) == Err(Errno::SRCH)
            || is_zombie()
    }
}

#[cfg(windows)]
#[allow(unsafe_code, reason = "the standard library has no access lists or process IDs")]
mod native {
    use std::os::windows::ffi::OsStrExt;
    use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
    use std::path::Path;
    use std::ptr::null_mut;

    use windows_sys::Win32::Foundation::WAIT_OBJECT_0;
    use windows_sys::Win32::Security::Authorization::ConvertSecurityDescriptorToStringSecurityDescriptorW;
    use windows_sys::Win32::Security::{DACL_SECURITY_INFORMATION, GetFileSecurityW};
    use windows_sys::Win32::System::Threading::{
        OpenProcess, PROCESS_SYNCHRONIZE, WaitForSingleObject,
    };

    /// Asserts that the access list of `path` admits only the system and one account.
    #[track_caller]
    pub fn assert_private(path: impl AsRef<Path>) {
        let name: Vec<u16> = path.as_ref().as_os_str().encode_wide().chain([0]).collect();
        let (mut descriptor, mut used, mut text) = ([0_u64; 512], 0, null_mut());
        // SAFETY: the buffer has the stated size, and the text is read only after it was made.
        let list = unsafe {
            let (part, buffer) = (DACL_SECURITY_INFORMATION, descriptor.as_mut_ptr().cast());
            assert_ne!(GetFileSecurityW(name.as_ptr(), part, buffer, 4096, &mut used), 0);
            let convert = ConvertSecurityDescriptorToStringSecurityDescriptorW;
            assert_ne!(convert(buffer, 1, part, &mut text, &mut used), 0);
            String::from_utf16_lossy(std::slice::from_raw_parts(text, used as usize))
        };
        let mut admitted: Vec<_> =
            list.split(")").filter_map(|entry| Some(entry.rsplit_once(';')?.1)).collect();
        admitted.retain(|who| *who != "SY");
        admitted.dedup();
        // `LA` is the account named Administrator.
        assert!(
            matches!(admitted[..], [who] if who.starts_with("S-1-5-21-") || who == "LA"),
            "{list}"
        );
    }

    pub fn has_ended(id: u32) -> bool {
        // SAFETY: the handle is used only if it is valid, and is closed once.
        unsafe {
            let process = OpenProcess(PROCESS_SYNCHRONIZE, 0, id);
            process.is_null()
                || WaitForSingleObject(OwnedHandle::from_raw_handle(process).as_raw_handle(), 0)
                    == WAIT_OBJECT_0
        }
    }

    pub fn symlink(_: impl AsRef<Path>, _: impl AsRef<Path>) -> std::io::Result<()> {
        panic!("Windows lets only some users make symbolic links")
    }

    pub fn mode(_: impl AsRef<Path>) -> u32 {
        panic!("Windows has no file modes")
    }

    pub fn set_mode(_: impl AsRef<Path>, _: u32) {
        panic!("Windows has no file modes")
    }

    pub fn make_socket(_: &Path) {
        panic!("Windows has no Unix sockets")
    }

    pub fn terminate(_: u32) {
        panic!("Windows has no SIGTERM")
    }
}
