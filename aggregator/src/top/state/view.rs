//! The views that `top` has.

#[derive(Clone, Debug, Default, PartialEq)]
pub enum View {
    #[default]
    Fleet,
    Runs,
    Problems,
    Sharing,
    Usage,
    Host(String),
    Run(String),
    Log(String),
}

impl View {
    /// The views that the others are opened from.
    pub const TABS: [Self; 5] =
        [Self::Fleet, Self::Runs, Self::Problems, Self::Sharing, Self::Usage];
}
