//! seccomp notification (see `seccomp_unotify(2)`): the kernel holds some of a connector's system
//! calls, and lets this process answer them.
//!
//! This module has no way to let a call continue. The connector could change the call's arguments
//! after they were checked.
#![allow(
    unsafe_code,
    reason = "no maintained crate wraps these calls without the C library libseccomp"
)]

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::OnceLock;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::OFlags;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
use seccompiler::{BpfProgram, sock_filter};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// Applies `filter` to this thread, and returns the descriptor on which its notifications arrive.
fn install(filter: &[sock_filter]) -> io::Result<OwnedFd> {
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr() as *mut _ };
    let (operation, flags) =
        (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER);
    // SAFETY: both crates' `sock_filter` have the kernel's layout, and the kernel only reads it.
    match unsafe { libc::syscall(libc::SYS_seccomp, operation, flags, &raw const program) } {
        ..0 => Err(io::Error::last_os_error()),
        // SAFETY: the call has returned a new descriptor.
        listener => Ok(unsafe { OwnedFd::from_raw_fd(listener as RawFd) }),
    }
}

/// Applies `filter` to this thread, and sends its listener to [`Listener::receive`]. This does not
/// allocate, so it can be called between fork and exec.
pub(super) fn install_and_send(filter: &BpfProgram, channel: &UnixStream) -> io::Result<()> {
    let (listener, mut space) =
        (install(filter)?, [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
    let (descriptors, mut control) = ([listener.as_fd()], SendAncillaryBuffer::new(&mut space));
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    rustix::net::sendmsg(channel, &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?;
    Ok(())
}

/// Whether this process can supervise a connector. That needs Linux 5.9, and fails if this process
/// is itself supervised, as it is in some containers.
pub(super) fn is_available() -> bool {
    static AVAILABLE: OnceLock<bool> = OnceLock::new();
    let try_it = || {
        let code = (libc::BPF_RET | libc::BPF_K) as u16;
        rustix::thread::set_no_new_privs(true)?;
        let listener = install(&[sock_filter { code, jt: 0, jf: 0, k: libc::SECCOMP_RET_ALLOW }])?;
        add_descriptor(&listener, 0, &listener, None, OFlags::empty())
    };
    // A kernel that can add a descriptor answers that there is no such call. The attempt has its
    // own thread, because a filter cannot be removed.
    *AVAILABLE.get_or_init(|| {
        let tried = std::thread::spawn(try_it).join();
        tried.is_ok_and(|added| added.is_err_and(|error| error.kind() == io::ErrorKind::NotFound))
    })
}

/// Makes a request of a listener.
///
/// # Safety
///
/// `T` must be the type that `request` takes.
unsafe fn control<T>(listener: &OwnedFd, request: libc::Ioctl, value: &mut T) -> io::Result<RawFd> {
    // SAFETY: the caller has matched the type to the request.
    match unsafe { libc::ioctl(listener.as_raw_fd(), request, std::ptr::from_mut(value)) } {
        ..0 => Err(io::Error::last_os_error()),
        result => Ok(result),
    }
}

fn add_descriptor(
    listener: &OwnedFd,
    id: u64,
    socket: &OwnedFd,
    replaced: Option<RawFd>,
    flags: OFlags,
) -> io::Result<RawFd> {
    let mut request = libc::seccomp_notif_addfd {
        id,
        flags: replaced.map_or(0, |_| libc::SECCOMP_ADDFD_FLAG_SETFD as u32),
        srcfd: socket.as_raw_fd().cast_unsigned(),
        newfd: replaced.unwrap_or(0).cast_unsigned(),
        newfd_flags: (flags & OFlags::CLOEXEC).bits(),
    };
    // SAFETY: this is the request's type.
    unsafe { control(listener, libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut request) }
}

fn watched(descriptor: OwnedFd) -> io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an `OwnedFd` stays open, and stays the same, until it is dropped.
    Ok(unsafe { AsyncFd::register_with_interest(descriptor, Interest::READABLE) }?)
}

/// Receives a connector's system calls. Once this is dropped, they all fail.
pub(super) struct Listener(AsyncFd<OwnedFd>);

impl Listener {
    /// Waits for [`install_and_send`]. Returns `None` if the connector was never started.
    pub(super) async fn receive(channel: UnixStream) -> io::Result<Option<Self>> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let receive = |channel: &OwnedFd| {
            let (mut control, flags) = (
                RecvAncillaryBuffer::new(&mut space),
                RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC,
            );
            rustix::net::recvmsg(channel, &mut [IoSliceMut::new(&mut [0])], &mut control, flags)?;
            Ok(control.drain().find_map(|message| match message {
                RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
                _ => None,
            }))
        };
        let listener = watched(channel.into())?.async_io(Interest::READABLE, receive).await?;
        listener.map(|listener| watched(listener).map(Self)).transpose()
    }

    /// Waits for the next call. Returns `None` once all the connector's processes have ended.
    pub(super) async fn next(&self) -> io::Result<Option<Call<'_>>> {
        let listener = self.0.get_ref();
        loop {
            let mut readiness = self.0.readable().await?;
            // The request below always blocks, so make sure that a call is waiting.
            let mut state = [PollFd::new(listener, PollFlags::IN)];
            rustix::io::retry_on_intr(|| poll(&mut state, Some(&Timespec::default())))?;
            if state[0].revents().contains(PollFlags::HUP) {
                return Ok(None);
            } else if !state[0].revents().contains(PollFlags::IN) {
                readiness.clear_ready();
                continue;
            }
            // SAFETY: the kernel wants the structure to be all zeroes, which is a valid value.
            let mut held: libc::seccomp_notif = unsafe { std::mem::zeroed() };
            // SAFETY: this is the request's type.
            match unsafe { control(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut held) } {
                Ok(_) => return Ok(Some(Call { listener, held })),
                // A signal has interrupted the call, or this request.
                Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EINTR)) => {}
                Err(error) => return Err(error),
            }
        }
    }
}

/// A system call that waits for our answer.
pub(super) struct Call<'a> {
    listener: &'a OwnedFd,
    held: libc::seccomp_notif,
}

impl Call<'_> {
    pub(super) fn number(&self) -> i64 {
        self.held.data.nr.into()
    }

    /// Returns an argument whose type in C is `int`.
    pub(super) fn integer(&self, index: usize) -> i32 {
        self.held.data.args[index] as i32
    }

    /// Returns a path in the calling thread's folder in `/proc`.
    pub(super) fn process_file(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.held.pid).into()
    }

    /// Fills `buffer` with the memory that an argument points to.
    pub(super) fn read(&self, index: usize, buffer: &mut [u8]) -> io::Result<()> {
        let memory = std::fs::File::open(self.process_file("mem"))?;
        self.check_still_waiting()?;
        memory.read_exact_at(buffer, self.held.data.args[index])
    }

    /// Returns our own handle to the descriptor that an argument names. Some containers forbid this.
    pub(super) fn descriptor(&self, index: usize) -> io::Result<OwnedFd> {
        // The call names a thread, and we need the ID of its process.
        let status = std::fs::read_to_string(self.process_file("status"))?;
        let id = status.lines().find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok());
        let id = id.and_then(Pid::from_raw).ok_or(io::ErrorKind::InvalidData)?;
        let process = pidfd_open(id, PidfdFlags::empty())?;
        self.check_still_waiting()?;
        Ok(pidfd_getfd(process, self.integer(index), PidfdGetfdFlags::empty())?)
    }

    /// If the call still waits, its process ID cannot have passed to another process.
    fn check_still_waiting(&self) -> io::Result<()> {
        let mut id = self.held.id;
        // SAFETY: this is the request's type.
        unsafe { control(self.listener, libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut id) }.map(drop)
    }

    /// Gives the caller `socket`, with the `NONBLOCK` and `CLOEXEC` bits of `flags`. It takes the
    /// place of the descriptor `replaced`, if there is one. Returns its number in the caller.
    pub(super) fn give(
        &self,
        socket: OwnedFd,
        replaced: Option<RawFd>,
        flags: OFlags,
    ) -> io::Result<RawFd> {
        rustix::fs::fcntl_setfl(&socket, flags & OFlags::NONBLOCK)?;
        add_descriptor(self.listener, self.held.id, &socket, replaced, flags)
    }

    /// Makes the call return `result`. An error that is not the system's becomes `EACCES`.
    pub(super) fn answer(self, result: io::Result<i32>) {
        let (val, error) = match result {
            Ok(value) => (value.into(), 0),
            Err(error) => (0, -error.raw_os_error().unwrap_or(libc::EACCES)),
        };
        let mut response = libc::seccomp_notif_resp { id: self.held.id, val, error, flags: 0 };
        // This fails only if the caller has stopped waiting.
        // SAFETY: this is the request's type.
        drop(unsafe { control(self.listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) });
    }
}
