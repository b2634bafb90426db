//! What the texts of one file have in common.

use std::sync::Arc;

use super::Spelling;

#[derive(Clone, Debug, Default)]
pub(super) struct Schema {
    pub file: String,
    /// The name of the layer whose labels are in use. `None` where the file has no labels.
    pub layer: Option<String>,
    pub spelling: Spelling,
    pub extras: Vec<ExtraColumn>,
}

impl Schema {
    /// That of a file of nothing but text.
    pub fn unlabelled(file: &str) -> Arc<Self> {
        Arc::new(Self {
            file: file.to_owned(),
            ..Self::default()
        })
    }
}

/// A column besides the words and the labels in use.
#[derive(Clone, Debug, Default)]
pub(super) struct ExtraColumn {
    /// Its place in the file, from 1.
    pub number: usize,
    pub name: Option<String>,
    /// It holds labels of some kind, so no model may read it.
    pub hidden: bool,
    /// How its values are spelled, if they look like entity labels, as chunks do too.
    pub spelling: Option<Spelling>,
}

impl ExtraColumn {
    /// Whether the two could be one column of a file.
    pub fn is_like(&self, other: &Self) -> bool {
        self.number == other.number
            && self.name == other.name
            && self.hidden == other.hidden
            && self.spelling.is_some() == other.spelling.is_some()
    }
}
