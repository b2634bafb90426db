//! Which entities count.

use serde::Serialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Every sequence of labels has a reading: `O I-LOC` starts an entity
    #[default]
    Conlleval,
    /// Only entities that are well formed in the gold file's scheme count
    Strict,
}
