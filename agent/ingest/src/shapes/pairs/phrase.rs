//! A run of words in free text, and which of them name the value that follows.

use crate::text::{
    Grammar, Lexicon, Meaning, Quantity, Role, Split, before, skip_spaces, starts_word,
    take_digits, take_group, take_word,
};

const MAX_NAME_WORDS: usize = 7;
const MAX_NOTE_BYTES: usize = 64;
/// A word of at most this many letters before a full stop is an abbreviation, as in `Avg. loss`.
const MAX_ABBREVIATION_BYTES: usize = 5;
const COMPARISONS: [&str; 4] = ["best", "improve", "improved", "improvement"];

#[derive(Clone, Copy, Default)]
pub struct Phrase<'a> {
    /// The words after the last one that cannot be part of a name.
    pub name: &'a str,
    pub name_words: usize,
    /// The words of `name` that follow its last preposition.
    pub tail: &'a str,
    pub last_word: &'a str,
    pub last: Meaning,
    pub words: usize,
    /// The `loss` of `loss at step …`.
    pub subject: &'a str,
    /// The split that a word in or before the name stands for.
    pub split: Option<Split>,
    pub split_before_name: Option<Split>,
    pub ends_in_copula: bool,
    pub ends_in_after: bool,
    pub is_rate: bool,
    pub has_aside: bool,
    /// It has a word such as `best`, which looks back at earlier results.
    pub compares: bool,
    pub mentions_memory: bool,
}

impl<'a> Phrase<'a> {
    /// Reads words for as long as single spaces join them. `text` must start with one.
    pub fn read(text: &'a str, lexicon: &mut Lexicon) -> (Self, &'a str) {
        let mut phrase = Phrase::default();
        let (mut name_start, mut tail_start, mut next) = (text, text, text);
        loop {
            let (word, mut rest) = take_word(next);
            let meaning = lexicon.meaning(word);
            phrase.words += 1;
            phrase.ends_in_copula = meaning.grammar == Grammar::Copula;
            phrase.ends_in_after = word.eq_ignore_ascii_case("after");
            phrase.has_aside |= meaning.grammar == Grammar::Aside;
            phrase.compares |= COMPARISONS.iter().any(|other| word.eq_ignore_ascii_case(other));
            phrase.mentions_memory |= meaning.is_memory;
            let is_preposition = meaning.grammar == Grammar::Preposition;
            let is_filler = matches!(meaning.grammar, Grammar::Filler | Grammar::Level)
                || is_preposition && phrase.name_words == 0 && word != "per";
            if (is_filler || is_preposition)
                && phrase.subject.is_empty()
                && (phrase.last.role.is_familiar()
                    || phrase.name_words > 1 && lexicon.meaning(phrase.name).role.is_result())
            {
                phrase.subject = phrase.name;
            }
            if is_filler || phrase.ends_in_copula && continues(rest, meaning) {
                phrase.forget_name();
            } else if !phrase.ends_in_copula {
                if phrase.name_words == 0 || phrase.name_words >= MAX_NAME_WORDS {
                    phrase.forget_name();
                    (name_start, tail_start) = (next, next);
                } else if phrase.last.grammar == Grammar::Preposition && phrase.last_word != "per" {
                    tail_start = next;
                }
                let ends_heading = phrase.last.grammar == Grammar::Split
                    && meaning.grammar == Grammar::Container
                    && !word.eq_ignore_ascii_case("data");
                phrase.add_word(word, meaning);
                rest = phrase.skip_notes(rest, lexicon);
                (phrase.name, phrase.tail) = (before(name_start, rest), before(tail_start, rest));
                // `Validation results loss: 0.3`
                if ends_heading && continues(rest, meaning) {
                    phrase.forget_name();
                }
            }
            if rest.starts_with(". ")
                && word.rsplit('-').next().is_some_and(|end| end.len() <= MAX_ABBREVIATION_BYTES)
            {
                rest = &rest[1..];
            }
            if !continues(rest, meaning) {
                if is_preposition {
                    // `a loss of 0.3`
                    phrase.ends_in_copula = word == "of" && !phrase.subject.is_empty();
                    phrase.forget_name();
                    if phrase.ends_in_copula {
                        (phrase.name, phrase.tail) = (phrase.subject, phrase.subject);
                    }
                }
                return (phrase, rest);
            }
            next = &rest[1..];
        }
    }

    fn add_word(&mut self, word: &'a str, meaning: Meaning) {
        self.name_words += 1;
        self.is_rate |= word == "per";
        (self.last_word, self.last) = (word, meaning);
        if meaning.grammar == Grammar::Split {
            self.split = meaning.split;
        }
    }

    fn forget_name(&mut self) {
        (self.name, self.tail, self.last_word, self.name_words) = ("", "", "", 0);
        (self.last, self.is_rate) = (Meaning::default(), false);
        self.split_before_name = self.split;
    }

    /// Skips what belongs to a name without being a word: `(ms)`, `(train)`, the `1` of `top 1`.
    fn skip_notes(&mut self, mut text: &'a str, lexicon: &mut Lexicon) -> &'a str {
        if matches!(text.as_bytes(), [] | [b'=' | b':', ..]) {
            return text;
        }
        let is_counter = matches!(self.last.role, Role::Counter(_) | Role::Tally(_));
        while let Some((note, rest)) =
            take_group(skip_spaces(text).trim_start_matches('@'), MAX_NOTE_BYTES)
        {
            let meaning = lexicon.meaning(note);
            if meaning.grammar == Grammar::Split {
                self.split = meaning.split;
            } else if !is_note(note, rest, is_counter) {
                break;
            }
            text = rest;
        }
        let (digits, rest) = take_digits(text.strip_prefix(' ').unwrap_or_default());
        let is_ordinal = self.last_word.eq_ignore_ascii_case("top")
            || self.last.role.is_result() && rest.starts_with(": ");
        if (1..=2).contains(&digits.len()) && is_ordinal && rest.starts_with([' ', ':']) {
            return rest;
        }
        text
    }
}

/// Whether what is in brackets after a word qualifies it, rather than holding values.
fn is_note(note: &str, rest: &str, after_counter: bool) -> bool {
    if rest.starts_with(" =") && !after_counter {
        return true;
    }
    let is_numeric =
        Quantity::read_wrapped(note.trim_start_matches([' ', '[', '(', '*'])).is_some();
    let is_exponent = note.contains('e') && rest.starts_with([':', '=']);
    !note.contains(['=', ':', '\'']) && (!is_numeric || is_exponent)
}

/// Whether another word follows. `nan` is one in `number of nan steps`, but not in `loss nan`.
fn continues(text: &str, previous: Meaning) -> bool {
    let Some(next) = text.strip_prefix(' ').filter(|next| starts_word(next)) else { return false };
    match Quantity::read_wrapped(next) {
        Some((_, rest)) => {
            previous.grammar == Grammar::Preposition
                && rest.strip_prefix(' ').is_some_and(starts_word)
        }
        None => true,
    }
}
