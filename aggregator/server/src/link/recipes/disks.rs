//! The calls to mounts that are under way in the shell: probes of disk space, and stuck questions.

use gpuwatch_core::host::{DiskWatch, parse_df};
use gpuwatch_deploy::Stderr;

use super::{background::Background, script};
use crate::clock::steady;

#[derive(Default)]
pub struct Disks {
    pub watch: DiskWatch,
    running: Vec<DiskCall>,
    /// Mounts where stuck questions have ended. They may only have been killed by their
    /// `timeout`, so these count as hung until a probe says otherwise.
    in_doubt: Vec<String>,
}

struct DiskCall {
    tag: u64,
    place: String,
    is_probe: bool,
}

/// Probes that a step is to start.
#[derive(Default)]
pub struct Probes {
    pub steps: String,
    calls: Vec<DiskCall>,
}

impl Disks {
    pub fn due(&mut self, background: &mut Background) -> Probes {
        let mut probes = Probes::default();
        let due = self.watch.begin(steady());
        // Their time counts from when they start, which is after the step's questions.
        due.iter().for_each(|place| self.watch.calls.end(place));
        for place in due.into_iter().chain(self.in_doubt.clone()) {
            let tag = background.start();
            probes.steps += &script::disk(tag, &place);
            probes.calls.push(DiskCall { tag, place, is_probe: true });
        }
        probes
    }

    pub fn started(&mut self, probes: Probes) {
        for call in probes.calls {
            self.watch.calls.begin(&call.place, steady());
            self.in_doubt.retain(|place| *place != call.place);
            self.running.push(call);
        }
    }

    /// Takes questions that were cut off at `path`, and the probes that would have followed them.
    /// Returns the place that is now kept clear of.
    pub fn stuck(
        &mut self,
        background: &mut Background,
        (tag, path): (u64, &str),
        skipped: Probes,
    ) -> String {
        skipped.calls.iter().for_each(|call| background.forget(call.tag));
        self.watch.suspect_all();
        let place = self.watch.calls.remote_mount(path).unwrap_or(path).to_owned();
        self.watch.calls.begin_overdue(&place, steady());
        self.running.push(DiskCall { tag, place: place.clone(), is_probe: false });
        place
    }

    /// Takes the calls that have returned.
    pub fn collect(&mut self, background: &mut Background) {
        self.running.retain(|DiskCall { tag, place, is_probe }| {
            let Some(output) = background.output(*tag) else { return true };
            if *is_probe {
                self.watch.record(place, parse_df(&output));
            } else if self.watch.calls.remote_mount(place) == Some(place) {
                self.in_doubt.push(place.clone());
                return false;
            }
            self.watch.calls.end(place);
            false
        });
    }

    /// Waits until each call has returned or hung, so that no second one joins it.
    pub async fn settle(&mut self, background: &mut Background, stderr: &mut Stderr) {
        loop {
            background.collect(stderr);
            self.collect(background);
            let left = self.watch.calls.patience_left(steady());
            if left.is_zero() || !background.wait(stderr, left).await {
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use gpuwatch_proto::Start;

    use super::*;

    #[test]
    fn a_mount_is_hung_until_a_probe_answers_though_its_stuck_question_is_killed() {
        let (mut disks, mut background) =
            (Disks::default(), Background::new("M", &Start::default()));
        let is_hung = |disks: &Disks| disks.watch.calls.obstacle("/nas", steady()).is_some();
        disks.watch.set_table("nas:/ /nas nfs rw 0 0");
        let question = background.start();
        disks.stuck(&mut background, (question, "/nas/logs/."), Probes::default());
        assert_eq!(disks.due(&mut background).steps, "");

        background.take(&format!("M {question} M end"));
        disks.collect(&mut background);
        let probes = disks.due(&mut background);
        let probe = probes.calls[0].tag;
        disks.started(probes);
        assert!(is_hung(&disks));
        assert_eq!(disks.due(&mut background).steps, "");

        background.take(&format!("M {probe} M end"));
        disks.collect(&mut background);
        assert!(!is_hung(&disks));
    }
}
