//! How figures are printed.

use std::time::{Duration, Instant};

/// A figure is to be at most `must`, and at most `aim` if that can be done.
pub struct Target {
    pub must: f64,
    pub aim: Option<f64>,
}

pub fn at_most(must: f64) -> Target {
    Target { must, aim: None }
}

impl Target {
    pub fn aiming_at(self, aim: f64) -> Self {
        Self { aim: Some(aim), ..self }
    }

    pub fn judge(&self, what: &str, figure: f64, unit: &str) {
        self.print(what, figure, |it| format!("{} {unit}", rounded(it)));
    }

    pub fn judge_ratio(&self, what: &str, ratio: f64) {
        self.print(what, ratio, |it| format!("1/{}", (10.0 / it).round() / 10.0));
    }

    fn print(&self, what: &str, figure: f64, show: impl Fn(f64) -> String) {
        let verdict = match self.aim {
            Some(aim) if figure <= aim => "holds, and meets the aim",
            _ if figure <= self.must => "holds",
            _ => "MISSED",
        };
        let aim = self.aim.map(|aim| format!(", aim {}", show(aim))).unwrap_or_default();
        println!("{what:52}{:>11}  {verdict} (limit {}{aim})", show(figure), show(self.must));
    }
}

/// To three digits.
pub fn rounded(figure: f64) -> f64 {
    format!("{figure:.2e}").parse().unwrap()
}

/// The least that this part of the figures is no greater than.
pub fn percentile(figures: &mut [f64], part: f64) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[(part * figures.len() as f64).ceil() as usize - 1]
}

pub fn seconds_of(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

/// Yields once a second, this many times.
pub fn each_second(count: u64) -> impl Iterator<Item = ()> {
    let start = Instant::now();
    (1..=count).map(move |second| {
        std::thread::sleep(Duration::from_secs(second).saturating_sub(start.elapsed()));
    })
}
