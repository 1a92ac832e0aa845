//! Identifies the current boot of this machine.

/// Returns a text that changes each time the machine starts, or `None` if the system has none.
#[cfg(not(any(target_os = "macos", windows)))]
pub(crate) fn boot_id() -> Option<String> {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()
}

/// Returns a text that changes each time the machine starts.
#[cfg(target_os = "macos")]
#[allow(unsafe_code, reason = "the standard library cannot read a sysctl")]
pub(crate) fn boot_id() -> Option<String> {
    let (name, mut uuid) = (c"kern.bootsessionuuid", [0_u8; 64]);
    let mut length = uuid.len();
    // SAFETY: the name ends in a NUL, and `length` is the size of the buffer.
    let status = unsafe {
        libc::sysctlbyname(
            name.as_ptr(),
            uuid.as_mut_ptr().cast(),
            &mut length,
            std::ptr::null_mut(),
            0,
        )
    };
    let uuid = std::ffi::CStr::from_bytes_until_nul(&uuid).ok().filter(|_| status == 0)?;
    Some(uuid.to_string_lossy().into())
}

/// Returns the time at which the machine started.
#[cfg(windows)]
#[allow(unsafe_code, reason = "the standard library cannot read the boot time")]
pub(crate) fn boot_id() -> Option<String> {
    use windows_sys::Wdk::System::SystemInformation::{
        NtQuerySystemInformation, SystemTimeOfDayInformation,
    };
    let mut times = [0_i64; 6];
    let (size, buffer) = (size_of_val(&times) as u32, times.as_mut_ptr().cast());
    // SAFETY: the buffer has the stated size.
    let status = unsafe {
        NtQuerySystemInformation(SystemTimeOfDayInformation, buffer, size, std::ptr::null_mut())
    };
    // Setting the clock moves the boot time too. The fifth field is the total of those moves.
    let [boot_time, _, _, _, adjustment, _] = times;
    (status == 0).then(|| boot_time.wrapping_sub(adjustment).to_string())
}

#[cfg(test)]
mod tests {
    #[test]
    fn this_system_has_a_boot_id_that_stays_the_same() {
        let first = super::boot_id().unwrap();
        assert!(first.len() >= 16, "{first:?}");
        assert_eq!(super::boot_id(), Some(first));
    }
}
