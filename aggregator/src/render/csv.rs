//! CSV on stdout. Text from hosts stays text in a spreadsheet, and what is unknown is an empty cell.

use std::{io, mem};

use gpuwatch_proto::{Curve, GetHistoryResponse, GetUsageResponse, Word};
use gpuwatch_server::words::harmless_line;
use jiff::Timestamp;

/// One table, which may be written in many parts. The headings go before the first.
#[derive(Default)]
pub struct Csv {
    has_headings: bool,
}

impl Csv {
    /// A row for each known figure at each time.
    pub fn history(&mut self, history: &GetHistoryResponse) -> io::Result<()> {
        let rows = history.times.iter().enumerate().flat_map(|(at, start)| {
            history.series.iter().filter_map(move |series| {
                let value =
                    |values: &[f64]| Some(values.get(at).filter(|it| !it.is_nan())?.to_string());
                let gpu = series.gpu.as_ref();
                Some([
                    time(*start),
                    text(&history.host),
                    optional(gpu.and_then(|gpu| gpu.index)),
                    optional(gpu.map(|gpu| text(&gpu.id))),
                    text(&series.figure),
                    value(&series.min)?,
                    value(&series.mean)?,
                    value(&series.max)?,
                    value(&series.seconds)?,
                ])
            })
        });
        self.print(["time", "host", "gpu", "uuid", "figure", "min", "mean", "max", "seconds"], rows)
    }

    /// A row for each user, host, model or label, and none for the total, so that a column can be summed.
    pub fn usage(&mut self, account: &GetUsageResponse) -> io::Result<()> {
        let rows = account.rows.iter().map(|row| {
            let figures =
                [row.held_hours, row.active_hours, row.kwh, Some(row.coverage), row.power_coverage];
            let [held, active, kwh, coverage, power_coverage] = figures.map(optional);
            [
                text(row.name()),
                held,
                active,
                kwh,
                coverage,
                power_coverage,
                time(account.since),
                time(account.until),
            ]
        });
        let by = account.by().word().unwrap_or_default();
        self.print(
            [
                &by,
                "held_hours",
                "active_hours",
                "kwh",
                "coverage",
                "power_coverage",
                "since",
                "until",
            ],
            rows,
        )
    }

    /// A row for each point.
    pub fn curves(&mut self, curves: &[Curve]) -> io::Result<()> {
        let rows = curves.iter().flat_map(|curve| {
            let name = text(&curve.name);
            curve.points.iter().map(move |point| {
                [
                    name.clone(),
                    point.index.to_string(),
                    optional(point.step),
                    optional(point.epoch),
                    optional(point.time.map(time)),
                    format!("{:?}", point.value).to_lowercase(),
                ]
            })
        });
        self.print(["name", "index", "step", "epoch", "time", "value"], rows)
    }

    fn print<const N: usize>(
        &mut self,
        headings: [&str; N],
        rows: impl Iterator<Item = [String; N]>,
    ) -> io::Result<()> {
        let headings =
            (!mem::replace(&mut self.has_headings, true)).then(|| headings.map(String::from));
        let mut csv = csv::Writer::from_writer(io::stdout().lock());
        let written = headings.into_iter().chain(rows).try_for_each(|row| csv.write_record(row));
        match written.map_err(csv::Error::into_kind) {
            Ok(()) => csv.flush(),
            // As it is, so that a closed pipe is seen to be one.
            Err(csv::ErrorKind::Io(error)) => Err(error),
            Err(other) => Err(io::Error::other(format!("{other:?}"))),
        }
    }
}

/// A spreadsheet takes a cell that starts with one of these signs for a formula, even in quotes.
/// In some countries it also splits cells at semicolons.
fn text(text: &str) -> String {
    let guard = |part: &str| {
        let is_formula = part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']);
        format!("{}{part}", if is_formula { "'" } else { "" })
    };
    harmless_line(text).split(';').map(guard).collect::<Vec<_>>().join(";")
}

fn time(seconds: f64) -> String {
    let time = Timestamp::from_millisecond((seconds * 1000.0).round() as i64);
    optional(time.ok().map(|time| format!("{time:.3}")))
}

fn optional(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_never_a_formula() {
        assert_eq!(
            ["val-loss", "=1+1", " @a", "-x", "\t+1", "a;=1"].map(text),
            ["val-loss", "'=1+1", "' @a", "'-x", r"\t+1", "a;'=1"]
        );
    }
}
