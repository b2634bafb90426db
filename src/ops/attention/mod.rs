//! Multi-head scaled dot-product attention within each sentence. For each head:
//! `output[i] = Σ_j softmax_j(query[i] · key[j] / √key_size) value[j]`,
//! over the `j` within reach of `i`. Dropout falls on the results of the softmax.
//!
//! A row of the input holds every head's query, then every head's key, then every head's value.

mod cpu;
mod cuda;
mod reference;

use std::ops::Range;

use super::join::Dropout;
use crate::device::args::DROPOUT_COLUMNS_A_HEAD;
use crate::device::{Result, Segments, Tensor};
use crate::tape::{Tape, Var};

#[derive(Clone, Copy, Debug)]
pub struct Heads {
    pub count: usize,
    pub key_size: usize,
    pub value_size: usize,
    /// How many tokens to either side a token sees. With none, the whole sentence.
    pub reach: Option<usize>,
}

impl Heads {
    fn scale(&self) -> f64 {
        (self.key_size as f64).sqrt().recip()
    }

    fn reach(&self) -> usize {
        self.reach.unwrap_or(usize::MAX).min(1 << 30)
    }

    fn output_columns(&self, head: usize) -> Range<usize> {
        head * self.value_size..(head + 1) * self.value_size
    }

    /// The columns of a head's queries, keys and values.
    fn input_columns(&self, head: usize) -> [Range<usize>; 3] {
        let keys = self.count * self.key_size;
        let values = self.output_columns(head);
        let query = head * self.key_size;
        [
            query..query + self.key_size,
            keys + query..keys + query + self.key_size,
            2 * keys + values.start..2 * keys + values.end,
        ]
    }
}

/// What dropout takes for the column of a weight, whose row is that of the query.
#[inline(always)]
fn dropout_column(head: usize, key: usize) -> usize {
    head * DROPOUT_COLUMNS_A_HEAD + key
}

struct Attention {
    input: Var,
    sentences: Segments,
    heads: Heads,
    dropout: Option<Dropout>,
    output: Var,
    /// On a GPU, `[rows, heads]`: the logarithm of each softmax's denominator.
    normalizers: Tensor,
}

/// `input` must have no other use on the tape.
pub fn attention(
    tape: &mut Tape,
    input: &Var,
    sentences: Segments,
    heads: Heads,
    dropout: Option<Dropout>,
) -> Result<Var> {
    assert_eq!(
        input.columns(),
        heads.count * (2 * heads.key_size + heads.value_size),
        "attention: input columns"
    );
    let mut node = tape.node([input]);
    let output = node.output(input.rows(), heads.count * heads.value_size)?;
    let normalizers = node.gpu_scratch(input.rows(), heads.count)?;
    node.count(
        &[sentences.rows, sentences.longest],
        heads.count * (heads.key_size + heads.value_size),
    );
    node.record(Attention {
        input: input.clone(),
        sentences,
        heads,
        dropout,
        output: output.clone(),
        normalizers,
    });
    Ok(output)
}
