//! `config.json`: which kind of transformer a model is, and its sizes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::error::Result;
use super::source::Source;

/// Models that have the same layers, but other names for their weights or other numbers for their
/// positions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Bert,
    /// XLM-R and CamemBERT too.
    Roberta,
    DistilBert,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Architecture {
    pub layers: usize,
    pub width: usize,
    pub heads: usize,
    /// Of the feed-forward layers.
    pub inner_width: usize,
    /// The most pieces that are read at once, with those that mark the ends.
    pub positions: usize,
    /// Of layer normalisation.
    pub epsilon: f32,
}

impl Architecture {
    /// Whether the sizes fit each other, and are within reason.
    pub fn is_sound(&self) -> bool {
        let sizes = [self.layers, self.width, self.heads, self.inner_width];
        sizes.iter().all(|size| (1..=1 << 15).contains(size))
            && self.width.is_multiple_of(self.heads)
            && (4..=1 << 16).contains(&self.positions)
            && self.epsilon > 0.0
    }

    /// Multiply-adds for one piece in one layer, leaving out those that grow with the sentence.
    pub fn layer_weights(&self) -> usize {
        self.width * (4 * self.width + 2 * self.inner_width)
    }
}

pub struct Config {
    pub(super) family: Family,
    pub architecture: Architecture,
    /// The row of the position embeddings that a text's first piece has.
    pub first_position: usize,
    /// The model's class in `transformers`, such as `BertForMaskedLM`.
    pub class: String,
    /// Of a model that tags tokens: the label of each score.
    pub labels: Option<Vec<String>>,
}

/// What every kind of model has.
#[derive(Deserialize)]
struct Kind {
    model_type: Option<String>,
    architectures: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Keys {
    #[serde(alias = "n_layers")]
    num_hidden_layers: usize,
    #[serde(alias = "dim")]
    hidden_size: usize,
    #[serde(alias = "n_heads")]
    num_attention_heads: usize,
    #[serde(alias = "hidden_dim")]
    intermediate_size: usize,
    #[serde(alias = "activation")]
    hidden_act: Option<String>,
    max_position_embeddings: usize,
    layer_norm_eps: Option<f32>,
    pad_token_id: Option<usize>,
    position_embedding_type: Option<String>,
    is_decoder: Option<bool>,
    id2label: Option<BTreeMap<usize, String>>,
}

const FILE: &str = "config.json";

impl Config {
    pub(super) fn read(source: &Source) -> Result<Config> {
        let help = "give a folder that `save_pretrained` wrote";
        let kind: Kind = source
            .json(FILE)?
            .ok_or_else(|| source.missing(FILE, help))?;
        let model_type = kind.model_type.unwrap_or_default();
        let class = kind
            .architectures
            .into_iter()
            .flatten()
            .next()
            .unwrap_or_else(|| model_type.clone());
        // The oldest files name only their class.
        let old_type = class.split("For").next().unwrap_or_default().to_lowercase();
        let family = match if model_type.is_empty() {
            &old_type
        } else {
            &model_type
        }
        .as_str()
        {
            "bert" => Family::Bert,
            "roberta" | "xlm-roberta" | "camembert" => Family::Roberta,
            "distilbert" => Family::DistilBert,
            "" => return Err(source.damaged(format_args!("{FILE} names no model_type"))),
            other => {
                return Err(source.unsupported(format_args!("the architecture {other} ({class})")));
            }
        };

        let keys: Keys = source
            .json(FILE)?
            .ok_or_else(|| source.missing(FILE, help))?;
        if let Some(activation) = keys.hidden_act.filter(|name| name != "gelu") {
            return Err(source.unsupported(format_args!("the activation {activation}")));
        }
        if let Some(positions) = keys
            .position_embedding_type
            .filter(|name| name != "absolute")
        {
            return Err(source.unsupported(format_args!("{positions} positions")));
        }
        if keys.is_decoder == Some(true) {
            return Err(source.unsupported("a decoder's attention"));
        }
        let first_position = match family {
            Family::Roberta => keys.pad_token_id.unwrap_or(1).saturating_add(1),
            Family::Bert | Family::DistilBert => 0,
        };
        let architecture = Architecture {
            layers: keys.num_hidden_layers,
            width: keys.hidden_size,
            heads: keys.num_attention_heads,
            inner_width: keys.intermediate_size,
            positions: keys.max_position_embeddings.saturating_sub(first_position),
            epsilon: keys.layer_norm_eps.unwrap_or(1e-12),
        };
        if !architecture.is_sound() {
            return Err(source.damaged(format_args!("the sizes in {FILE} do not fit each other")));
        }
        let labels = keys
            .id2label
            .filter(|_| class.ends_with("ForTokenClassification"));
        if labels
            .iter()
            .any(|labels| !labels.keys().copied().eq(0..labels.len()))
        {
            return Err(source.damaged(format_args!("id2label in {FILE} leaves out a number")));
        }
        Ok(Config {
            family,
            architecture,
            first_position,
            class,
            labels: labels.map(|labels| labels.into_values().collect()),
        })
    }
}
