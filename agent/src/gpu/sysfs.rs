//! Reads small files by glob.

use std::fs;

use glob::Pattern;
use gpuwatch_core::gpu::Output;

use crate::local::proc;

/// Each line of each file, after the file's path and a colon.
pub fn read(globs: &str) -> Output {
    let mut text = String::new();
    for path in globs.split(' ').flat_map(expand) {
        for line in proc::text(&path).lines().filter(|line| !line.is_empty()) {
            text.extend([&path, ":", line, "\n"]);
        }
    }
    Output::new(text, 0)
}

/// The paths that an absolute glob may name. Those whose last parts are plain may not exist.
pub(super) fn expand(glob: &str) -> Vec<String> {
    let mut paths = vec![String::new()];
    for part in glob.split('/').skip(1) {
        let pattern = Pattern::new(part).ok().filter(|_| part.contains(['*', '?', '[']));
        for parent in std::mem::take(&mut paths) {
            let Some(pattern) = &pattern else {
                paths.push(format!("{parent}/{part}"));
                continue;
            };
            for entry in fs::read_dir(&parent).into_iter().flatten().flatten() {
                if let Some(name) = entry.file_name().to_str().filter(|it| pattern.matches(it)) {
                    paths.push(format!("{parent}/{name}"));
                }
            }
        }
    }
    paths
}
