//! Keeps a log's text from acting on a terminal.

use console::strip_ansi_codes;
use gpuwatch_server::words::is_harmful;

/// Makes a log's text plain: colours go, and each redraw of a bar becomes a line.
#[derive(Default)]
pub struct LogCleaner {
    last: Option<char>,
}

impl LogCleaner {
    pub fn clean(&mut self, text: &str) -> String {
        let mut safe = String::with_capacity(text.len());
        for char in strip_ansi_codes(text).chars() {
            match (self.last, char) {
                (None | Some('\n' | '\r'), '\r') | (Some('\r'), '\n') | (_, '\u{8}') => {}
                (_, '\r' | '\n') => safe.push('\n'),
                (_, char) if is_harmful(char) && char != '\t' => safe.extend(char.escape_default()),
                (_, char) => safe.push(char),
            }
            self.last = Some(char);
        }
        safe
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn a_log_reads_as_plain_lines() {
        let mut cleaner = LogCleaner::default();
        let pieces = ["\r1/2\r", "2/2\r", "\n\x1b[31mred\x1b[0m\tx\n\n"];
        assert_eq!(pieces.map(|piece| cleaner.clean(piece)).concat(), "1/2\n2/2\nred\tx\n\n");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn nothing_harmful_gets_through(text in "([\x00-\x1f\x7f-\u{9f}\u{202e}]|\x1b\\]0;|\x1b\\[2J|\\PC)*") {
            prop_assert!(!gpuwatch_server::words::harmless_line(&text).contains(is_harmful));
            prop_assert!(!LogCleaner::default().clean(&text).replace(['\n', '\t'], "").contains(is_harmful));
        }
    }
}
