//! Leaves the unwind tables out of an agent that is linked statically. They are a tenth
//! of its size, and it never unwinds: a panic aborts it.

use std::{env, error::Error, fs, path::PathBuf, process::Command};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/build/no-unwind.ld");

pub fn discard_tables() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={SCRIPT}");
    let has = |name, value| env::var(name).is_ok_and(|list| list.split(',').any(|it| it == value));
    // Cargo does not tell a script how its package panics. Only the `agent` profile has this level.
    let aborts = has("OPT_LEVEL", "z");
    let is_static =
        has("CARGO_CFG_TARGET_ENV", "musl") || has("CARGO_CFG_TARGET_FEATURE", "crt-static");
    if !(aborts && is_static) {
        return Ok(());
    }
    if linker_takes_script()? {
        println!("cargo::rustc-link-arg-bins=-T{SCRIPT}");
    } else {
        println!("cargo::warning=this linker cannot drop unwind tables, so the agent is larger");
    }
    Ok(())
}

/// GNU ld and lld do, but not every linker.
fn linker_takes_script() -> Result<bool, Box<dyn Error>> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("probe.rs"), "fn main() {}")?;
    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc.current_dir(out).args(["probe.rs", "-Cpanic=abort", "--target", &env::var("TARGET")?]);
    rustc.args(env::var("CARGO_ENCODED_RUSTFLAGS")?.split_terminator('\x1f'));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    Ok(rustc.arg(format!("-Clink-arg=-T{SCRIPT}")).output()?.status.success())
}
