//! Prometheus's text exposition format.

use std::fmt::{self, Write};

use super::samples::{Family, Samples};

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

pub fn render(samples: &Samples) -> String {
    let mut page = String::new();
    // Writing to a string cannot fail.
    let _ = samples.families().try_for_each(|family| write_family(&mut page, family));
    page
}

fn write_family(page: &mut String, Family { metric, series }: &Family) -> fmt::Result {
    let name = metric.name;
    writeln!(page, "# HELP {name} {}\n# TYPE {name} {}", metric.help, metric.kind)?;
    for (labels, &value) in series {
        page.push_str(name);
        let mut separator = '{';
        for (label, text) in labels.iter() {
            write!(page, "{separator}{label}=\"")?;
            // The format also escapes line feeds, but no label holds a control character.
            for char in text.chars() {
                page.extend(matches!(char, '\\' | '"').then_some('\\'));
                page.push(char);
            }
            page.push('"');
            separator = ',';
        }
        page.push_str(if separator == ',' { "} " } else { " " });
        match value {
            f64::INFINITY => writeln!(page, "+Inf"),
            f64::NEG_INFINITY => writeln!(page, "-Inf"),
            _ if value == 0.0 || (1e-6..1e18).contains(&value.abs()) => writeln!(page, "{value}"),
            _ => writeln!(page, "{value:e}"),
        }?;
    }
    Ok(())
}
