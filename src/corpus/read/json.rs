//! JSON values that borrow their text from the line. `serde_json::Value` would allocate for every
//! token and tag.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use crate::corpus::{UNLABELLED, limits};

pub enum Json<'a> {
    Null,
    Number(f64),
    Text(Cow<'a, str>),
    List(Vec<Json<'a>>),
    Object(Vec<(Json<'a>, Json<'a>)>),
}

impl<'a> Json<'a> {
    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self {
            Some(text)
        } else {
            None
        }
    }

    pub fn list(&self) -> Option<&[Self]> {
        if let Self::List(items) = self {
            Some(items)
        } else {
            None
        }
    }

    /// A whole number that is not negative, also where it is written as `12.0` or `"12"`.
    pub fn offset(&self) -> Option<usize> {
        match self {
            Self::Number(number) if number.fract() == 0.0 && *number >= 0.0 => {
                Some(*number as usize)
            }
            other => other.text()?.trim().parse().ok(),
        }
    }

    /// What a table would have in a cell for this value, with `_` for null.
    pub fn cell(&self) -> Option<Cow<'_, str>> {
        match self {
            Self::Text(text) => Some(Cow::Borrowed(text)),
            Self::Number(number) => Some(number.to_string().into()),
            Self::Null => Some(UNLABELLED.into()),
            Self::List(_) | Self::Object(_) => None,
        }
    }

    pub fn entries(&self) -> impl Iterator<Item = (&str, &Self)> {
        let entries = if let Self::Object(entries) = self {
            &entries[..]
        } else {
            &[]
        };
        entries
            .iter()
            .filter_map(|(key, value)| Some((key.text()?, value)))
    }

    /// The values of those of `keys` that the object has, in any letter case, in the order of
    /// `keys`.
    pub fn all<'s>(&'s self, keys: &[&str]) -> impl Iterator<Item = &'s Self> {
        keys.iter().filter_map(|wanted| {
            self.entries()
                .find(|(key, _)| key.eq_ignore_ascii_case(wanted))
                .map(|(_, value)| value)
        })
    }

    pub fn get(&self, keys: &[&str]) -> Option<&Self> {
        self.all(keys).next()
    }
}

impl<'de> Deserialize<'de> for Json<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Any)
    }
}

struct Any;

impl<'de> Visitor<'de> for Any {
    type Value = Json<'de>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any JSON value")
    }

    fn visit_unit<E>(self) -> Result<Json<'de>, E> {
        Ok(Json::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Json<'de>, E> {
        Ok(Json::Text(if value { "true" } else { "false" }.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Json<'de>, E> {
        Ok(Json::Number(value as f64))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Json<'de>, E> {
        Ok(Json::Number(value as f64))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Json<'de>, E> {
        Ok(Json::Number(value))
    }

    fn visit_borrowed_str<E>(self, value: &'de str) -> Result<Json<'de>, E> {
        Ok(Json::Text(value.into()))
    }

    fn visit_str<E>(self, value: &str) -> Result<Json<'de>, E> {
        Ok(Json::Text(value.to_owned().into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Json<'de>, A::Error> {
        let mut list = Vec::new();
        while let Some(item) = items.next_element()? {
            if list.len() == limits::SENTENCE_TOKENS {
                return Err(A::Error::custom(format!(
                    "a list is over the limit of {} items",
                    list.len()
                )));
            }
            list.push(item);
        }
        Ok(Json::List(list))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Json<'de>, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose())
            .collect::<Result<_, _>>()
            .map(Json::Object)
    }
}
