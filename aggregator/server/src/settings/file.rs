//! Reads the settings file as people type it, and says what is wrong with it by its line.

use std::{fs, io, ops::Range, path::Path};

use anyhow::{Context, Result, anyhow};
use serde::de::DeserializeOwned;
use toml_edit::Document;

const SIGNS_OF_A_SECRET: [&str; 10] =
    ["pass", "token", "secret", "auth", "key", "://", "url ", "url=", "hook", "smtp"];

/// As TOML. Empty if there is no such file.
pub fn read(path: &Path) -> Result<String> {
    match fs::read_to_string(path) {
        Ok(text) => Ok(with_units_quoted(text.trim_start_matches('\u{feff}').into())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        Err(error) if error.kind() == io::ErrorKind::InvalidData => {
            Err(anyhow!("{} is not UTF-8 text. Save it as UTF-8", path.display()))
        }
        Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
    }
}

pub fn parse<T: DeserializeOwned>(text: &str, path: &Path) -> Result<T> {
    toml_edit::de::from_str(text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        let number = before.matches('\n').count();
        let line =
            text.lines().nth(number).and_then(|it| it.split('\r').next()).unwrap_or_default();
        // One that was pasted from a web page can have spaces that only look like spaces.
        let line = &line.replace('\u{a0}', "<no-break space>");
        let line = line.trim();
        let problem = error.message().trim().replace("unknown field", "unknown setting");
        let (problem, line) = without_secrets(problem.replace('\n', "; "), line);
        anyhow!("{}, line {}: {problem}. Fix this: {line}", path.display(), number + 1)
    })
}

/// `interval = 5 s` is not TOML, but can mean only one thing. Only what the parser stumbles on
/// is touched, so the inside of a string never is.
fn with_units_quoted(mut text: String) -> String {
    let stumble = |text: &str| Document::parse(text).err()?.span();
    while let Some(value) = stumble(&text).and_then(|span| quantity_at(&text, span.start)) {
        text.insert(value.end, '"');
        text.insert(value.start, '"');
    }
    text
}

/// Where the value around this place is, if it is a number with a unit.
fn quantity_at(text: &str, place: usize) -> Option<Range<usize>> {
    let after_key = text.get(..place)?.rfind('=')? + 1;
    let rest = text[after_key..].trim_start_matches([' ', '\t']);
    let value = rest.split(['\n', '#', ',', '}']).next()?.trim_end();
    let start = text.len() - rest.len();
    let is_quantity = value.starts_with(|char: char| char.is_ascii_digit())
        && value.ends_with(|char: char| char.is_ascii_alphabetic() || char == '%')
        && value.chars().all(|char| char.is_ascii_alphanumeric() || " .%".contains(char));
    Some(start..start + value.len()).filter(|value| is_quantity && place <= value.end)
}

/// A bad line may hold a secret, so of one that looks like it only the key is repeated.
fn without_secrets(problem: String, line: &str) -> (String, &str) {
    let is_heading = line.starts_with('[') && !line.contains('/');
    if is_heading || !SIGNS_OF_A_SECRET.iter().any(|sign| line.to_lowercase().contains(sign)) {
        return (problem, line);
    }
    let key = line.split_once('=').map(|(key, _)| key.trim()).filter(|key| !key.contains('/'));
    let repeats_value =
        ["invalid type", "unknown variant"].iter().any(|it| problem.starts_with(it));
    let expected = problem.rfind("expected ").filter(|_| repeats_value).unwrap_or(0);
    (problem[expected..].into(), key.unwrap_or("that line"))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn a_number_with_a_unit_needs_no_quotes() {
        let typed = "a = 5s\r\nb=5 s # c\nc = { d = 1h 30m, e = 0.5s }\nf = 10%\ng = 1e3";
        let quoted =
            "a = '5s'\r\nb='5 s' # c\nc = { d = '1h 30m', e = '0.5s' }\nf = '10%'\ng = 1e3";
        assert_eq!(with_units_quoted(typed.into()), quoted.replace('\'', "\""));
        assert_eq!(with_units_quoted("h = 1,5s".into()), "h = 1,5s");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn what_is_in_a_string_stays_as_it_is(inner in r"(a = 5s|\n| |#|,|=|é|5 s){0,9}") {
            let text = with_units_quoted(format!("first = 1s\ntext = '''.{inner}'''\nlast = 2 s"));
            let document = Document::parse(text).unwrap();
            prop_assert_eq!(document["text"].as_str().unwrap(), format!(".{inner}"));
            prop_assert_eq!(document["last"].as_str(), Some("2 s"));
        }
    }
}
