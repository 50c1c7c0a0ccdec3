//! Which addresses a customer's webhook URL may lead to.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{IpNet, Ipv4Net, Ipv6Net};

const fn v4(octets: [u8; 4], length: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::from_octets(octets), length)
}

const fn v6(first: u16, second: u16, length: u8) -> Ipv6Net {
    Ipv6Net::new_assert(Ipv6Addr::new(first, second, 0, 0, 0, 0, 0, 0), length)
}

/// IANA's special-purpose ranges that are not globally reachable.
const SPECIAL_V4: [Ipv4Net; 15] = [
    v4([0, 0, 0, 0], 8),        // this network
    v4([10, 0, 0, 0], 8),       // private
    v4([100, 64, 0, 0], 10),    // shared address space
    v4([127, 0, 0, 0], 8),      // loopback
    v4([168, 63, 129, 16], 32), // not in the registry, but Azure's host agent
    v4([169, 254, 0, 0], 16),   // link-local, where cloud metadata lives
    v4([172, 16, 0, 0], 12),    // private
    v4([192, 0, 0, 0], 24),     // protocol assignments
    v4([192, 0, 2, 0], 24),     // documentation
    v4([192, 88, 99, 0], 24),   // 6to4 relays
    v4([192, 168, 0, 0], 16),   // private
    v4([198, 18, 0, 0], 15),    // benchmarking
    v4([198, 51, 100, 0], 24),  // documentation
    v4([203, 0, 113, 0], 24),   // documentation
    v4([224, 0, 0, 0], 3),      // multicast, reserved and broadcast
];

const GLOBAL_UNICAST: Ipv6Net = v6(0x2000, 0, 3);
const NAT64: Ipv6Net = v6(0x64, 0xff9b, 96);
const SPECIAL_V6: [Ipv6Net; 4] = [
    v6(0x2001, 0, 23),     // protocol assignments, Teredo among them
    v6(0x2001, 0xdb8, 32), // documentation
    v6(0x2002, 0, 16),     // 6to4
    v6(0x3fff, 0, 20),     // documentation
];

/// Whether `address` is on the public internet. An IPv4 address inside an IPv6 one is judged as itself.
pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => !SPECIAL_V4.iter().any(|range| range.contains(&address)),
        IpAddr::V6(address) if NAT64.contains(&address) => {
            is_public(Ipv4Addr::from_bits(address.to_bits() as u32).into())
        }
        IpAddr::V6(address) => {
            GLOBAL_UNICAST.contains(&address) && !SPECIAL_V6.iter().any(|range| range.contains(&address))
        }
    }
}

/// Public addresses over https, and the operator's own choice of networks over anything.
#[derive(Clone, Debug, Default)]
pub struct AddressPolicy {
    /// The networks that may be reached although they are not public, also over plain http.
    pub allowed: Vec<IpNet>,
}

/// Why an address may not be connected to. Neither message shows the address, which would tell a
/// customer what the operator's names resolve to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Denied {
    /// It is private, loopback, link-local or reserved.
    #[error("leads to an address that is not public, and not in `allow_networks`")]
    NotPublic,
    /// It is public, and the URL is not https.
    #[error("must use https, except to an address in `allow_networks`")]
    NotEncrypted,
}

impl AddressPolicy {
    /// Whether a connection to `address` may be made.
    pub fn check(&self, address: IpAddr, https: bool) -> Result<(), Denied> {
        if self.allowed.iter().any(|network| network.contains(&address.to_canonical())) {
            Ok(())
        } else if !is_public(address) {
            Err(Denied::NotPublic)
        } else if https {
            Ok(())
        } else {
            Err(Denied::NotEncrypted)
        }
    }
}
