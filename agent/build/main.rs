//! Builds the NVML helper for the agent to carry. `GPUWATCH_NVML_HELPER` names a ready-made one.

mod nested;

use std::{env, error::Error};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-env-changed=GPUWATCH_NVML_HELPER");
    let helper = match env::var_os("GPUWATCH_NVML_HELPER") {
        Some(path) => path.into(),
        None => {
            let glibc = format!("{}-unknown-linux-gnu", env::var("CARGO_CFG_TARGET_ARCH")?);
            nested::build("gpuwatch-nvml", (&glibc, ""), &[])?
        }
    };
    println!("cargo::rustc-env=NVML_HELPER={}", helper.display());
    Ok(())
}
