//! Who holds what.

use std::collections::BTreeMap;

use gpuwatch_proto::{Gpu, GpuProcess, GpuReading, User};

/// Those with jobs on these GPUs of one host.
pub fn of_gpus(gpus: &[Gpu]) -> Vec<User> {
    let mut held = Vec::with_capacity(gpus.len());
    for (at, gpu) in gpus.iter().enumerate() {
        held.extend(gpu.reading.iter().flat_map(GpuReading::job_processes).map(|it| (at, it)));
    }
    held.sort_by_key(|(_, process)| &process.user);
    let user = |own: &mut [(usize, &GpuProcess)]| {
        let gpus = own.chunk_by(|a, b| a.0 == b.0).count() as u32;
        own.sort_unstable_by_key(|(_, process)| process.pid);
        let add = |sum: u64, (_, it): &(_, &GpuProcess)| Some(sum.saturating_add(it.memory_bytes?));
        User {
            name: own[0].1.user.clone(),
            gpus,
            processes: own.chunk_by(|a, b| a.1.pid == b.1.pid).count() as u32,
            memory_bytes: own.iter().try_fold(0, add),
        }
    };
    ranked(held.chunk_by_mut(|a, b| a.1.user == b.1.user).map(user))
}

/// Adds up the users of several hosts. Memory is left out, or the sum would never be still.
pub fn across_hosts<'a>(users: impl Iterator<Item = &'a User>) -> Vec<User> {
    let mut sums = BTreeMap::new();
    for user in users {
        let sum = sums
            .entry(&user.name)
            .or_insert_with(|| User { name: user.name.clone(), ..User::default() });
        (sum.gpus, sum.processes) = (sum.gpus + user.gpus, sum.processes + user.processes);
    }
    ranked(sums.into_values())
}

fn ranked(by_name: impl Iterator<Item = User>) -> Vec<User> {
    // Most GPUs have one, and a `Vec` would make room for four.
    let mut users = Vec::with_capacity(1);
    users.extend(by_name);
    users.sort_by_key(|user| (std::cmp::Reverse(user.gpus), user.name.is_none()));
    users
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_counts_once_and_memory_is_known_only_if_all_of_it_is() {
        let gpu = |processes: &[(u32, Option<&str>, Option<u64>)]| {
            let processes = processes.iter().map(|&(pid, user, memory_bytes)| GpuProcess {
                pid,
                user: user.map(Into::into),
                memory_bytes,
                ..GpuProcess::default()
            });
            let reading = GpuReading { processes: processes.collect(), ..GpuReading::default() };
            Gpu { reading: Some(reading), ..Gpu::default() }
        };
        let users = of_gpus(&[
            gpu(&[(1, Some("zoe"), Some(5)), (2, None, Some(1)), (3, Some("ana"), None)]),
            gpu(&[(1, Some("zoe"), Some(6))]),
        ]);
        let figures = |users: &[User]| {
            Vec::from_iter(users.iter().map(|it| (it.gpus, it.processes, it.memory_bytes)))
        };
        assert_eq!(Vec::from_iter(users.iter().map(User::name)), ["zoe", "ana", ""]);
        assert_eq!(figures(&users), [(2, 1, Some(11)), (1, 1, None), (1, 1, Some(1))]);
        let twice = across_hosts(users.iter().chain(&users));
        assert_eq!(figures(&twice), [(4, 2, None), (2, 2, None), (2, 2, None)]);
    }
}
