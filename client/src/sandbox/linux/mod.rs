//! Enforcement on Linux. Landlock restricts files. seccomp restricts sockets, and blocks the system
//! calls that could bypass either restriction.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetError, Scope, path_beneath_rules,
};
use rustix::thread::{self, CapabilitySet, CapabilitySets};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule, TargetArch,
};

use super::Confinement;

/// The version of Landlock that the rules are written for.
const NEWEST_ABI: ABI = ABI::V9;

/// The sandboxing features that the running kernel supports.
#[derive(Clone, Copy)]
struct Kernel {
    landlock: ABI,
    seccomp: Option<TargetArch>,
}

impl Kernel {
    fn current() -> Self {
        let has = |abi: &ABI| {
            let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
            strict.handle_access(AccessFs::from_all(*abi)).is_ok()
        };
        let landlock = [NEWEST_ABI, ABI::V6, ABI::V3, ABI::V2, ABI::V1].into_iter().find(has);
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        let arch = std::env::consts::ARCH.try_into().ok();
        Self {
            landlock: landlock.unwrap_or(ABI::Unsupported),
            seccomp: arch.filter(|_| status.contains("\nSeccomp:")),
        }
    }

    /// Whether Landlock can allow some Unix sockets and deny others.
    fn can_restrict_sockets(self) -> bool {
        self.landlock >= NEWEST_ABI
    }
}

/// Whether the running kernel claims that it can restrict access to files.
pub(super) fn restricts_files() -> bool {
    Kernel::current().landlock >= ABI::V1
}

impl Confinement {
    /// Lists the actions that this confinement forbids but the running kernel cannot prevent.
    pub(crate) fn unenforced(&self) -> Vec<&'static str> {
        self.unenforced_by(Kernel::current())
    }

    fn unenforced_by(&self, kernel: Kernel) -> Vec<&'static str> {
        let (has_landlock, has_seccomp) = (kernel.landlock >= ABI::V1, kernel.seccomp.is_some());
        let enforces_sockets =
            kernel.can_restrict_sockets() || (has_seccomp && self.sockets.is_empty());
        let gaps = [
            (!has_landlock, "reading and writing any file (the kernel has no Landlock)"),
            (has_landlock && kernel.landlock < ABI::V3, "truncating any file (needs Linux 6.2)"),
            (!has_seccomp && !self.network, "using the network (seccomp is not available)"),
            (!enforces_sockets, "connecting to any Unix socket (needs Landlock version 9)"),
        ];
        gaps.into_iter().filter_map(|(open, what)| open.then_some(what)).collect()
    }

    /// Returns a command for `program`, whose process confines itself just before `exec`.
    pub(crate) fn command(&self, program: &Path) -> io::Result<Command> {
        let mut command = Command::new(program);
        self.apply_by(Kernel::current(), &mut command).map(|()| command)
    }

    fn apply_by(&self, kernel: Kernel, command: &mut Command) -> io::Result<()> {
        let rules = (kernel.landlock >= ABI::V1).then(|| self.rules(kernel.landlock));
        let mut rules = rules.transpose().map_err(io::Error::other)?;
        let filter = kernel.seccomp.map(|arch| self.filter(kernel, arch));
        let filter = filter.transpose().map_err(io::Error::other)?;
        // A connector that runs as root keeps only the capabilities for using the files that it was
        // granted.
        let file_capabilities =
            CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER | CapabilitySet::CHOWN;
        let kept = thread::capabilities(None)?.permitted & file_capabilities;
        let capabilities = CapabilitySets {
            effective: kept,
            permitted: kept,
            inheritable: CapabilitySet::empty(),
        };

        let confine = move || {
            thread::set_no_new_privs(true)?;
            thread::set_capabilities(None, capabilities)?;
            let restricted = rules.take().is_none_or(|rules| rules.restrict_self().is_ok());
            let filtered =
                || filter.as_ref().is_none_or(|filter| seccompiler::apply_filter(filter).is_ok());
            if restricted && filtered() { Ok(()) } else { Err(io::Error::last_os_error()) }
        };
        // SAFETY: the closure runs between fork and exec, where it must not allocate or take a
        // lock. Everything that it uses was built above, and it makes only system calls.
        #[allow(unsafe_code, reason = "a confined thread would still share our memory")]
        unsafe {
            command.pre_exec(confine)
        };
        Ok(())
    }

    fn rules(&self, abi: ABI) -> Result<RulesetCreated, RulesetError> {
        let all = AccessFs::from_all(abi);
        let special: BitFlags<AccessFs> =
            AccessFs::MakeChar | AccessFs::MakeBlock | AccessFs::ResolveUnix;
        let mut rules = Ruleset::default().handle_access(all)?;
        if abi >= ABI::V6 {
            rules = rules.scope(Scope::from_all(abi))?;
        }
        let sockets = if abi >= NEWEST_ABI { &self.sockets[..] } else { &[] };
        rules
            .create()?
            .add_rules(path_beneath_rules(&self.read, AccessFs::from_read(abi)))?
            .add_rules(path_beneath_rules(&self.write, all & !special))?
            .add_rules(path_beneath_rules(sockets, AccessFs::ResolveUnix))
    }

    fn filter(&self, kernel: Kernel, arch: TargetArch) -> Result<BpfProgram, BackendError> {
        use SeccompCmpOp::{Eq, MaskedEq, Ne};
        let rule = |conditions: &[(u8, SeccompCmpOp, i32)]| {
            let condition = |(index, op, value): &(u8, SeccompCmpOp, i32)| {
                SeccompCondition::new(
                    *index,
                    SeccompCmpArgLen::Dword,
                    op.clone(),
                    value.cast_unsigned().into(),
                )
            };
            SeccompRule::new(conditions.iter().map(condition).collect::<Result<_, _>>()?)
        };
        let allows_unix = kernel.can_restrict_sockets() || !self.sockets.is_empty();
        // Netlink is always allowed, but only its routing protocol, which tells a program the
        // machine's addresses.
        let families = [
            (libc::AF_NETLINK, true),
            (libc::AF_UNIX, allows_unix),
            (libc::AF_INET, self.network),
            (libc::AF_INET6, self.network),
        ];
        let others: Vec<_> = families
            .iter()
            .filter(|(_, allowed)| *allowed)
            .map(|(family, _)| (0, Ne, *family))
            .collect();
        let other_netlink = rule(&[(0, Eq, libc::AF_NETLINK), (2, Ne, libc::NETLINK_ROUTE)])?;

        // A system call with an empty list of rules is always refused.
        let mut refused = BTreeMap::from([
            (libc::SYS_socket, vec![rule(&others)?, other_netlink]),
            // io_uring can open sockets without calling `socket`.
            (libc::SYS_io_uring_setup, vec![]),
            (libc::SYS_add_key, vec![]),
            (libc::SYS_keyctl, vec![]),
            (libc::SYS_request_key, vec![]),
            // `TIOCSTI` injects keystrokes into the user's terminal.
            (libc::SYS_ioctl, vec![rule(&[(1, Eq, libc::TIOCSTI as i32)])?]),
        ]);
        if !allows_unix {
            // A datagram socket from `socketpair` can send to any other Unix socket. The mask also
            // matches `SOCK_RAW`, which behaves in the same way.
            refused
                .insert(libc::SYS_socketpair, vec![rule(&[(1, MaskedEq(0xe), libc::SOCK_DGRAM)])?]);
        }
        if arch == TargetArch::x86_64 {
            // Also refuse the same system calls under their numbers in the x32 ABI.
            let x32 = |call| 0x4000_0000 | if call == libc::SYS_ioctl { 514 } else { call };
            refused.extend(refused.clone().into_keys().map(|call| (x32(call), vec![])));
        }
        let denied = SeccompAction::Errno(libc::EACCES.cast_unsigned());
        SeccompFilter::new(refused, SeccompAction::Allow, denied, arch)?.try_into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sandbox::SandboxRequest;

    #[test]
    fn an_older_kernel_closes_all_unix_sockets_or_says_that_it_cannot() {
        let scratch = tempfile::tempdir().unwrap();
        let socket = scratch.path().join("socket");
        let _listener = std::os::unix::net::UnixListener::bind(&socket).unwrap();
        let old = Kernel { landlock: ABI::V3, ..Kernel::current() };
        let outcome = |sockets| {
            let confinement =
                SandboxRequest { sockets, ..SandboxRequest::default() }.confinement().unwrap();
            let mut command = Command::new("/usr/bin/perl");
            command
                .args(["-MIO::Socket::UNIX", "-e", "IO::Socket::UNIX->new(shift) or exit 7"])
                .arg(&socket);
            confinement.apply_by(old, &mut command).unwrap();
            (command.status().unwrap().code(), confinement.unenforced_by(old).len())
        };
        assert_eq!(outcome(vec![]), (Some(7), 0));
        assert_eq!(outcome(vec!["/another".into()]), (Some(0), 1));
    }
}
