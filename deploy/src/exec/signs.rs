//! Picks the wrapper's own messages out of a command's output.

use memchr::memmem;

/// No sign is longer. This bounds what is held back.
const MAX_SIGN_BYTES: usize = 32;

pub(super) struct MarkerSplitter {
    /// It opens with a byte that text does not hold, so output is seldom held back.
    opening: Vec<u8>,
    held: Vec<u8>,
}

impl MarkerSplitter {
    pub fn new(marker: &str) -> Self {
        Self { opening: format!("\x1e{marker} ").into_bytes(), held: Vec::new() }
    }

    /// Returns the command's own bytes, and the signs that were among them.
    pub fn split(&mut self, bytes: &[u8]) -> (Vec<u8>, Vec<String>) {
        self.held.extend_from_slice(bytes);
        let (mut output, mut signs) = (Vec::new(), Vec::new());
        let mut rest = &self.held[..];
        let held = loop {
            let Some(at) = memmem::find(rest, &self.opening) else {
                let starts_an_opening = |size: &usize| rest.ends_with(&self.opening[..*size]);
                break (1..self.opening.len()).rev().find(starts_an_opening).unwrap_or(0);
            };
            let after = &rest[at + self.opening.len()..];
            match after.iter().take(MAX_SIGN_BYTES).position(|byte| *byte == b'\n') {
                Some(end) => {
                    output.extend_from_slice(&rest[..at]);
                    signs.push(String::from_utf8_lossy(&after[..end]).into());
                    rest = &after[end + 1..];
                }
                None if after.len() < MAX_SIGN_BYTES => break rest.len() - at,
                None => {
                    output.extend_from_slice(&rest[..=at]);
                    rest = &rest[at + 1..];
                }
            }
        };
        output.extend_from_slice(&rest[..rest.len() - held]);
        self.held.drain(..self.held.len() - held);
        (output, signs)
    }

    /// What turned out to be no sign.
    pub fn finish(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.held)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn however_it_is_cut_the_output_comes_through_whole(
            parts in prop::collection::vec(("(\x1e|\x1em|\x1emk|\n|x){0,6}", "beat|pid 7"), 0..6),
            tail in "(\x1e|\x1emk|x){0,3}",
            piece in 1..20_usize,
        ) {
            let mixed: String = parts.iter().map(|(text, sign)| format!("{text}\x1emk {sign}\n")).collect();
            let (mut splitter, mut output, mut signs) = (MarkerSplitter::new("mk"), Vec::new(), Vec::new());
            for bytes in (mixed + &tail).as_bytes().chunks(piece) {
                let (more_output, more_signs) = splitter.split(bytes);
                output.extend(more_output);
                signs.extend(more_signs);
            }
            output.extend(splitter.finish());
            let (texts, expected): (String, Vec<String>) = parts.into_iter().unzip();
            prop_assert_eq!((String::from_utf8(output).unwrap(), signs), (texts + &tail, expected));
        }
    }
}
