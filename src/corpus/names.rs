//! Numbers for entity types or plain tags.

use std::borrow::Cow;

use hashbrown::HashMap;

/// Names in the order in which they came. A name that is not there matches one that differs only in
/// case.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Names {
    list: Vec<String>,
    exact: HashMap<String, u32>,
    folded: HashMap<String, u32>,
}

impl Names {
    pub fn find(&self, name: &str) -> Option<u32> {
        self.exact
            .get(name)
            .or_else(|| self.folded.get(&*fold(name)))
            .copied()
    }

    /// The number of exactly this name, which is added if it is new.
    pub fn add(&mut self, name: &str) -> u32 {
        if let Some(&number) = self.exact.get(name) {
            return number;
        }
        let number = self.list.len() as u32;
        self.list.push(name.to_owned());
        self.exact.insert(name.to_owned(), number);
        self.folded.entry(fold(name).into_owned()).or_insert(number);
        number
    }

    pub fn find_or_add(&mut self, name: &str) -> u32 {
        self.find(name).unwrap_or_else(|| self.add(name))
    }

    pub fn list(&self) -> &[String] {
        &self.list
    }
}

/// `name` without its letter case.
pub(super) fn fold(name: &str) -> Cow<'_, str> {
    if name.chars().any(char::is_uppercase) {
        name.to_lowercase().into()
    } else {
        name.into()
    }
}
