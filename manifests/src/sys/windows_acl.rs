//! Gives a file or a folder an access list that admits only the current user.
#![allow(unsafe_code, reason = "no maintained crate wraps these Windows functions")]

use std::ffi::c_void;
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::path::Path;
use std::ptr::null_mut;

use windows_sys::Win32::Foundation::LocalFree;
use windows_sys::Win32::Security::Authorization::{
    ConvertSidToStringSidW, ConvertStringSecurityDescriptorToSecurityDescriptorW, SDDL_REVISION_1,
};
use windows_sys::Win32::Security::{
    DACL_SECURITY_INFORMATION, GetTokenInformation, PROTECTED_DACL_SECURITY_INFORMATION,
    SetFileSecurityW, TOKEN_QUERY, TOKEN_USER, TokenUser,
};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

/// Memory that a Windows function allocated, which is freed when this is dropped.
struct Allocated<T>(*mut T);

impl<T> Drop for Allocated<T> {
    fn drop(&mut self) {
        // SAFETY: the pointer is null, or came from a function that allocates with `LocalAlloc`.
        unsafe { LocalFree(self.0.cast()) };
    }
}

fn checked(succeeded: i32) -> io::Result<()> {
    if succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Replaces the access list of `path`, so that only the current user and the system have access.
/// Whatever is later created inside a folder inherits the list.
///
/// The list names the user, and not the file's owner. What an elevated process creates is owned by
/// the Administrators group, and the same user could not read it later without elevation.
pub(super) fn restrict_to_user(path: &Path) -> io::Result<()> {
    let inherit = if path.is_dir() { "OICI" } else { "" };
    let text = format!("D:P(A;{inherit};FA;;;{})(A;{inherit};FA;;;SY)\0", current_user()?);
    let text: Vec<u16> = text.encode_utf16().collect();
    // The canonical form also works for a path longer than 260 characters.
    let path: Vec<u16> = fs_err::canonicalize(path)?.as_os_str().encode_wide().chain([0]).collect();
    let mut descriptor = Allocated::<c_void>(null_mut());
    // SAFETY: both strings end in a NUL, and the second call is made only if the first one has
    // filled in the descriptor.
    unsafe {
        checked(ConvertStringSecurityDescriptorToSecurityDescriptorW(
            text.as_ptr(),
            SDDL_REVISION_1,
            &mut descriptor.0,
            null_mut(),
        ))?;
        let parts = DACL_SECURITY_INFORMATION | PROTECTED_DACL_SECURITY_INFORMATION;
        checked(SetFileSecurityW(path.as_ptr(), parts, descriptor.0))
    }
}

/// Returns the security identifier of this process's user, such as `S-1-5-21-…`.
fn current_user() -> io::Result<String> {
    // A `TOKEN_USER` is followed by its identifier, which takes at most 68 bytes.
    let (mut token, mut buffer, mut used) = (null_mut(), [0_usize; 32], 0);
    let mut text = Allocated::<u16>(null_mut());
    // SAFETY: each call uses only what an earlier successful call has filled in. The buffer has the
    // stated size and a pointer's alignment, and the text ends in a NUL.
    unsafe {
        checked(OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &mut token))?;
        let token = OwnedHandle::from_raw_handle(token);
        let (size, user) = (size_of_val(&buffer) as u32, buffer.as_mut_ptr().cast::<TOKEN_USER>());
        checked(GetTokenInformation(
            token.as_raw_handle(),
            TokenUser,
            user.cast(),
            size,
            &mut used,
        ))?;
        checked(ConvertSidToStringSidW((*user).User.Sid, &mut text.0))?;
        let length = (0..).take_while(|at| *text.0.add(*at) != 0).count();
        Ok(String::from_utf16_lossy(std::slice::from_raw_parts(text.0, length)))
    }
}
