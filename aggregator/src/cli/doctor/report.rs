//! What the doctor finds, shown as it is found.

use console::style;
use gpuwatch_server::words::harmless_line;
use serde::Serialize;

use super::{fault::Fault, timing::Timing};
use crate::render;

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Check {
    Name,
    Connection,
    HostKey,
    Login,
    Shell,
    RoundTrips,
    ExecPermission,
    Agent,
    GpuSource,
    LogAccess,
}

#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Failed,
    Warning,
    Skipped,
    Ok,
}

#[derive(Serialize)]
struct Finding {
    name: Check,
    result: Verdict,
    detail: String,
    fault: Option<Fault>,
}

#[derive(Serialize)]
pub struct Report {
    host: String,
    checks: Vec<Finding>,
    pub round_trips: Option<Timing>,
    /// That of the first failure, or else of the first warning.
    fault: Option<Fault>,
    #[serde(skip)]
    is_shown: bool,
}

impl Report {
    pub fn new(host: &str, is_shown: bool) -> Self {
        Self { host: host.into(), checks: Vec::new(), round_trips: None, fault: None, is_shown }
    }

    pub fn pass(&mut self, check: Check, detail: &str) {
        self.add(check, Verdict::Ok, None, detail);
    }

    pub fn skip(&mut self, check: Check, why: &str) {
        self.add(check, Verdict::Skipped, None, why);
    }

    /// Worth knowing, but the fault of neither the link nor the host.
    pub fn remark(&mut self, check: Check, detail: &str) {
        self.add(check, Verdict::Warning, None, detail);
    }

    pub fn warn(&mut self, check: Check, fault: Fault, problem: &str) {
        self.add(check, Verdict::Warning, Some(fault), problem);
    }

    pub fn fail(&mut self, check: Check, fault: Fault, problem: &str) {
        self.add(check, Verdict::Failed, Some(fault), problem);
    }

    /// Gives the verdict, and returns whether nothing failed.
    pub fn conclude(&mut self) -> bool {
        let worst = self.checks.iter().filter(|it| it.fault.is_some()).min_by_key(|it| it.result);
        self.fault = worst.and_then(|finding| finding.fault);
        let verdict = match worst {
            None => "Neither the link nor the host is at fault.".into(),
            Some(Finding { name, result, fault, .. }) => {
                let works = if *result == Verdict::Warning {
                    "It works, but not as well as it could. "
                } else {
                    ""
                };
                let culprit = match fault {
                    Some(Fault::Link) => "The link is at fault, not the host",
                    Some(Fault::Host) => "The host is at fault, not the link",
                    _ => "The fault is in this machine's SSH settings or credentials",
                };
                format!("{works}{culprit}: \"{}\" above says what to do.", word(name))
            }
        };
        self.show(&format!("\n{verdict}\n"));
        self.checks.iter().all(|finding| finding.result != Verdict::Failed)
    }

    fn add(&mut self, name: Check, result: Verdict, fault: Option<Fault>, detail: &str) {
        let mark = style(format!("{:7}", word(&result)));
        let mark = match result {
            Verdict::Ok => mark.green(),
            Verdict::Skipped => mark.dim(),
            Verdict::Warning => mark.yellow(),
            Verdict::Failed => mark.red(),
        };
        self.show(&format!("{mark}  {:15}  {}\n", word(&name), harmless_line(detail)));
        self.checks.push(Finding { name, result, detail: detail.into(), fault });
    }

    fn show(&self, text: &str) {
        if self.is_shown {
            // With nobody reading, the exit code still counts.
            let _ = render::print(text);
        }
    }
}

/// As in the JSON, with spaces.
fn word(value: &impl Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().replace('_', " ")
}
