//! Which network interfaces to count. The same bytes cross a NIC, its bridge and its VLANs, and
//! the links to the guests on that bridge, so only the lowest of each stack counts.

use std::collections::BTreeMap;

const ROOT: &str = "/sys/class/net/";
const FILES: &str = "/sys/class/net/*/type /sys/class/net/*/lower_*/type \
    /sys/class/net/*/device/uevent /sys/class/net/*/tun_flags";
const PERIOD_SECONDS: f64 = 30.0;
/// The `type` of Ethernet and of InfiniBand. The others are tunnels.
const LINK_TYPES: [&str; 2] = ["1", "32"];
/// The usual names of the links to containers, and of bridges that may have no port just now.
const GUEST_LINKS: [&str; 7] = ["br-", "cali", "cni", "docker", "lxc", "veth", "virbr"];

#[derive(Default)]
pub struct Interfaces {
    known: BTreeMap<String, Interface>,
    is_due: bool,
    /// By the host's clock.
    read_time: Option<f64>,
}

#[derive(Clone, Copy, Default)]
struct Interface {
    is_hardware: bool,
    is_tunnel: bool,
    has_lower: bool,
    has_upper: bool,
}

impl Interfaces {
    /// The globs, between spaces, of the files that the next reading needs, if it needs any.
    pub fn wanted_files(&self) -> Option<&'static str> {
        (self.is_due || self.read_time.is_none()).then_some(FILES)
    }

    /// Takes each line of those files, after its file's path and a colon. Other lines are skipped.
    pub fn read(&mut self, lines: &str, now: f64) {
        (self.known, self.is_due, self.read_time) = (BTreeMap::new(), false, Some(now));
        for line in lines.lines().filter_map(|line| line.strip_prefix(ROOT)) {
            let Some((name, file)) = line.split_once('/') else { continue };
            let interface = self.known.entry(name.into()).or_default();
            interface.is_hardware |= file.starts_with("device/");
            interface.is_tunnel |= file.starts_with("tun_flags:")
                || file.strip_prefix("type:").is_some_and(|kind| !LINK_TYPES.contains(&kind));
            if let Some((lower, _)) = file.strip_prefix("lower_").and_then(|it| it.split_once('/'))
            {
                interface.has_lower = true;
                self.known.entry(lower.into()).or_default().has_upper = true;
            }
        }
    }

    /// Whether each of the interfaces that have had traffic is to be counted.
    pub(super) fn counted<'a>(
        &mut self,
        used: impl Iterator<Item = &'a str>,
        now: f64,
    ) -> Vec<bool> {
        self.is_due |= self.read_time.is_some_and(|time| (now - time).abs() >= PERIOD_SECONDS);
        let has_hardware = self.known.values().any(|interface| interface.is_hardware);
        let describe = |name: &'a str| {
            let known = self.known.get(name).copied();
            // A new interface may be on top of another, so it waits for the files to be read again.
            let is_new = known.is_none() && !self.known.is_empty();
            let interface = Interface { has_lower: is_new, ..Interface::default() };
            (name, known.unwrap_or(interface), is_new)
        };
        let used = Vec::from_iter(used.map(describe));
        self.is_due |= used.iter().any(|(.., is_new)| *is_new);
        let is_link = |name: &str, interface: &Interface| {
            let leads_to_guest = GUEST_LINKS.iter().any(|kind| name.starts_with(kind))
                || has_hardware && interface.has_upper;
            interface.is_hardware || !(interface.is_tunnel || leads_to_guest)
        };
        // A rootless container's only way out is a tunnel.
        let has_link = used.iter().any(|(name, it, _)| !it.has_lower && is_link(name, it));
        let is_counted = |(name, interface, _): &(&str, Interface, bool)| {
            !interface.has_lower
                && if has_link { is_link(name, interface) } else { interface.is_tunnel }
        };
        used.iter().map(is_counted).collect()
    }
}
