//! Where a run is, what it is known by, and how its curves are shown.

use crate::{Curve, LatestValue, Run};

impl Run {
    /// Whether a process or Slurm tells if it is alive. If not, it is only a log.
    pub fn has_job(&self) -> bool {
        self.pid.is_some() || self.from_slurm
    }

    /// Each of its hosts, with the indexes of its GPUs there.
    pub fn places(&self) -> impl Iterator<Item = (&String, &[u32])> {
        let nodes = self.nodes.iter().map(|node| (&node.host, &node.gpus[..]));
        nodes.chain(self.nodes.is_empty().then_some((&self.host, &self.gpus[..])))
    }

    /// The newest point of each curve, in the order in which to show them.
    pub fn ranked(&self) -> Vec<&LatestValue> {
        let mut curves = Vec::from_iter(&self.latest);
        curves.sort_by_key(|curve| curve.rank);
        curves
    }

    pub fn is_on(&self, host: &str) -> bool {
        self.places().any(|(its, _)| its == host)
    }

    pub fn gpus_on(&self, host: &str) -> &[u32] {
        self.places().find(|(its, _)| *its == host).map_or(&[], |(_, gpus)| gpus)
    }
}

impl Curve {
    /// Whether it lacks some of its points. Not for a reply that has only the new ones.
    pub fn is_thinned(&self) -> bool {
        self.count > self.points.len() as u64
    }
}
