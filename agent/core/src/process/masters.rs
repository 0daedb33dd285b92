//! The addresses of the host that a job's ranks meet at. Its nodes may each name it differently:
//! as `localhost`, by a short or a full name, or by one of its addresses.

use std::net::{IpAddr, Ipv6Addr};

use gpuwatch_proto::JobGroup;

use crate::machine::Machine;

const MAX_ADDRESSES: usize = 32;

#[derive(Default)]
pub(super) struct Masters {
    /// Those that live jobs name.
    known: Vec<Master>,
}

struct Master {
    name: String,
    /// The names that other hosts could know it by.
    names: Vec<String>,
    is_here: bool,
}

impl Masters {
    /// Completes each group's `master`, which has only the name that its job gave.
    pub async fn resolve<M: Machine>(
        &mut self,
        machine: &mut M,
        groups: Vec<&mut JobGroup>,
    ) -> Result<(), M::Error> {
        self.known.retain(|master| groups.iter().any(|group| group.master.contains(&master.name)));
        for group in groups {
            let Some(name) = group.master.pop() else { continue };
            if self.known.iter().all(|master| master.name != name) {
                self.known.push(look_up(machine, name.clone()).await?);
            }
            if let Some(master) = self.known.iter().find(|master| master.name == name) {
                (group.master, group.is_master) = (master.names.clone(), master.is_here);
            }
        }
        Ok(())
    }
}

/// Asks the host's own resolver, as the job has just done.
async fn look_up<M: Machine>(machine: &mut M, name: String) -> Result<Master, M::Error> {
    let is_loopback = |address: &IpAddr| address.is_loopback() || address.is_unspecified();
    let literal = if name == "localhost" { "127.0.0.1" } else { &name }.parse::<IpAddr>().ok();
    let mut addresses = Vec::from_iter(literal);
    if literal.is_none() {
        let entries = machine.output(&["getent", "ahosts", "--", &name]).await?.unwrap_or_default();
        addresses.extend(entries.split_whitespace().filter_map(|it| it.parse::<IpAddr>().ok()));
    }
    let tables = machine.output(&["cat", "/proc/net/fib_trie", "/proc/net/if_inet6"]).await?;
    let own = own_addresses(&tables.unwrap_or_default());
    let is_here = addresses.iter().any(|address| is_loopback(address) || own.contains(address));
    let mut names = Vec::from_iter(literal.is_none().then(|| name.clone()));
    for address in if is_here { own } else { addresses }.iter().filter(|it| !is_loopback(it)) {
        if names.len() < MAX_ADDRESSES && !names.contains(&address.to_string()) {
            names.push(address.to_string());
        }
    }
    Ok(Master { name, names, is_here })
}

/// The routing table marks an IPv4 address on the line below it. An IPv6 one starts its line, in hexadecimal.
fn own_addresses(tables: &str) -> Vec<IpAddr> {
    let (mut addresses, mut leaf) = (Vec::new(), None);
    for line in tables.lines().map(str::trim) {
        match line.split_once(' ') {
            Some(("|--", address)) => leaf = address.parse::<IpAddr>().ok(),
            Some(("/32", "host LOCAL")) => addresses.extend(leaf),
            Some((digits, _)) if digits.len() == 32 => {
                let bits = u128::from_str_radix(digits, 16).ok();
                addresses.extend(bits.map(|bits| IpAddr::V6(Ipv6Addr::from(bits))));
            }
            _ => {}
        }
    }
    addresses
}
