//! Builds what the aggregator carries: the dashboard and the agents. It takes ready-made
//! ones, named `gpuwatch-agent-ARCH` and `gpuwatch-push-ARCH`, from `GPUWATCH_AGENT_DIR`.

#[path = "../../../agent/build/nested.rs"]
mod nested;
mod web;

use std::{
    env,
    error::Error,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

type Agents = Vec<(String, PathBuf)>;

const AGENT_SOURCES: [&str; 9] = [
    "agent/Cargo.toml",
    "agent/build",
    "agent/src",
    "agent/core/Cargo.toml",
    "agent/core/src",
    "agent/ingest/Cargo.toml",
    "agent/ingest/src",
    "agent/uplink",
    "agent/wrapper",
];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-env-changed=GPUWATCH_AGENT_DIR");
    let (out, given) = (PathBuf::from(env::var("OUT_DIR")?), env::var_os("GPUWATCH_AGENT_DIR"));
    let built = if given.is_none() { build()? } else { None };
    for program in ["gpuwatch-agent", "gpuwatch-push"] {
        let agents = match (&given, &built) {
            (Some(directory), _) => ready_made(&nested::workspace().join(directory), program)?,
            (_, Some(directory)) => vec![(env::consts::ARCH.into(), directory.join(program))],
            _ => Vec::new(),
        };
        fs::write(out.join(format!("{program}.rs")), embedding(&agents))?;
    }
    Ok(fs::write(out.join("web.rs"), embedding(&web::files(&out)?))?)
}

/// Rust for a slice of these names, each with its file's bytes.
fn embedding(files: &[(String, PathBuf)]) -> String {
    let entries = files.iter().map(|(name, path)| format!("({name:?}, include_bytes!({path:?})),"));
    format!("&[{}]", entries.collect::<String>())
}

fn ready_made(directory: &Path, program: &str) -> Result<Agents, Box<dyn Error>> {
    println!("cargo::rerun-if-changed={}", directory.display());
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let agents = entries.filter_map(|entry| {
        Some((
            entry.file_name().to_str()?.strip_prefix(&format!("{program}-"))?.into(),
            entry.path(),
        ))
    });
    let agents: Agents = agents.collect();
    if agents.is_empty() {
        return Err(
            format!("GPUWATCH_AGENT_DIR: {} has no {program}-ARCH", directory.display()).into()
        );
    }
    Ok(agents)
}

/// With musl where that target is installed, else with glibc linked statically.
fn build() -> Result<Option<PathBuf>, Box<dyn Error>> {
    if !cfg!(target_os = "linux") {
        println!(
            "cargo::warning=agents are built on Linux only, so hosts will be read with shell recipes"
        );
        return Ok(None);
    }
    let arch = env::consts::ARCH;
    let musl = format!("{arch}-unknown-linux-musl");
    let sysroot = Command::new(env::var("RUSTC")?).args(["--print", "sysroot"]).output()?.stdout;
    let has_musl =
        Path::new(String::from_utf8(sysroot)?.trim()).join("lib/rustlib").join(&musl).exists();
    let target = if has_musl { musl } else { format!("{arch}-unknown-linux-gnu") };
    let flags =
        "-Ctarget-feature=+crt-static\x1f-Crelocation-model=static\x1f-Cforce-unwind-tables=no";
    nested::build("gpuwatch-agent", (&target, flags), &AGENT_SOURCES).map(Some)
}
