//! The answer to a [`DriverCall::Files`](crate::gpu::Call::Files).

/// Each line, after its file's path.
pub(super) struct Files<'a>(pub Vec<(&'a str, &'a str)>);

impl<'a> Files<'a> {
    #[inline(never)]
    pub fn new(text: &'a str) -> Self {
        let lines = text.lines().filter_map(|line| line.split_once(':'));
        Self(lines.map(|(path, line)| (path, line.trim())).collect())
    }

    /// What follows `key` on a line of a file in or below `directory`, whose path ends in `name`.
    /// Empty if there is no such line.
    #[inline(never)]
    pub fn entry(&self, directory: &str, name: &str, key: &str) -> &'a str {
        let is_wanted = |path: &str| {
            path.strip_prefix(directory).is_some_and(|it| it.starts_with('/') && it.ends_with(name))
        };
        let mut lines = self.0.iter().filter(|(path, _)| is_wanted(path));
        lines.find_map(|(_, line)| line.strip_prefix(key)).unwrap_or_default()
    }

    /// The same for a file that holds one value.
    pub fn value(&self, directory: &str, name: &str) -> &'a str {
        self.entry(directory, name, "")
    }
}
