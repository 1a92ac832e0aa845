//! The seccomp filters, which restrict sockets and block the system calls that could bypass the
//! sandbox.

use std::collections::BTreeMap;

use libc::{AF_INET, AF_INET6, AF_NETLINK, AF_UNIX, MSG_FASTOPEN, SOCK_DGRAM, SOCK_STREAM};
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule, TargetArch,
};

type Result<T> = std::result::Result<T, BackendError>;

/// The bits of a socket's type that are not flags.
const TYPE_MASK: u64 = 0xf;

/// What a connector may do with IP sockets.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum IpSockets {
    None,
    /// It may create them, but only the supervisor can connect them. This must be combined with the
    /// [`supervised`] filter.
    Supervised,
    Any,
}

/// Returns a rule that matches if each listed argument of the system call passes its test.
fn rule(conditions: &[(u8, SeccompCmpOp, i32)]) -> Result<SeccompRule> {
    let condition = |(index, op, value): &(u8, SeccompCmpOp, i32)| {
        let value = value.cast_unsigned().into();
        SeccompCondition::new(*index, SeccompCmpArgLen::Dword, op.clone(), value)
    };
    SeccompRule::new(conditions.iter().map(condition).collect::<Result<_>>()?)
}

fn has_flag(index: u8, flag: i32) -> (u8, SeccompCmpOp, i32) {
    (index, MaskedEq(flag.cast_unsigned().into()), flag)
}

/// Returns the filter that every confined connector gets. If `allows_unix` is false, it cannot use a
/// Unix socket either, unless the supervisor connects it.
pub(super) fn refusals(arch: TargetArch, ip: IpSockets, allows_unix: bool) -> Result<BpfProgram> {
    // Netlink is always allowed, but only its routing protocol, which tells a program the machine's
    // addresses.
    let families = [
        (AF_NETLINK, true),
        (AF_UNIX, allows_unix || ip == IpSockets::Supervised),
        (AF_INET, ip != IpSockets::None),
        (AF_INET6, ip != IpSockets::None),
    ];
    let allowed = families.iter().filter(|(_, is_allowed)| *is_allowed);
    let others: Vec<_> = allowed.map(|(family, _)| (0, Ne, *family)).collect();
    let other_netlink = rule(&[(0, Eq, AF_NETLINK), (2, Ne, libc::NETLINK_ROUTE)])?;

    // A system call with an empty list of rules is always refused.
    let mut refused = BTreeMap::from([
        (libc::SYS_socket, vec![rule(&others)?, other_netlink]),
        (libc::SYS_socketpair, vec![rule(&[(0, Ne, AF_UNIX)])?]),
        // io_uring can open sockets without calling `socket`.
        (libc::SYS_io_uring_setup, vec![]),
        (libc::SYS_add_key, vec![]),
        (libc::SYS_keyctl, vec![]),
        (libc::SYS_request_key, vec![]),
        // `TIOCSTI` injects keystrokes into the user's terminal.
        (libc::SYS_ioctl, vec![rule(&[(1, Eq, libc::TIOCSTI as i32)])?]),
    ]);
    if !allows_unix {
        // A datagram socket can send to any other Unix socket without connecting. The mask also
        // matches `SOCK_RAW`, which behaves in the same way.
        let datagram = rule(&[(0, Eq, AF_UNIX), (1, MaskedEq(0xe), SOCK_DGRAM)])?;
        for call in [libc::SYS_socket, libc::SYS_socketpair] {
            refused.entry(call).or_default().push(datagram.clone());
        }
    }
    if ip == IpSockets::Supervised {
        for (call, rule) in ways_around_connect()? {
            refused.entry(call).or_default().push(rule);
        }
    }
    if arch == TargetArch::x86_64 {
        let restricted = refused.keys().copied().chain([libc::SYS_connect, libc::SYS_listen]);
        refused.extend(restricted.map(|call| (in_x32_abi(call), vec![])).collect::<Vec<_>>());
    }
    let denied = SeccompAction::Errno(libc::EACCES.cast_unsigned());
    SeccompFilter::new(refused, SeccompAction::Allow, denied, arch)?.try_into()
}

/// Returns the rules for the system calls that could reach a host without the supervisor's help.
fn ways_around_connect() -> Result<Vec<(i64, SeccompRule)>> {
    let mut ways = vec![
        // TCP Fast Open connects as part of sending.
        (libc::SYS_sendto, rule(&[has_flag(3, MSG_FASTOPEN)])?),
        (libc::SYS_sendmsg, rule(&[has_flag(2, MSG_FASTOPEN)])?),
        (libc::SYS_sendmmsg, rule(&[has_flag(3, MSG_FASTOPEN)])?),
        // Once the supervisor has exited, a new one could take over and let each `connect` through.
        (libc::SYS_seccomp, rule(&[has_flag(1, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as i32)])?),
    ];
    for family in [AF_INET, AF_INET6] {
        // Other protocols, such as SCTP, also connect as part of sending.
        let protocol = [0, libc::IPPROTO_TCP, libc::IPPROTO_UDP].map(|known| (2, Ne, known));
        ways.push((libc::SYS_socket, rule(&[&[(0, Eq, family)], &protocol[..]].concat())?));
        for kind in (0..=TYPE_MASK as i32).filter(|kind| ![SOCK_STREAM, SOCK_DGRAM].contains(kind))
        {
            ways.push((
                libc::SYS_socket,
                rule(&[(0, Eq, family), (1, MaskedEq(TYPE_MASK), kind)])?,
            ));
        }
    }
    Ok(ways)
}

/// Returns the number under which an x86-64 program can also make `call`.
fn in_x32_abi(call: i64) -> i64 {
    0x4000_0000
        | match call {
            libc::SYS_ioctl => 514,
            libc::SYS_sendmsg => 518,
            libc::SYS_sendmmsg => 538,
            call => call,
        }
}

/// Returns the filter that passes `connect`, `listen` and the creation of a UDP socket to the
/// supervisor. The kernel never carries out these calls itself.
pub(super) fn supervised(arch: TargetArch) -> Result<BpfProgram> {
    let udp = |family| rule(&[(0, Eq, family), (1, MaskedEq(TYPE_MASK), SOCK_DGRAM)]);
    let calls = BTreeMap::from([
        (libc::SYS_connect, vec![]),
        (libc::SYS_listen, vec![]),
        (libc::SYS_socket, vec![udp(AF_INET)?, udp(AF_INET6)?]),
    ]);
    // seccompiler has no action for a notification, so compile another one and replace it.
    let filter = SeccompFilter::new(calls, SeccompAction::Allow, SeccompAction::Trace(0), arch)?;
    let mut program = BpfProgram::try_from(filter)?;
    for step in &mut program {
        if (step.code.into(), step.k) == (libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_TRACE) {
            step.k = libc::SECCOMP_RET_USER_NOTIF;
        }
    }
    Ok(program)
}
