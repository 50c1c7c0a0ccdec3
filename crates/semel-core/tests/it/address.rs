//! Which addresses a webhook may go to. Nothing here opens a connection.

use semel_core::address::{AddressPolicy, Denied, is_public};

#[test]
fn special_ranges_are_not_public_however_they_are_wrapped() {
    let v4 =
        "0.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255 127.0.0.1 168.63.129.16 169.254.0.1 172.16.0.0
              172.31.255.255 192.0.0.1 192.0.2.1 192.88.99.1 192.168.0.1 198.19.255.255 198.51.100.1
              203.0.113.1 224.0.0.1 240.0.0.1 255.255.255.255";
    let wrapped =
        v4.split_whitespace().flat_map(|v4| ["", "::ffff:", "64:ff9b::", "::"].map(|v6| [v6, v4].concat()));
    let v6 = "::1 fc00::1 fd00::1 fe80::1 fec0::1 ff02::1 100::1 64:ff9b:1::1 2001::1 2001:db8::1 2002:7f00:1:: 3fff::1";
    for address in wrapped.chain(v6.split(' ').map(str::to_owned)) {
        assert!(!is_public(address.parse().unwrap()), "{address}");
    }
}

#[test]
fn their_neighbours_are_public() {
    let neighbours = "9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 198.20.0.0
                      223.255.255.255 ::ffff:11.0.0.0 64:ff9b::11.0.0.0 2001:200::1 2003::1";
    for address in neighbours.split_whitespace() {
        assert!(is_public(address.parse().unwrap()), "{address}");
    }
}

#[test]
fn plain_http_goes_only_to_allowed_networks() {
    let policy = AddressPolicy { allowed: vec!["10.1.0.0/16".parse().unwrap()] };
    for (address, https, expected) in [
        ("10.1.2.3", false, Ok(())),
        ("::ffff:10.1.2.3", false, Ok(())),
        ("10.2.0.0", true, Err(Denied::NotPublic)),
        ("11.0.0.0", true, Ok(())),
        ("11.0.0.0", false, Err(Denied::NotEncrypted)),
    ] {
        assert_eq!(policy.check(address.parse().unwrap(), https), expected, "{address}");
    }
}
