//! The user's own patterns and name filters.

use regex_lite::Regex;

/// The user's settings for curves, compiled.
#[derive(Debug, Default)]
pub struct Rules {
    patterns: Vec<Regex>,
    include: Vec<String>,
    exclude: Vec<String>,
}

/// A pattern in the settings cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum RulesError {
    #[error(
        "the curve pattern `{pattern}` is not a valid regular expression: {reason}. \
         To match a bracket or another special character, put a backslash before it"
    )]
    Invalid { pattern: String, reason: String },
    #[error(
        "the curve pattern `{pattern}` has no named group, so it gives no curve. \
         Put the number in one, as in `cost (?<cost>\\S+)`"
    )]
    NoNamedGroup { pattern: String },
}

impl Rules {
    /// The named groups of `patterns` become curves, except that `step` and `epoch` give the
    /// position. `include` and `exclude` hold curve names, with `*` and `?` as wildcards.
    pub fn new(
        patterns: &[String],
        include: &[String],
        exclude: &[String],
    ) -> Result<Rules, RulesError> {
        Ok(Rules {
            patterns: patterns.iter().map(|pattern| compile(pattern)).collect::<Result<_, _>>()?,
            include: include.to_vec(),
            exclude: exclude.to_vec(),
        })
    }

    pub(super) fn patterns(&self) -> &[Regex] {
        &self.patterns
    }

    #[inline]
    pub(super) fn allows(&self, name: &str) -> bool {
        let listed = |list: &[String]| list.iter().any(|wildcard| matches(wildcard, name));
        (self.include.is_empty() || listed(&self.include)) && !listed(&self.exclude)
    }
}

fn compile(pattern: &str) -> Result<Regex, RulesError> {
    let regex = Regex::new(pattern).map_err(|error| RulesError::Invalid {
        pattern: pattern.to_owned(),
        reason: error.to_string(),
    })?;
    if regex.capture_names().flatten().next().is_none() {
        return Err(RulesError::NoNamedGroup { pattern: pattern.to_owned() });
    }
    Ok(regex)
}

/// Only the latest `*` is ever retried, which keeps the match from taking exponential time.
fn matches(wildcard: &str, name: &str) -> bool {
    let (mut wanted, mut given) = (wildcard.chars(), name.chars());
    let mut retry = None;
    loop {
        let next = wanted.next();
        if next == Some('*') {
            retry = Some((wanted.clone(), given.clone()));
            continue;
        }
        match (next, given.next()) {
            (None, None) => return true,
            (Some(want), Some(got)) if want == '?' || want == got => {}
            _ => {
                let Some((after_star, swallowed)) = &mut retry else { return false };
                if swallowed.next().is_none() {
                    return false;
                }
                (wanted, given) = (after_star.clone(), swallowed.clone());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn wildcards_match_whole_names() {
        assert!(matches("*", ""));
        assert!(matches("val/*", "val/loss"));
        assert!(matches("*loss*", "train_loss_cls"));
        assert!(matches("??损失", "训练损失"));
        assert!(matches("*a*b", "aab_ab"));
        assert!(!matches("loss", "loss_cls"));
        assert!(!matches("loss?", "loss"));
        assert!(!matches("*_loss", "loss"));
    }
}
