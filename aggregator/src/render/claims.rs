//! A host's claims, and the words for their GPUs.

use gpuwatch_proto::{Claim, Host};

pub fn gpus(indexes: &[u32]) -> String {
    let noun = if indexes.len() == 1 { "GPU" } else { "GPUs" };
    format!("{noun} {}", Vec::from_iter(indexes.iter().map(u32::to_string)).join(","))
}

/// Each of a host's claims once, with the indexes of its GPUs.
pub fn claims(host: &Host) -> Vec<(&Claim, Vec<u32>)> {
    let mut claims: Vec<(&Claim, Vec<u32>)> = Vec::new();
    for gpu in &host.gpus {
        let Some((claim, reading)) = gpu.claim.as_ref().zip(gpu.reading.as_ref()) else { continue };
        match claims.iter_mut().find(|(known, _)| known.id == claim.id) {
            Some((_, indexes)) => indexes.push(reading.index()),
            None => claims.push((claim, vec![reading.index()])),
        }
    }
    claims
}
