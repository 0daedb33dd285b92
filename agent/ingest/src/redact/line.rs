//! Finds the secrets on one line: values after a secret's name, tokens, and parts of URLs.

use std::{borrow::Cow, ops::Range};

use super::values::is_among;
use super::{
    MASK,
    names::{self, Secrecy, is_name_byte},
    url, values,
};
use crate::sort;

/// What stands between the cells of a table.
pub(super) const BARS: [char; 4] = ['|', '│', '┃', '║'];
const QUOTES: [char; 2] = ['"', '\''];
/// The words of an `Authorization` header that come before its secret.
const SCHEMES: &str = "basic bearer token";
/// Options that take a password, each with a word that comes earlier in its command.
const PASSWORD_OPTIONS: [(&str, &str); 4] =
    [("curl", "-u"), ("curl", "--user"), ("login", "-p"), ("sshpass", "-p")];

/// Each name may have the rest of its line read. Past this much in all, that rest is masked unread.
const MAX_LOOKAHEAD_BYTES: usize = 64 << 20;

/// How surely what follows a name is its value.
#[derive(Clone, Copy, PartialEq)]
enum Separator {
    /// `=`, `:`, a table's bar or a row of dots.
    Sure,
    /// A space or a comma, which prose has too.
    Loose,
}

#[derive(Default)]
struct Scanner<'a> {
    line: &'a str,
    secrets: Vec<Range<usize>>,
    /// The last name whose value opened a bracket.
    parent: &'a str,
    /// The last word that is among the [`PASSWORD_OPTIONS`].
    program: &'a str,
    /// The end of the last URL. A URL in its query is not read again.
    url_end: usize,
    previous: &'a str,
    /// What is left of [`MAX_LOOKAHEAD_BYTES`].
    lookahead: usize,
}

pub(super) fn mask(line: &str) -> Cow<'_, str> {
    let mut scanner = Scanner { line, lookahead: MAX_LOOKAHEAD_BYTES, ..Scanner::default() };
    let (bytes, mut at) = (line.as_bytes(), 0);
    // Dots that lead to a value are no part of the name, nor is a full stop.
    let is_letter = |at: usize| bytes.get(at).is_some_and(|it| is_name_byte(*it) && *it != b'.');
    let goes_on = |at: usize| is_letter(at) || bytes[at] == b'.' && is_letter(at + 1);
    // In escaped text, the `n` of `\n` starts no word.
    let is_escape = |at: usize| matches!(bytes[..=at], [.., b'\\', b'n' | b'r' | b't']);
    while let Some(start) = (at..bytes.len()).find(|at| is_letter(*at) && !is_escape(*at)) {
        let end = (start..bytes.len()).find(|at| !goes_on(*at)).unwrap_or(bytes.len());
        at = scanner.read_word(start, &line[start..end]).max(end);
    }
    replace(line, scanner.secrets)
}

/// Puts the mask in place of each range. They may overlap.
pub(super) fn replace(line: &str, mut secrets: Vec<Range<usize>>) -> Cow<'_, str> {
    if secrets.is_empty() {
        return line.into();
    }
    sort::by_key(&mut secrets, |secret| secret.start);
    let (mut masked, mut at) = (String::with_capacity(line.len()), 0);
    for secret in secrets {
        if secret.start >= at {
            masked.extend([&line[at..secret.start], MASK]);
        }
        at = at.max(secret.end);
    }
    (masked + &line[at..]).into()
}

impl<'a> Scanner<'a> {
    /// Returns how far it has read, or 0 if only the word.
    fn read_word(&mut self, start: usize, word: &'a str) -> usize {
        let end = start + word.len();
        let after = &self.line[end..];
        if values::is_token(word) {
            return self.hide(start..end);
        }
        if let Some(rest) = after.strip_prefix("://").filter(|_| end >= self.url_end) {
            let (base, url) = (end + "://".len(), until(rest, |it| "\"'<>\\".contains(it)));
            self.secrets.extend(url::secrets(url).map(|it| base + it.start..base + it.end));
            self.url_end = base + url.len();
        }
        if PASSWORD_OPTIONS.contains(&(self.program, word)) {
            self.program = "";
            return self.read_value(end, Secrecy::Always, word);
        }
        if PASSWORD_OPTIONS.iter().any(|(program, _)| *program == word) {
            self.program = word;
        }
        // As in `ms/token` and `API key`.
        let previous = std::mem::replace(&mut self.previous, word);
        let is_joined = self.line[..start].ends_with('/') || previous.eq_ignore_ascii_case("api");
        let secrecy = Secrecy::within(if is_joined { previous } else { self.parent }, word);
        let is_login = matches!(word, "login" | "wandb.login");
        if is_login || secrecy != Secrecy::None {
            let Some(left) = self.lookahead.checked_sub(after.len()) else {
                return self.hide(end..self.line.len());
            };
            self.lookahead = left;
        }
        let read_to = match word {
            "Bearer" if after.starts_with(' ') => self.read_credential(end + 1),
            _ if is_login => self.read_login(start, end),
            _ if secrecy == Secrecy::None => 0,
            _ => self.read_value(end, secrecy, word),
        };
        if after.trim_start_matches(['"', '\'', '\\', ':', '=', ' ']).starts_with(['{', '(']) {
            self.parent = word;
        } else if after.trim_start_matches(QUOTES).starts_with(['}', ')']) {
            self.parent = "";
        }
        read_to
    }

    /// Reads what follows a secret's name, which ends at `end`.
    fn read_value(&mut self, end: usize, secrecy: Secrecy, name: &str) -> usize {
        let line = self.line;
        let (before, after) = (&line[..end - name.len()], &line[end..]);
        let Some((joint, rest)) = joint(before, name, after) else { return 0 };
        let secrecy = match joint {
            Separator::Sure => secrecy,
            Separator::Loose if names::is_compound(name) && !is_prose(rest) => secrecy,
            Separator::Loose => Secrecy::IfRandom,
        };
        if let Some((_, credential)) = rest.split_once(' ').filter(|it| is_among(SCHEMES, it.0)) {
            return self.read_credential(self.offset_of(credential));
        }
        // A wrapper, such as `SecretStr('…')` or `b'…'`, is no part of the value.
        let unwrapped = rest.trim_start_matches(|char: char| char.is_ascii_alphabetic());
        let is_wrapped = unwrapped.starts_with('(') || rest.starts_with("b'");
        let rest = if is_wrapped { unwrapped } else { rest };
        if rest.starts_with(['[', '{', '(']) {
            return self.read_collection(rest, secrecy);
        }
        let mut value = self.value_at(rest);
        let mut read_to = self.hide_if(secrecy, value.clone());
        // `--api-keys A B`
        let is_hidden = |value: &Range<usize>, read_to| {
            !value.is_empty() && (read_to >= value.end || &line[value.clone()] == MASK)
        };
        while name.starts_with("--") && name.ends_with('s') && is_hidden(&value, read_to) {
            let Some(next) = self.line[value.end..].strip_prefix(' ') else { break };
            value = self.value_at(next);
            read_to = read_to.max(self.hide_if(secrecy, value.clone()));
        }
        read_to
    }

    /// Reads the values in the brackets that `rest` starts with, at any depth.
    fn read_collection(&mut self, mut rest: &'a str, secrecy: Secrecy) -> usize {
        let mut depth = 0;
        while let Some(first) = rest.chars().next() {
            depth += i32::from("[{(".contains(first)) - i32::from("]})".contains(first));
            if depth == 0 {
                break;
            }
            // A name stays, whether it is bare or in quotes.
            let after_name = rest.trim_start_matches(|it: char| it.is_alphanumeric() || it == '_');
            if let Some(after) = after_name.strip_prefix([':', '=', '[', '{', '(']) {
                rest = if after_name.len() < rest.len() { after_name } else { after };
                continue;
            }
            let value = self.value_at(rest);
            let after = self.line[value.end..].trim_start_matches(['"', '\'', '\\']);
            if !after.starts_with(':') {
                self.hide_if(secrecy, value);
            }
            rest = if after.len() < rest.len() { after } else { &rest[first.len_utf8()..] };
        }
        // Under a name that may be innocent, there may still be others that are not.
        if secrecy == Secrecy::IfRandom && depth == 0 { 0 } else { self.offset_of(rest) }
    }

    /// What follows `Bearer` or the like.
    fn read_credential(&mut self, start: usize) -> usize {
        let value = self.value_at(&self.line[start..]);
        let is_secret = value.len() >= 8 || !is_prose(&self.line[start..]);
        if is_secret { self.hide_if(Secrecy::Always, value) } else { 0 }
    }

    /// `wandb login [--relogin] KEY`, as a command, a list of words or a call.
    fn read_login(&mut self, start: usize, end: usize) -> usize {
        let between = ['"', '\'', '\\', ',', ' ', '('];
        let is_wandb = self.line[start..].starts_with("wandb")
            || self.line[..start].trim_end_matches(between).ends_with("wandb");
        let mut rest = self.line[end..].trim_start_matches(between);
        // An option's own value, such as a server's URL, may come before the key.
        for _ in 0..if is_wandb { 6 } else { 0 } {
            let word = until(rest, |char| between.contains(&char) || ")];&`".contains(char));
            let is_key = !word.starts_with('-') && !word.contains(['=', '/']);
            if is_key && !is_prose(word) {
                let start = self.offset_of(rest);
                self.hide_if(Secrecy::Always, start..start + word.len());
            }
            if is_key {
                break;
            }
            rest = rest[word.len()..].trim_start_matches(between);
        }
        0
    }

    /// The value that `rest` starts with, without its quotes.
    fn value_at(&self, rest: &'a str) -> Range<usize> {
        let unescaped = rest.trim_start_matches('\\');
        let Some(quote) = unescaped.chars().next().filter(|char| QUOTES.contains(char)) else {
            let value = until(rest, |char| ",;&)]}\"'`".contains(char) || BARS.contains(&char));
            let value = value.split_once("\\n").map_or(value, |it| it.0).trim_end_matches('\\');
            let start = self.offset_of(rest);
            return start..if value.starts_with("--") { start } else { start + value.len() };
        };
        // The closing quote is escaped just as the opening one is.
        let (escapes, inside) = (rest.len() - unescaped.len(), &unescaped[1..]);
        let escapes_before = |at: usize| at - inside[..at].trim_end_matches('\\').len();
        let mut quotes = inside.match_indices(quote).map(|(at, _)| at);
        let close = quotes.find(|at| escapes_before(*at) <= escapes);
        let start = self.offset_of(inside);
        start..start + close.map_or(inside.len(), |at| at - escapes_before(at))
    }

    fn hide_if(&mut self, secrecy: Secrecy, value: Range<usize>) -> usize {
        let text = &self.line[value.clone()];
        // A URL is read part by part, unless it is certain to be a secret.
        let is_url = secrecy == Secrecy::IfRandom && text.contains("://");
        if !is_url && secrecy.covers(text) { self.hide(value) } else { 0 }
    }

    fn hide(&mut self, secret: Range<usize>) -> usize {
        let end = secret.end;
        self.secrets.push(secret);
        end
    }

    /// `rest` must be the end of the line.
    fn offset_of(&self, rest: &str) -> usize {
        self.line.len() - rest.len()
    }
}

/// What joins a name to its value, and the rest of the line from that value on.
fn joint<'a>(before: &str, name: &str, after: &'a str) -> Option<(Separator, &'a str)> {
    let unquoted = after.trim_start_matches(['"', '\'', '\\']);
    let is_quoted = unquoted.len() < after.len();
    let unquoted = if is_quoted { unquoted.trim_start_matches(']') } else { unquoted };
    let rest = unquoted.trim_start_matches([' ', '\t']);
    let gap = &unquoted[..unquoted.len() - rest.len()];
    let is_flag = name.starts_with('-');
    let is_first_in_brackets = before.trim_end_matches(['"', '\'', '\\']).ends_with(['(', '[']);
    let sure_if = |is_sure| if is_sure { Separator::Sure } else { Separator::Loose };
    let (joint, value) = match rest.chars().next()? {
        '=' if rest.starts_with("==") => return None,
        '=' | ':' | '：' => (Separator::Sure, rest.trim_start_matches(['=', ':', '：', '>'])),
        '.' if rest.starts_with("..") => {
            (Separator::Sure, rest.trim_start_matches(['.', ' ', ':']))
        }
        ',' => (sure_if(is_quoted && (is_flag || is_first_in_brackets)), &rest[1..]),
        first if BARS.contains(&first) => (Separator::Sure, &rest[first.len_utf8()..]),
        _ if gap.is_empty() => return None,
        _ => (sure_if(is_flag || gap != " "), rest),
    };
    Some((joint, value.trim_start_matches([' ', '\t'])))
}

/// Whether the next word is one that a sentence could go on with.
fn is_prose(rest: &str) -> bool {
    let word = until(rest, |char| ",;)]}".contains(char));
    let word = word.trim_matches(|char: char| char.is_ascii_punctuation());
    word.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_') && !values::is_random(word)
}

/// The start of a text, up to white space or a character that ends it.
fn until(text: &str, ends: impl Fn(char) -> bool) -> &str {
    text.split(|char: char| char.is_whitespace() || ends(char)).next().unwrap_or(text)
}
