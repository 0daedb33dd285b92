//! How much of each host and run a client is sent.

use gpuwatch_model::{Form, Notice};
use gpuwatch_proto::{
    EncodedWatchFleetResponse, Figure, GpuReading, GpuState, Host, Run,
    watch_fleet_response::Change,
};

use crate::access::Caller;

const BRIEF_COMMAND_BYTES: usize = 200;

#[derive(Clone)]
pub struct Detail {
    pub caller: Caller,
    pub sparklines: bool,
    pub brief: bool,
}

impl Detail {
    /// Clients that get the same of it share the work.
    pub fn encode_shared(&self, notice: &Notice) -> EncodedWatchFleetResponse {
        let form = match &notice.change {
            Change::Run(run) => Form {
                is_censored: !self.caller.may_read_logs_of(run.user.as_deref()),
                ..Form::default()
            },
            _ => Form { has_sparklines: self.sparklines, ..Form::default() },
        };
        let form = Form { is_brief: self.brief, ..form };
        notice.encoded(form, || match &notice.change {
            whole @ Change::Run(_) if form == Form::default() => {
                EncodedWatchFleetResponse::of(whole)
            }
            change => self.encode(change.clone()),
        })
    }

    pub fn encode(&self, mut change: Change) -> EncodedWatchFleetResponse {
        match &mut change {
            Change::Snapshot(snapshot) => {
                snapshot.hosts.iter_mut().for_each(|host| self.trim_host(host));
                snapshot.runs.iter_mut().for_each(|run| self.trim_run(run));
            }
            Change::Host(host) => self.trim_host(host),
            Change::Run(run) => self.trim_run(run),
            Change::HostRemoved(_) | Change::RunRemoved(_) | Change::Summary(_) => {}
        }
        EncodedWatchFleetResponse::of(&change)
    }

    fn trim_host(&self, host: &mut Host) {
        if !self.sparklines {
            host.gpus.iter_mut().for_each(|gpu| gpu.sparkline.clear());
        }
        if self.brief {
            (host.disks, host.boot_id) = (Vec::new(), None);
            host.load.iter_mut().for_each(|load| load.networks.clear());
            host.slurm.iter_mut().for_each(|slurm| slurm.nodes.clear());
            for gpu in host.gpus.iter_mut().filter(|gpu| gpu.state() != GpuState::Held) {
                gpu.reading = gpu.reading.take().map(brief);
            }
        }
    }

    fn trim_run(&self, run: &mut Run) {
        self.caller.censor(run);
        if self.brief {
            (run.logs, run.evidence, run.events) = Default::default();
            run.notes.truncate(1);
            run.latest.retain(|curve| run.headline.as_ref() == Some(&curve.name));
            if let Some(command) = &mut run.command {
                command.truncate(command.floor_char_boundary(BRIEF_COMMAND_BYTES));
            }
        }
    }
}

fn brief(gpu: GpuReading) -> GpuReading {
    GpuReading {
        gaps: gpu.gap(Figure::Processes).into_iter().cloned().collect(),
        index: gpu.index,
        name: gpu.name,
        utilization_percent: gpu.utilization_percent,
        memory_used_bytes: gpu.memory_used_bytes,
        memory_total_bytes: gpu.memory_total_bytes,
        temperature_celsius: gpu.temperature_celsius,
        power_watts: gpu.power_watts,
        power_limit_watts: gpu.power_limit_watts,
        fault: gpu.fault,
        unified_memory: gpu.unified_memory,
        mig_enabled: gpu.mig_enabled,
        ..GpuReading::default()
    }
}

#[cfg(test)]
mod tests {
    use gpuwatch_proto::{Evidence, Role};
    use prost::Message;

    use super::*;

    #[test]
    fn what_was_encoded_for_one_client_never_shows_another_more() {
        let evidence = vec![Evidence { text: "private".into(), offset: 0 }];
        let notice = Notice::new(Vec::new(), Change::Run(Run { evidence, ..Run::default() }));
        let is_shown_to = |(role, brief)| {
            let caller = Caller { role, ..Caller::owner("somebody") };
            let bytes =
                Detail { caller, sparklines: false, brief }.encode_shared(&notice).encode_to_vec();
            String::from_utf8_lossy(&bytes).contains("private")
        };
        let clients = [
            (Role::Admin, false),
            (Role::Viewer, false),
            (Role::Admin, true),
            (Role::Admin, false),
        ];
        assert_eq!(clients.map(is_shown_to), [true, false, false, true]);
    }
}
