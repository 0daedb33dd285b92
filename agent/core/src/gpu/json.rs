//! Just enough JSON for the GPU tools. A full library would not fit in the agent.

const MAX_DEPTH: usize = 16;

#[derive(Default)]
pub(super) struct Json {
    /// Its name, in an object.
    pub key: String,
    /// A string, number or word. Empty for `null`, a list and an object.
    pub text: String,
    /// What a list or an object holds.
    pub items: Vec<Json>,
    pub is_list: bool,
}

static NULL: Json =
    Json { key: String::new(), text: String::new(), items: Vec::new(), is_list: false };

impl Json {
    /// The first object, or list of objects, that starts a line. Tools print warnings around it.
    pub fn find(output: &str) -> Option<Self> {
        let mut rest = output.trim_ascii_start();
        // A warning may start with a bracket too.
        while !rest.strip_prefix('[').unwrap_or(rest).trim_ascii_start().starts_with(['{', ']']) {
            rest = rest.split_once('\n')?.1.trim_ascii_start();
        }
        JsonParser(rest).value(0)
    }

    /// The member with this name in any case, or else `null`.
    #[inline(never)]
    pub fn get(&self, key: &str) -> &Self {
        self.items.iter().find(|item| item.key.eq_ignore_ascii_case(key)).unwrap_or(&NULL)
    }
}

struct JsonParser<'a>(&'a str);

impl JsonParser<'_> {
    fn value(&mut self, depth: usize) -> Option<Json> {
        let mut json = Json { is_list: self.take('['), ..Json::default() };
        if !json.is_list && !self.take('{') {
            json.text = self.scalar()?;
            return Some(json);
        }
        let close = if json.is_list { ']' } else { '}' };
        while !self.take(close) {
            if depth == MAX_DEPTH || !(json.items.is_empty() || self.take(',')) {
                return None;
            }
            let key = if json.is_list { String::new() } else { self.key()? };
            json.items.push(Json { key, ..self.value(depth + 1)? });
        }
        Some(json)
    }

    fn key(&mut self) -> Option<String> {
        let key = self.take('"').then(|| self.rest_of_string())??;
        self.take(':').then_some(key)
    }

    /// Any bare word will do, so that Python's `NaN` spoils only itself.
    fn scalar(&mut self) -> Option<String> {
        if self.take('"') {
            return self.rest_of_string();
        }
        let end = self.0.find(|char: char| !char.is_alphanumeric() && !"+-.".contains(char));
        let word;
        (word, self.0) = self.0.split_at(end.filter(|end| *end > 0)?);
        Some(if word == "null" { "" } else { word }.into())
    }

    fn rest_of_string(&mut self) -> Option<String> {
        let (mut text, mut chars) = (String::new(), self.0.chars());
        loop {
            text.push(match chars.next()? {
                '"' => break,
                '\\' => match chars.next()? {
                    'u' => {
                        let (digits, rest) = chars.as_str().split_at_checked(4)?;
                        chars = rest.chars();
                        let code = u32::from_str_radix(digits, 16).ok()?;
                        char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER)
                    }
                    'b' | 'f' | 'n' | 'r' | 't' => ' ',
                    escaped => escaped,
                },
                plain => plain,
            });
        }
        self.0 = chars.as_str();
        Some(text)
    }

    #[inline(never)]
    fn take(&mut self, wanted: char) -> bool {
        self.0 = self.0.trim_ascii_start();
        self.0.strip_prefix(wanted).inspect(|rest| self.0 = rest).is_some()
    }
}
