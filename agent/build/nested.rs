//! Builds another package of this workspace from a build script.
//!
//! The aggregator's script builds the agent this way, and the agent's its helper.

use std::{
    env,
    error::Error,
    path::{Path, PathBuf},
    process::Command,
};

/// What every nested program is built from, relative to the workspace.
const SHARED_SOURCES: [&str; 4] = ["Cargo.toml", "Cargo.lock", "proto", "agent/nvml"];

pub fn workspace() -> &'static Path {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    package.ancestors().find(|it| it.join("Cargo.lock").exists()).unwrap_or(package)
}

/// Builds `package` with the `agent` profile, and returns the directory of its programs.
/// `sources` are the paths, besides the shared ones, that call for a rebuild.
pub fn build(
    package: &str,
    (target, rustflags): (&str, &str),
    sources: &[&str],
) -> Result<PathBuf, Box<dyn Error>> {
    for source in SHARED_SOURCES.iter().chain(sources) {
        println!("cargo::rerun-if-changed={}", workspace().join(source).display());
    }
    let root = root()?;
    // A directory of its own, or it would wait for the outer build's lock for ever.
    let directory = root.join(package);
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.current_dir(workspace()).env("GPUWATCH_NESTED_ROOT", &root);
    cargo.args([
        "build",
        "--locked",
        "--profile",
        "agent",
        "--package",
        package,
        "--target",
        target,
    ]);
    cargo.env("CARGO_TARGET_DIR", &directory).env("CARGO_BUILD_BUILD_DIR", &directory);
    // Inherited flags would make the helper static too, or the agent dynamic.
    cargo.env("CARGO_ENCODED_RUSTFLAGS", rustflags);
    // ring's C needs nothing of a libc, so for musl the system's compiler will do.
    let compiler = format!("CC_{}", target.replace('-', "_"));
    if target.ends_with("musl") && env::var_os(&compiler).is_none() {
        cargo.env(compiler, "cc").env("CFLAGS", "-U_FORTIFY_SOURCE");
    }
    cargo.env_remove("RUSTC_WORKSPACE_WRAPPER").env_remove("CLIPPY_ARGS");
    if !cargo.status()?.success() {
        return Err(format!("building {package} for {target} failed; see above").into());
    }
    Ok(directory.join(target).join("agent"))
}

/// One place for every outer profile, so that each program is built once.
pub fn root() -> Result<PathBuf, Box<dyn Error>> {
    if let Some(root) = env::var_os("GPUWATCH_NESTED_ROOT") {
        return Ok(root.into());
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let target = out.ancestors().find(|directory| directory.join(".rustc_info.json").exists());
    // TARGET/PROFILE/build/PACKAGE/out
    Ok(target.or(out.ancestors().nth(4)).unwrap_or(&out).join("nested"))
}
