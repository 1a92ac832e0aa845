//! Tells public addresses from those that lead to this machine or to the network that it is on.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, UdpSocket};
use std::sync::LazyLock;

use ipnet::IpNet;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scope {
    Public,
    /// Loopback, a private network, or anything else that the internet does not route.
    Private,
    /// Where a cloud's metadata service hands out the machine's credentials.
    LinkLocal,
}

/// 198.18.0.0/15 is not among these, because some VPNs resolve every public name to that range.
static PRIVATE: LazyLock<[IpNet; 11]> = LazyLock::new(|| {
    [
        "0.0.0.0/8",
        "10.0.0.0/8",
        "100.64.0.0/10",
        "127.0.0.0/8",
        // The address at which an Azure machine talks to its host.
        "168.63.129.16/32",
        "172.16.0.0/12",
        "192.0.0.0/24",
        "192.168.0.0/16",
        "224.0.0.0/3",
        "64:ff9b:1::/48",
        "fc00::/6",
    ]
    .map(|network| network.parse().expect("the networks are constants"))
});

impl Scope {
    pub(super) fn of(address: IpAddr) -> Self {
        let address = match address {
            IpAddr::V6(address) => embedded(address).map_or(address.into(), IpAddr::V4),
            address => address,
        };
        match address {
            IpAddr::V4(address) if address.is_link_local() => Self::LinkLocal,
            IpAddr::V6(address) if address.is_unicast_link_local() => Self::LinkLocal,
            _ if PRIVATE.iter().any(|network| network.contains(&address)) => Self::Private,
            _ => Self::Public,
        }
    }
}

/// Returns the IPv4 address that an IPv6 address stands for: in its mapped or compatible form, with
/// NAT64, or with 6to4. For `::` and `::1`, this gives an address in 0.0.0.0/8.
fn embedded(address: Ipv6Addr) -> Option<Ipv4Addr> {
    let ipv4 = |high: u16, low: u16| Ipv4Addr::from(u32::from(high) << 16 | u32::from(low));
    match address.segments() {
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => Some(ipv4(high, low)),
        _ => address.to_ipv4(),
    }
}

/// Whether `address` is one of this machine's own. A laptop often has a public IPv6 address, which
/// leads to the same services as loopback does.
pub(super) fn is_own(address: IpAddr) -> bool {
    let any: IpAddr =
        if address.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    // Connecting a UDP socket sends nothing. It only chooses the address to send from.
    let source = UdpSocket::bind((any, 0))
        .and_then(|socket| socket.connect((address, 9)).and_then(|()| socket.local_addr()));
    source.is_ok_and(|source| source.ip() == address)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_has_the_same_scope_in_each_of_its_forms() {
        for (scope, addresses) in [
            (Scope::Public, "1.1.1.1 172.32.0.1 2606:4700::1 ::ffff:1.1.1.1 64:ff9b::1.1.1.1"),
            (Scope::Private, "127.8.0.1 0.0.0.0 10.1.2.3 172.31.0.1 192.168.1.1 100.100.100.200"),
            (Scope::Private, "255.255.255.255 :: ::1 fd00:ec2::254 ff02::1 fec0::1"),
            (Scope::Private, "::ffff:127.0.0.1 ::10.0.0.1 64:ff9b::10.0.0.1 2002:7f00:1::"),
            (Scope::LinkLocal, "169.254.0.1 fe80::1 ::ffff:169.254.0.1 64:ff9b::169.254.0.1"),
        ] {
            for address in addresses.split(' ') {
                assert_eq!(Scope::of(address.parse().unwrap()), scope, "{address}");
            }
        }
    }
}
