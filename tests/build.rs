//! Compiles the stand-in NVML library, `nvidia-smi`, and a login shell for an old kernel.

use std::{env, error::Error, path::PathBuf, process::Command};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=gpu");
    println!("cargo::rerun-if-changed=host/old-kernel.c");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    for (output, inputs) in [
        ("libnvidia-ml.so.1", &["-shared", "-fPIC", "gpu/nvml.c"][..]),
        // With a copy of its own, so that a host can have the program without the library.
        ("nvidia-smi", &["gpu/nvidia-smi.c", "gpu/nvml.c"]),
        ("old-kernel", &["host/old-kernel.c"]),
    ] {
        let mut cc = Command::new("cc");
        cc.args(["-O2", "-Wall", "-Wextra", "-Werror", "-Wno-unused-parameter"]).args(inputs);
        if !cc.arg("-o").arg(out.join(output)).status()?.success() {
            return Err(format!("cannot compile {output}").into());
        }
    }
    Ok(())
}
