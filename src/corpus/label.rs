//! Entity labels, and the ways in which people spell them.
//!
//! Inside the crate a label is canonical: `O`, or a capital letter, a hyphen and a type (`B-PER`),
//! or the letter alone where entities have no types. A [`Spelling`] goes between that and what a
//! file has.

use serde::{Deserialize, Serialize};

/// The label of a token that has none.
pub const UNLABELLED: &str = "_";

/// Where in an entity a token is, whichever letter its scheme uses for that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Begin,
    Inside,
    End,
    Single,
    Outside,
}

impl Role {
    #[inline]
    pub fn of(letter: u8) -> Self {
        match letter {
            b'B' => Self::Begin,
            b'I' | b'M' => Self::Inside,
            b'E' | b'L' => Self::End,
            b'S' | b'U' => Self::Single,
            _ => Self::Outside,
        }
    }

    /// Whether the entity may go on after this token.
    #[inline]
    pub fn is_open(self) -> bool {
        matches!(self, Self::Begin | Self::Inside)
    }

    /// Whether the entity may have started before this token.
    #[inline]
    pub fn is_continuation(self) -> bool {
        matches!(self, Self::Inside | Self::End)
    }
}

/// A role, and an entity type by name or by number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label<Kind> {
    pub role: Role,
    pub kind: Kind,
}

impl<'a> Label<&'a str> {
    /// Takes a canonical label apart.
    #[inline]
    pub fn of(canonical: &'a str) -> Self {
        Self {
            role: Role::of(canonical.bytes().next().unwrap_or(b'O')),
            kind: canonical.get(2..).unwrap_or(""),
        }
    }
}

impl<Kind: PartialEq> Label<Kind> {
    /// conlleval's rule: whether this token is part of the same entity as the one before it.
    #[inline]
    pub fn continues(&self, previous: &Self) -> bool {
        self.role.is_continuation() && previous.role.is_open() && self.kind == previous.kind
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Form {
    /// `B-PER`
    Prefix,
    /// `PER-B`
    Suffix,
    /// `PER`
    Bare,
    /// `B`
    Untyped,
}

/// How a file writes its entity labels.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spelling {
    pub form: Form,
    pub joiner: char,
    pub lowercase: bool,
    pub outside: String,
}

impl Default for Spelling {
    fn default() -> Self {
        Self {
            form: Form::Prefix,
            joiner: '-',
            lowercase: false,
            outside: "O".to_owned(),
        }
    }
}

const JOINERS: [char; 4] = ['-', '_', '\u{2010}', '\u{2013}'];

impl Spelling {
    /// The capital letter and the type of a label, or `None` for a broken one.
    pub fn parse<'a>(&self, label: &'a str) -> Option<(u8, &'a str)> {
        if label.eq_ignore_ascii_case("O") || label.eq_ignore_ascii_case(&self.outside) {
            return Some((b'O', ""));
        }
        match self.form {
            Form::Prefix => prefixed(label),
            Form::Suffix => suffixed(label),
            Form::Untyped => letter(label).map(|letter| (letter, "")),
            Form::Bare if label.starts_with("I-") || label.starts_with("B-") => prefixed(label),
            Form::Bare => is_type(label).then_some((b'I', label)),
        }
    }

    /// The label with this letter and type.
    pub fn spell(&self, letter: u8, kind: &str) -> String {
        let shown = char::from(if self.lowercase {
            letter.to_ascii_lowercase()
        } else {
            letter
        });
        match self.form {
            _ if letter == b'O' => self.outside.clone(),
            _ if kind.is_empty() => shown.to_string(),
            Form::Prefix | Form::Untyped => format!("{shown}{}{kind}", self.joiner),
            Form::Suffix => format!("{kind}{}{shown}", self.joiner),
            Form::Bare => kind.to_owned(),
        }
    }

    pub(super) fn canonical(&self, label: &str) -> Option<String> {
        self.parse(label)
            .map(|(letter, kind)| Self::default().spell(letter, kind))
    }

    /// The spelling of a column of labels, or `None` where it holds something other than entity
    /// labels.
    pub(super) fn detect(labels: &[&str]) -> Option<Self> {
        let mut outside = Vec::new();
        let mut rest = Vec::new();
        for &label in labels
            .iter()
            .filter(|label| !matches!(**label, "" | UNLABELLED | "?"))
        {
            if label.eq_ignore_ascii_case("O") {
                &mut outside
            } else {
                &mut rest
            }
            .push(label);
        }
        if rest.iter().all(|label| label.parse::<f64>().is_ok()) && outside.is_empty() {
            return (rest.is_empty() && labels.contains(&"?")).then(Self::default);
        }
        let count = |labels: &[&str], test: &dyn Fn(&str) -> bool| {
            labels.iter().filter(|label| test(label)).count()
        };
        let stands_for_outside = |label: &str| label == "0" || label.eq_ignore_ascii_case("other");
        if count(&rest, &stands_for_outside) > outside.len() {
            (outside, rest) = rest
                .into_iter()
                .partition(|label| stands_for_outside(label));
        }
        let mostly_outside = outside.len() * 5 >= (outside.len() + rest.len()) * 2;
        let fits = |parse: fn(&str) -> Option<(u8, &str)>| {
            let opens = rest
                .iter()
                .any(|label| matches!(parse(label), Some((b'B' | b'I', _))));
            let parsed = count(&rest, &|label| parse(label).is_some());
            parsed * 2 > rest.len()
                || (opens
                    && (mostly_outside
                        || (parsed + outside.len()) * 2 >= rest.len() + outside.len()))
        };
        let has = |letters: &[u8]| {
            rest.iter()
                .any(|label| letter(label).is_some_and(|found| letters.contains(&found)))
        };
        let lone_letters = count(&rest, &|label| letter(label).is_some()) * 50 >= rest.len() * 49;
        let form = match () {
            () if rest.is_empty() || fits(prefixed) => Form::Prefix,
            () if fits(suffixed) => Form::Suffix,
            () if lone_letters && has(b"B") && (mostly_outside || has(b"IE")) => Form::Untyped,
            () if mostly_outside
                || (!outside.is_empty() && count(&rest, &is_usual_type) * 2 > rest.len()) =>
            {
                Form::Bare
            }
            () => return None,
        };
        let most_have = |offset: usize, test: fn(&u8) -> bool| {
            let byte = |label: &str| {
                if form == Form::Suffix {
                    label.bytes().nth_back(offset)
                } else {
                    label.as_bytes().get(offset).copied()
                }
            };
            form != Form::Bare
                && count(&rest, &|label| byte(label).as_ref().is_some_and(test)) * 2 > rest.len()
        };
        outside.sort_unstable();
        Some(Self {
            form,
            joiner: if most_have(1, |&byte| byte == b'_') {
                '_'
            } else {
                '-'
            },
            lowercase: most_have(0, u8::is_ascii_lowercase),
            outside: outside
                .get(outside.len() / 2)
                .map_or("O", |label| label)
                .to_owned(),
        })
    }
}

fn is_usual_type(name: &str) -> bool {
    [
        "PER",
        "PERSON",
        "LOC",
        "LOCATION",
        "ORG",
        "ORGANIZATION",
        "GPE",
        "MISC",
    ]
    .iter()
    .any(|usual| name.eq_ignore_ascii_case(usual))
}

/// Whether `text` can only be an entity label, whatever the rest of its file is like.
pub(super) fn is_sure_label(text: &str) -> bool {
    text == "O" || prefixed(text).is_some()
}

fn letter(text: &str) -> Option<u8> {
    let [byte] = text.as_bytes() else { return None };
    Some(byte.to_ascii_uppercase()).filter(|&letter| Role::of(letter) != Role::Outside)
}

pub(super) fn prefixed(label: &str) -> Option<(u8, &str)> {
    let (first, rest) = label.split_at_checked(1)?;
    let kind = rest.strip_prefix(JOINERS)?.trim_start();
    let letter = letter(first)?;
    is_type(kind).then_some((letter, kind))
}

fn suffixed(label: &str) -> Option<(u8, &str)> {
    let (rest, last) = label.split_at_checked(label.len().checked_sub(1)?)?;
    let kind = rest.strip_suffix(JOINERS)?;
    let letter = letter(last)?;
    is_type(kind).then_some((letter, kind))
}

/// Whether `name` can be an entity type. Stray punctuation, as in `OT"` or `PER.`, is a slip of the
/// keyboard.
pub(super) fn is_type(name: &str) -> bool {
    name.starts_with(char::is_alphanumeric)
        && !name
            .split(' ')
            .skip(1)
            .any(|rest| rest == "O" || rest.starts_with("B-") || rest.starts_with("I-"))
        && !name.ends_with(|last: char| {
            last.is_ascii_punctuation() && !matches!(last, ')' | ']' | '$' | '+' | '%')
        })
        && !name.contains(|any: char| {
            any.is_control() || matches!(any, '"' | ',' | ';' | '\u{201c}' | '\u{201d}')
        })
}
