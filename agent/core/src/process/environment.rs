//! The few variables of a process that say which larger job it is part of. No other is kept.

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Environment(Vec<(&'static str, String)>);

impl Environment {
    /// The path of the record that `aggregator run` keeps of the job.
    pub const RECORD: &str = "GPUWATCH_RUN";
    pub const NAMES: [&str; 16] = [
        Self::RECORD,
        "SLURM_JOB_ID",
        "SLURM_JOB_NAME",
        "SLURM_RESTART_COUNT",
        "SLURM_STEP_ID",
        "SLURM_STEP_NUM_NODES",
        "SLURM_JOB_NUM_NODES",
        "MASTER_ADDR",
        "MASTER_PORT",
        "WORLD_SIZE",
        "NODE_RANK",
        "GROUP_RANK",
        "CROSS_RANK",
        "PMIX_NAMESPACE",
        "OMPI_COMM_WORLD_SIZE",
        "OMPI_COMM_WORLD_LOCAL_SIZE",
    ];
    const MAX_VALUE_BYTES: usize = 512;

    /// Each entry is `NAME=value`.
    pub fn parse<'a>(entries: impl Iterator<Item = &'a str>) -> Self {
        let mut known = Self::default();
        for (name, value) in entries.filter_map(|entry| entry.split_once('=')) {
            if let Some(name) = Self::NAMES.iter().find(|it| **it == name)
                && (1..=Self::MAX_VALUE_BYTES).contains(&value.len())
                && known.get(name).is_none()
            {
                known.0.push((name, value.into()));
            }
        }
        known
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(known, _)| *known == name).map(|(_, value)| value.as_str())
    }

    pub(super) fn number(&self, name: &str) -> Option<u32> {
        self.get(name)?.parse().ok()
    }
}
