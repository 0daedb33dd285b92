//! Works out what a name means from the words in it, and remembers the answer.

use super::vocabulary::{CHINESE_ROLES, CHINESE_SPLITS, Entry, look_up};
use super::{Fingerprint, Grammar, Role, Split, Unit};

const CACHE_SLOTS: usize = 256;
const MAX_WORD_BYTES: usize = 24;

#[derive(Clone, Copy, Debug, Default)]
pub struct Meaning {
    pub id: Fingerprint,
    pub role: Role,
    /// Anything but a single word is a noun.
    pub grammar: Grammar,
    /// The split that the name itself mentions, as `val_loss` does.
    pub split: Option<Split>,
    /// It is plainly the loss, rather than one term of it.
    pub is_main_loss: bool,
    /// It speaks of memory, and is not a key such as `memory/peak` that was logged as a metric.
    pub is_memory: bool,
    /// It holds runs of spaces, which only align it.
    pub has_padding: bool,
    /// It is not blank, and holds nothing that a terminal would obey.
    pub is_printable: bool,
}

/// A log repeats a few names endlessly, so a small cache answers nearly every question.
pub struct Lexicon {
    cache: Box<[Meaning; CACHE_SLOTS]>,
}

impl Default for Lexicon {
    fn default() -> Self {
        Lexicon { cache: Box::new([Meaning::default(); CACHE_SLOTS]) }
    }
}

impl Lexicon {
    #[inline]
    pub fn meaning(&mut self, name: &str) -> Meaning {
        let id = Fingerprint::of(name);
        let slot = &mut self.cache[id.slot(CACHE_SLOTS)];
        if slot.id != id {
            *slot = interpret(name, id);
        }
        *slot
    }
}

#[cold]
fn interpret(name: &str, id: Fingerprint) -> Meaning {
    // `step/total_step`
    if let Some((count, total)) = name.split_once('/')
        && total.ends_with(count)
        && let Some(Entry { alone: role @ Role::Counter(_), .. }) = entry(count)
    {
        return Meaning { id, role, ..Meaning::default() };
    }
    let whole = entry(name.trim_matches(['_', '@', '#', '.'])).unwrap_or_default();
    let mut parts = Parts::default();
    for word in name.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()) {
        parts.add(word);
    }
    let role = [parts.counter(), whole.alone, parts.strong, parts.weak]
        .into_iter()
        .find(|&role| role != Role::Unknown)
        .unwrap_or_default();
    let mentions_counter = parts.counter != Role::Unknown;
    let role = match role {
        _ if is_source_file(name) => Role::Label,
        // The best loss so far starts at infinity, which is no sign of divergence.
        Role::Loss if parts.is_record => Role::Score,
        Role::Gauge if parts.is_forecast => Role::Label,
        // `episode_len_mean`
        Role::Size if mentions_counter && parts.is_mean => Role::Score,
        Role::Unknown if mentions_counter && parts.is_record => Role::Label,
        Role::Unknown if mentions_counter => Role::Size,
        role => role,
    };
    let is_warning = name.ends_with("Warning");
    Meaning {
        id,
        role,
        grammar: if is_warning { Grammar::Aside } else { whole.grammar },
        split: parts.split,
        is_main_loss: role == Role::Loss && parts.specific == 1,
        is_memory: parts.is_memory && !name.contains('/'),
        has_padding: name.contains("  "),
        is_printable: !name.trim().is_empty() && !name.contains(char::is_control),
    }
}

pub fn is_source_file(name: &str) -> bool {
    let extensions = ["py", "cc", "cpp", "c", "h", "cu", "go", "rs", "lua"];
    name.rsplit_once('.').is_some_and(|(_, extension)| extensions.contains(&extension))
}

fn entry(word: &str) -> Option<Entry> {
    let mut buffer = [0; MAX_WORD_BYTES];
    let lower = buffer.get_mut(..word.len())?;
    lower.copy_from_slice(word.as_bytes());
    lower.make_ascii_lowercase();
    look_up(str::from_utf8(lower).ok()?)
}

/// What the words of a name add up to. The last strong word decides: `alpha_loss` is a loss, and
/// `loss_alpha` a setting.
#[derive(Default)]
struct Parts {
    strong: Role,
    weak: Role,
    counter: Role,
    split: Option<Split>,
    /// How many words are neither splits nor a counter's qualifiers.
    specific: usize,
    is_global: bool,
    is_sum: bool,
    is_current: bool,
    is_record: bool,
    is_mean: bool,
    is_forecast: bool,
    is_memory: bool,
    after_learning: bool,
}

impl Parts {
    fn add(&mut self, word: &str) {
        if let Some(entry) = entry(word) {
            return self.add_entry(word, entry);
        }
        if !word.is_ascii() {
            return self.add_chinese(word);
        }
        let mut rest = word;
        while !rest.is_empty() {
            let (part, after) = rest.split_at(camel_case_boundary(rest));
            self.add_entry(part, entry(part).unwrap_or_else(|| compound(part)));
            rest = after;
        }
    }

    fn add_entry(&mut self, word: &str, entry: Entry) {
        let is = |words: &[&str]| words.iter().any(|other| word.eq_ignore_ascii_case(other));
        let is_rate = self.after_learning && is(&["rate"]);
        self.strong = match (self.strong, if is_rate { Role::LearningRate } else { entry.strong }) {
            // `loss_id` is an identity loss.
            (kept @ Role::Config, _) | (kept, Role::Unknown) | (kept @ Role::Loss, Role::Label) => {
                kept
            }
            (_, role) => role,
        };
        if entry.weak != Role::Unknown && self.weak != Role::Gauge {
            self.weak = entry.weak;
        }
        if matches!(entry.alone, Role::Counter(_) | Role::Tally(_)) {
            self.counter = entry.alone;
        }
        if !self.split.is_some_and(Split::is_held_out) {
            self.split = entry.split.or(self.split);
        }
        self.specific += usize::from(entry.split.is_none() && !entry.qualifies_counter);
        self.is_global |= is(&["global", "env", "environment"]);
        self.is_sum |= is(&["total", "num", "n", "number"]) && self.counter == Role::Unknown;
        self.is_current |= is(&["current", "cur", "global"]);
        self.is_record |= is(&["best", "min", "lowest"]);
        self.is_mean |= is(&["mean", "avg", "average"]);
        self.is_forecast |= is(&["left", "remain", "remaining", "eta", "estimated"]);
        self.is_memory |= entry.is_memory;
        self.after_learning = is(&["learning", "learn"]);
    }

    fn add_chinese(&mut self, word: &str) {
        let mentions = |words: &str| words.split(' ').any(|part| word.contains(part));
        let role = CHINESE_ROLES.iter().find(|(_, words)| mentions(words));
        let split = CHINESE_SPLITS.iter().find(|(_, words)| mentions(words));
        let entry = Entry {
            strong: role.map_or(Role::Unknown, |&(role, _)| role),
            split: split.map(|&(split, _)| split),
            ..Entry::default()
        };
        self.add_entry(word, entry);
        self.specific += usize::from(split.is_some());
    }

    fn counter(&self) -> Role {
        let widen =
            |unit| if self.is_global && unit == Unit::Step { Unit::GlobalStep } else { unit };
        match self.counter {
            Role::Counter(unit) | Role::Tally(unit)
                if self.specific == 1 && !self.split.is_some_and(Split::is_held_out) =>
            {
                let is_plural = matches!(self.counter, Role::Tally(_));
                if (is_plural || self.is_sum) && !self.is_current {
                    Role::Tally(widen(unit))
                } else {
                    Role::Counter(widen(unit))
                }
            }
            _ => Role::Unknown,
        }
    }
}

fn camel_case_boundary(word: &str) -> usize {
    let is_hump = |pair: &[u8]| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase();
    word.as_bytes().windows(2).position(is_hump).map_or(word.len(), |at| at + 1)
}

/// Words run together, as in `logloss` or `valacc`.
fn compound(word: &str) -> Entry {
    let ending = |suffix: &&str| {
        let (start, end) = word.split_at_checked(word.len().checked_sub(suffix.len())?)?;
        end.eq_ignore_ascii_case(suffix).then_some((start, end))
    };
    let Some((start, end)) = ["loss", "acc", "accuracy"].iter().find_map(ending) else {
        return Entry::default();
    };
    Entry { split: entry(start).and_then(|start| start.split), ..entry(end).unwrap_or_default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_words_of_a_name_give_its_role() {
        for (name, role) in [
            ("alpha_loss", Role::Loss),
            ("valid_1's binary_logloss", Role::Loss),
            ("LOSS_WEIGHT", Role::Setting),
            ("mIoU", Role::Score),
            ("AverageReturn", Role::Score),
            ("验证准确率", Role::Score),
            ("Current learning rate", Role::LearningRate),
            ("step_time", Role::Gauge),
            ("trainer/global_step", Role::Counter(Unit::GlobalStep)),
            ("Num Epochs", Role::Tally(Unit::Epoch)),
            ("max_steps", Role::Size),
            ("Config param z_loss", Role::Config),
            ("bos_token_id", Role::Label),
            ("wibble", Role::Unknown),
        ] {
            assert_eq!(Lexicon::default().meaning(name).role, role, "{name}");
        }
    }
}
