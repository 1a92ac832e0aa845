//! Enforcement on Linux. Landlock restricts files. seccomp restricts sockets, and blocks the system
//! calls that could bypass either restriction. For a list of hosts, it also passes each `connect` to a
//! supervisor in this process.

mod filter;
mod notify;
mod resolver;
mod supervisor;

use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetError, Scope, path_beneath_rules,
};
use rustix::thread::{self, CapabilitySet, CapabilitySets};
use seccompiler::TargetArch;

use self::filter::IpSockets;
use super::proxy::Proxy;
use super::{Confinement, Network, Prepared};

/// Whether a client that ignores the proxy variables can still reach its hosts through the proxy.
pub(crate) const SEES_DIRECT_CONNECTIONS: bool = true;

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
        let ip = self.ip_sockets(kernel);
        let enforces_sockets =
            kernel.can_restrict_sockets() || (has_seccomp && !self.allows_unix(kernel));
        let gaps = [
            (!has_landlock, "reading and writing any file (the kernel has no Landlock)"),
            (has_landlock && kernel.landlock < ABI::V3, "truncating any file (needs Linux 6.2)"),
            (!has_seccomp && ip == IpSockets::None, "using the network (seccomp is not available)"),
            (
                matches!(self.network, Network::Proxy(_)) && ip == IpSockets::Any,
                "reaching any host (needs seccomp notification, which Linux has from 5.9 and some \
                 containers keep to themselves)",
            ),
            (
                !has_landlock && ip == IpSockets::Supervised,
                "taking control of its proxy (the kernel has no Landlock)",
            ),
            (!enforces_sockets, "connecting to any Unix socket (needs Landlock version 9)"),
        ];
        gaps.into_iter().filter_map(|(open, what)| open.then_some(what)).collect()
    }

    fn ip_sockets(&self, kernel: Kernel) -> IpSockets {
        match &self.network {
            Network::Proxy(_) if kernel.seccomp.is_some() && notify::is_available() => {
                IpSockets::Supervised
            }
            Network::Proxy(rules) if rules.policy.hosts.is_empty() => IpSockets::None,
            Network::Closed => IpSockets::None,
            Network::Proxy(_) | Network::Open => IpSockets::Any,
        }
    }

    /// Whether the connector may use Unix sockets by itself. A supervisor can connect it to those
    /// that are granted, so it does not need to.
    fn allows_unix(&self, kernel: Kernel) -> bool {
        kernel.can_restrict_sockets()
            || (!self.sockets.is_empty() && self.ip_sockets(kernel) != IpSockets::Supervised)
    }

    /// Returns a command for `program`, whose process confines itself just before `exec`.
    pub(crate) fn prepare(&self, program: &Path) -> io::Result<Prepared> {
        self.prepare_for(Kernel::current(), program)
    }

    fn prepare_for(&self, kernel: Kernel, program: &Path) -> io::Result<Prepared> {
        let rules = (kernel.landlock >= ABI::V1).then(|| self.rules(kernel.landlock));
        let mut rules = rules.transpose().map_err(io::Error::other)?;
        let ip = self.ip_sockets(kernel);
        let filter =
            kernel.seccomp.map(|arch| filter::refusals(arch, ip, self.allows_unix(kernel)));
        let filter = filter.transpose().map_err(io::Error::other)?;
        let (proxy, supervision) = match (&self.network, ip, kernel.seccomp) {
            (Network::Proxy(rules), IpSockets::Supervised, Some(arch)) => {
                let (proxy, channel) = supervisor::start(rules, self.sockets.clone())?;
                (Some(proxy), Some((filter::supervised(arch).map_err(io::Error::other)?, channel)))
            }
            (Network::Proxy(rules), IpSockets::Any, _) => (Some(Proxy::listen(rules)?.0), None),
            _ => (None, None),
        };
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
            // This comes first, because the other filter refuses it.
            if let Some((supervised, channel)) = &supervision {
                notify::install_and_send(supervised, channel)?;
            }
            let restricted = rules.take().is_none_or(|rules| rules.restrict_self().is_ok());
            let filtered =
                || filter.as_ref().is_none_or(|filter| seccompiler::apply_filter(filter).is_ok());
            if restricted && filtered() { Ok(()) } else { Err(io::Error::last_os_error()) }
        };
        let mut command = Command::new(program);
        // SAFETY: the closure runs between fork and exec, where it must not allocate or take a
        // lock. Everything that it uses was built above, and it makes only system calls.
        #[allow(unsafe_code, reason = "a confined thread would still share our memory")]
        unsafe {
            command.pre_exec(confine)
        };
        Ok(Prepared { command, proxy })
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
            let mut command =
                confinement.prepare_for(old, "/usr/bin/perl".as_ref()).unwrap().command;
            command
                .args(["-MIO::Socket::UNIX", "-e", "IO::Socket::UNIX->new(shift) or exit 7"])
                .arg(&socket);
            (command.status().unwrap().code(), confinement.unenforced_by(old).len())
        };
        assert_eq!(outcome(vec![]), (Some(7), 0));
        assert_eq!(outcome(vec!["/another".into()]), (Some(0), 1));
    }
}
