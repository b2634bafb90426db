//! Which kernels a GPU runs where there is a choice.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The operands of matrix products. Sums, weights and everything else are always `f32`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    #[default]
    F32,
    /// TF32 on tensor cores, from sm_80 on
    Tf32,
    /// bfloat16 on tensor cores, from sm_80 on
    Bf16,
}

impl Precision {
    pub const ALL: [Precision; 3] = [Precision::F32, Precision::Tf32, Precision::Bf16];

    /// As in the names of kernels.
    pub fn name(self) -> &'static str {
        match self {
            Precision::F32 => "f32",
            Precision::Tf32 => "tf32",
            Precision::Bf16 => "bf16",
        }
    }

    /// How far results may be from the CPU's, as a share of the largest.
    pub fn tolerance(self) -> f32 {
        match self {
            Precision::F32 => 2e-3,
            Precision::Tf32 => 1e-2,
            Precision::Bf16 => 5e-2,
        }
    }
}

/// A run records this, so that it is resumed with the same arithmetic.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Variants {
    pub precision: Precision,
    /// The option that `engine tune` found best at each site. Other sites take one that follows
    /// from the card's limits.
    pub chosen: BTreeMap<String, usize>,
}

impl Variants {
    /// The key of a site in `chosen`.
    pub fn key(&self, site: &str) -> String {
        format!("{site} {}", self.precision.name())
    }

    pub fn choose(&mut self, site: &str, option: usize) {
        self.chosen.insert(self.key(site), option);
    }
}

/// A kind of launch in a training step that has variants.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Site {
    pub name: String,
    pub options: Vec<usize>,
    pub taken: usize,
}
