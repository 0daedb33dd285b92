//! A network link to a host, which can lose and delay packets. It passes them between two TUN
//! devices itself, since not every kernel has netem.

use std::{
    process::Command,
    sync::{Arc, Mutex, mpsc},
    thread,
    time::{Duration, Instant},
};

use gpuwatch_tests::{Host, run};
use tun::Device;

const PACKET_BYTES: usize = 1500;
const QUEUED_PACKETS: usize = 4096;

#[derive(Clone, Copy, Default)]
pub struct Condition {
    pub is_cut: bool,
    /// The share of packets that are lost.
    pub loss: f64,
    /// Each way.
    pub delay: Duration,
}

pub struct Cable(Arc<Mutex<Condition>>);

/// Our address on the cable with this number, and the host's.
pub fn addresses(number: usize) -> [String; 2] {
    [1, 2].map(|end| format!("10.77.{number}.{end}"))
}

impl Cable {
    pub fn lay(number: usize, host: &Host) -> Self {
        let names = ["near", "far"].map(|end| format!("{end}{number}"));
        let [near, far] = names.each_ref().map(|name| {
            Arc::new(tun::create(tun::Configuration::default().tun_name(name)).unwrap())
        });
        let bring_up = |end: usize| {
            let (name, address) = (&names[end], &addresses(number)[end]);
            format!(
                "ip address add {address}/24 dev {name}; ip link set {name} up; ip link set lo up"
            )
        };
        host.take_interface(&names[1]);
        host.as_root(&bring_up(1));
        run(Command::new("sh").args(["-ec", &bring_up(0)])).ok();

        let cable = Self(Arc::default());
        cable.carry(near.clone(), far.clone());
        cable.carry(far, near);
        cable
    }

    pub fn set(&self, change: impl FnOnce(&mut Condition)) {
        change(&mut self.0.lock().unwrap());
    }

    fn carry(&self, from: Arc<Device>, to: Arc<Device>) {
        let (sender, in_flight) = mpsc::sync_channel::<(Instant, Vec<u8>)>(QUEUED_PACKETS);
        let condition = self.0.clone();
        thread::spawn(move || {
            let mut packet = [0; PACKET_BYTES];
            while let Ok(length) = from.recv(&mut packet) {
                let Condition { is_cut, loss, delay } = *condition.lock().unwrap();
                if !is_cut && fastrand::f64() >= loss {
                    let _ = sender.try_send((Instant::now() + delay, packet[..length].into()));
                }
            }
        });
        thread::spawn(move || {
            for (due, packet) in in_flight {
                thread::sleep(due.saturating_duration_since(Instant::now()));
                let _ = to.send(&packet);
            }
        });
    }
}
