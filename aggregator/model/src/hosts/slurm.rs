//! What Slurm last told one link, and what that says of the host's GPUs.

use std::{cmp::Reverse, collections::BTreeMap};

use gpuwatch_core::slurm::{PATIENCE, PERIOD};
use gpuwatch_proto::{
    Gpu, GpuProcess, GpuReading, Run, Slurm, SlurmGpus, SlurmJob, SlurmReport, SlurmSlot,
};

use crate::runs::JOB_END_SLACK_SECONDS;

/// After this, the next answer is overdue even at a slow interval.
const CURRENT_SECONDS: f64 = (PERIOD.as_secs() + PATIENCE.as_secs()) as f64;

#[derive(Default)]
pub struct SlurmView {
    pub is_installed: bool,
    is_unconfigured: bool,
    /// The last one, and when it came.
    answer: Option<(SlurmReport, f64)>,
    error: Option<String>,
    /// The link's. A query and its answer each wait for a reading.
    pub interval: f64,
    /// Known once a job has been seen on a GPU that the two orders number differently.
    order: Option<GpuNumbering>,
}

/// How Slurm numbers a node's GPUs. It depends on `gres.conf`, and no command tells.
#[derive(Clone, Copy, PartialEq)]
enum GpuNumbering {
    /// As the driver does, with `AutoDetect=nvml` or `Links`.
    Pci,
    DeviceFile,
}

impl GpuNumbering {
    const BOTH: [Self; 2] = [Self::Pci, Self::DeviceFile];

    fn index(self, gpu: &GpuReading) -> Option<usize> {
        let minor_number = gpu.minor_number.filter(|_| self == Self::DeviceFile);
        minor_number.or(gpu.index).map(|index| index as usize)
    }
}

impl SlurmView {
    pub fn take(&mut self, report: SlurmReport, now: f64) {
        (self.is_unconfigured, self.error) = (report.unconfigured, report.error.clone());
        if self.error.is_none() {
            self.answer = Some((report, now));
        }
    }

    /// Whether what was last said can be relied on. On a host with no Slurm, it can.
    pub fn is_current(&self, now: f64) -> bool {
        let is_recent = |(_, time): &(_, f64)| now - time <= CURRENT_SECONDS + 2.0 * self.interval;
        !self.is_present() || self.error.is_none() && self.answer.as_ref().is_some_and(is_recent)
    }

    /// For clients.
    pub fn summary(&self) -> Option<Slurm> {
        self.is_present().then_some(())?;
        let nodes = self.report().map(|report| report.nodes.clone()).unwrap_or_default();
        let mut sums = BTreeMap::new();
        for gpus in nodes.iter().flat_map(|node| &node.gpus) {
            let new = || SlurmGpus { model: gpus.model.clone(), ..SlurmGpus::default() };
            let sum = sums.entry(&gpus.model).or_insert_with(new);
            sum.allocated = sum.allocated.saturating_add(gpus.allocated);
            sum.unallocated = sum.unallocated.saturating_add(gpus.unallocated);
            sum.unavailable = sum.unavailable.saturating_add(gpus.unavailable);
        }
        let mut gpus = Vec::from_iter(sums.into_values());
        gpus.sort_by_key(|sum| Reverse(sum.unallocated));
        Some(Slurm {
            node: self.report().and_then(|report| report.node.clone()),
            closed: self.report().and_then(|report| report.closed.clone()),
            time: self.answer.as_ref().map(|(_, time)| *time),
            error: self.error.clone(),
            pending: self.answer.is_none() && self.error.is_none(),
            nodes,
            gpus,
        })
    }

    /// Takes the host's GPUs, whenever they or Slurm's answer have changed.
    pub fn learn_order(&mut self, gpus: &[Gpu]) {
        let gpus = || gpus.iter().filter_map(|gpu| gpu.reading.as_ref());
        let Some(report) = self.report().filter(|it| it.slots.len() == gpus().count()) else {
            return;
        };
        let is_placed = |job: &u32| report.slots.iter().any(|slot| slot.job == Some(*job));
        let fits = |order: GpuNumbering| {
            gpus().all(|gpu| {
                let given = order.index(gpu).and_then(|at| report.slots.get(at)?.job);
                let jobs = gpu.job_processes().filter_map(|process| process.slurm_job_id);
                let mut jobs = jobs.filter(is_placed).peekable();
                jobs.peek().is_none() || jobs.any(|job| Some(job) == given)
            })
        };
        match GpuNumbering::BOTH.map(fits) {
            [true, false] => self.order = Some(GpuNumbering::Pci),
            [false, true] => self.order = Some(GpuNumbering::DeviceFile),
            _ => {}
        }
    }

    /// A GPU's slot by each order that may hold. They are the same once the order is known.
    fn slots_of(&self, gpu: &GpuReading) -> Option<[&SlurmSlot; 2]> {
        let slot =
            |order: GpuNumbering| self.report()?.slots.get(self.order.unwrap_or(order).index(gpu)?);
        let [by_pci, by_file] = GpuNumbering::BOTH.map(slot);
        by_pci.zip(by_file).map(Into::into)
    }

    /// Sets a GPU's allocation, and its processes' jobs. The login sees `gpu_count` GPUs.
    /// Returns whether Slurm may have allocated it all the same.
    pub fn annotate(&self, gpu: &mut Gpu, gpu_count: usize, now: f64) -> bool {
        let Some(reading) = &mut gpu.reading else { return false };
        let slots = self.report().map_or(&[][..], |report| &report.slots);
        let all_are = |allocated| slots.iter().all(|slot| slot.allocated == Some(allocated));
        let (allocated, job) = match self.slots_of(reading) {
            Some([one, other]) if slots.len() == gpu_count => (
                one.allocated.filter(|_| one.allocated == other.allocated),
                one.job.filter(|_| one.job == other.job),
            ),
            _ if all_are(false) => (Some(false), None),
            _ => ((all_are(true) && gpu_count < slots.len()).then_some(true), None),
        };
        let given = job.and_then(|id| self.job(id));
        reading.processes.iter_mut().for_each(|process| self.name_job(process, given));
        // A job's process can be seen before Slurm is next asked.
        let started = reading.processes.iter().find_map(|process| {
            let id = process.slurm_job_id?;
            let (name, user) = (process.slurm_job_name.clone(), process.user.clone());
            Some(self.job(id).cloned().unwrap_or(SlurmJob {
                id,
                name,
                user,
                ..SlurmJob::default()
            }))
        });
        let unnamed = (allocated == Some(true)).then(SlurmJob::default);
        gpu.allocation = started.or(given.cloned()).or(unnamed).map(Box::new);
        let is_node = self.report().is_none_or(|report| report.node.is_some());
        allocated.is_none() || is_node && !self.is_current(now)
    }

    /// What keeps the truth from being told.
    pub fn trouble(&self, gpus: &[Gpu]) -> Option<String> {
        if let Some(error) = self.error.as_ref().filter(|_| self.is_present()) {
            return Some(format!("Slurm does not answer: {error}"));
        }
        let (slots, gpu_count) = (&self.report()?.slots, gpus.len());
        let mut places = gpus.iter().filter_map(|gpu| self.slots_of(gpu.reading.as_ref()?));
        let is_mixed = slots.iter().any(|slot| slot.allocated != slots[0].allocated);
        if slots.iter().any(|slot| slot.allocated.is_none()) {
            Some("Slurm says how many GPUs are allocated, but not which".into())
        } else if gpu_count == slots.len() && places.any(|[a, b]| a.allocated != b.allocated) {
            Some(
                "its device files are not in the driver's order, so which GPUs Slurm has allocated \
                 is unknown until a job is seen on one"
                    .into(),
            )
        } else {
            (is_mixed && gpu_count > 0 && gpu_count != slots.len()).then(|| {
                let count = slots.len();
                format!("Slurm has {count} GPUs here and this login sees {gpu_count}, so which are allocated is unknown")
            })
        }
    }

    /// Whether a run's process has gone too lately for Slurm to have said how its job ended.
    pub fn is_yet_to_judge(&self, run: &Run, now: f64) -> bool {
        let (Some(job), Some(end), Some((_, time))) = (&run.slurm, run.end_time, &self.answer)
        else {
            return false;
        };
        let may_be_live = self
            .job(job.id)
            .map_or(run.progress_time().max(run.start_time) > *time - 1.0, SlurmJob::is_live);
        self.is_present()
            && self.is_current(now)
            && may_be_live
            && *time < end + JOB_END_SLACK_SECONDS
    }

    /// Another account's process tells nothing where Slurm has no cgroups.
    fn name_job(&self, process: &mut GpuProcess, given: Option<&SlurmJob>) {
        let its_own = given.filter(|job| job.user.is_some() && job.user == process.user);
        let job = process.slurm_job_id.map_or(its_own, |id| self.job(id));
        if let Some(job) = job {
            (process.in_slurm, process.slurm_job_id) = (Some(true), Some(job.id));
            process.slurm_job_name.clone_from(&job.name);
        }
    }

    fn job(&self, id: u32) -> Option<&SlurmJob> {
        self.report()?.jobs.iter().find(|job| job.id == id)
    }

    fn report(&self) -> Option<&SlurmReport> {
        self.answer.as_ref().map(|(report, _)| report).filter(|_| self.is_present())
    }

    fn is_present(&self) -> bool {
        self.is_installed && !self.is_unconfigured
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A slot is `-` if unallocated, `A` if job 7 has it, and `?` if that is not known.
    fn view(slots: &str) -> SlurmView {
        let slot = |char| SlurmSlot {
            allocated: (char != '?').then_some(char == 'A'),
            job: (char == 'A').then_some(7),
        };
        let job = SlurmJob {
            id: 7,
            name: Some("sweep".into()),
            user: Some("ana".into()),
            ..SlurmJob::default()
        };
        let (node, slots) = (Some("n1".into()), slots.chars().map(slot).collect());
        let mut view = SlurmView { is_installed: true, ..SlurmView::default() };
        view.take(SlurmReport { node, slots, jobs: vec![job], ..SlurmReport::default() }, 0.0);
        view
    }

    fn gpu(index: u32, processes: Vec<GpuProcess>) -> Gpu {
        Gpu {
            reading: Some(GpuReading { index: Some(index), processes, ..GpuReading::default() }),
            ..Gpu::default()
        }
    }

    fn verdict(view: &SlurmView, gpu: &mut Gpu, count: u32, now: f64) -> char {
        match (view.annotate(gpu, count as usize, now), &gpu.allocation) {
            (_, Some(_)) => 'A',
            (true, None) => '?',
            (false, None) => '-',
        }
    }

    fn verdicts(view: &SlurmView, count: u32, now: f64) -> String {
        (0..count).map(|index| verdict(view, &mut gpu(index, Vec::new()), count, now)).collect()
    }

    #[test]
    fn a_gpu_is_unallocated_only_on_slurms_recent_word() {
        for (slots, seen, now, expected, has_trouble) in [
            ("A-A-", 4, 40.0, "A-A-", false),
            ("A-A-", 4, 60.0, "A?A?", false),
            ("A-A-", 2, 0.0, "??", true),
            ("AAAA", 2, 0.0, "AA", false),
            ("----", 2, 0.0, "--", false),
            ("??", 2, 0.0, "??", true),
            ("", 2, 0.0, "--", false),
        ] {
            let view = view(slots);
            assert_eq!(verdicts(&view, seen, now), expected, "{slots}");
            assert_eq!(
                view.trouble(&vec![Gpu::default(); seen as usize]).is_some(),
                has_trouble,
                "{slots}"
            );
        }
        assert_eq!(verdicts(&SlurmView::default(), 1, 0.0), "-");
        assert_eq!(
            verdicts(&SlurmView { is_installed: true, ..SlurmView::default() }, 1, 0.0),
            "?"
        );

        let mut view = view("A-");
        view.take(SlurmReport { error: Some("down".into()), ..SlurmReport::default() }, 1.0);
        assert_eq!(verdicts(&view, 2, 1.0), "A?");
        view.take(SlurmReport { unconfigured: true, ..SlurmReport::default() }, 2.0);
        assert_eq!((verdicts(&view, 2, 99.0).as_str(), view.summary()), ("--", None));
    }

    #[test]
    fn where_device_files_are_in_another_order_a_job_shows_which_order_slurm_has() {
        let gpus = |job_on: Option<u32>| {
            [(0, 2), (1, 1), (2, 0)].map(|(index, minor_number)| {
                let process = GpuProcess { slurm_job_id: Some(7), ..GpuProcess::default() };
                let processes = Vec::from_iter((job_on == Some(index)).then_some(process));
                let (index, minor_number) = (Some(index), Some(minor_number));
                GpuReading { index, minor_number, processes, ..GpuReading::default() }
            })
        };
        for (job_on, expected) in [(None, "?-?"), (Some(0), "A--"), (Some(2), "--A")] {
            let mut view = view("A--");
            view.learn_order(&gpus(job_on).map(|it| Gpu { reading: Some(it), ..Gpu::default() }));
            let mut idle = gpus(None).map(|it| Gpu { reading: Some(it), ..Gpu::default() });
            assert_eq!(view.trouble(&idle).is_some(), job_on.is_none());
            assert_eq!(
                String::from_iter(idle.iter_mut().map(|it| verdict(&view, it, 3, 0.0))),
                expected
            );
        }
    }

    #[test]
    fn only_the_processes_of_a_jobs_own_user_are_taken_for_it() {
        let of = |user: &str| GpuProcess { user: Some(user.into()), ..GpuProcess::default() };
        let mut gpu = gpu(0, vec![of("ana"), of("bo")]);
        view("A").annotate(&mut gpu, 1, 0.0);
        let processes = gpu.reading.unwrap().processes;
        let jobs = Vec::from_iter(
            processes.iter().map(|it| (it.slurm_job_id, it.slurm_job_name.as_deref())),
        );
        assert_eq!(jobs, [(Some(7), Some("sweep")), (None, None)]);
    }
}
