use std::ops::Range;

use ndarray::{Array2, ArrayView2, Axis, s};

use super::{Attention, dropout_column};
use crate::device::Batch;
use crate::tape::OnReference;

impl Attention {
    /// Dropout's factor on each weight of one head in the sentence that has these rows.
    fn mask(&self, batch: &Batch, rows: &Range<usize>, head: usize) -> Array2<f64> {
        Array2::from_shape_fn((rows.len(), rows.len()), |(i, j)| {
            self.dropout.map_or(1.0, |dropout| {
                let key = batch.get(dropout.keys)[rows.start + i];
                dropout.factor(key, dropout_column(head, j)).into()
            })
        })
    }

    /// Calls `visit` with each sentence's rows, each head, its queries, keys and values, and its
    /// softmax.
    fn each_head(
        &self,
        batch: &Batch,
        mut visit: impl FnMut(Range<usize>, usize, [ArrayView2<f64>; 3], Array2<f64>),
    ) {
        let input = self.input.value.get(batch);
        for rows in batch.ranges(self.sentences) {
            for head in 0..self.heads.count {
                let [query, key, value] = self
                    .heads
                    .input_columns(head)
                    .map(|columns| input.slice(s![rows.clone(), columns]));
                let mut weights = query.dot(&key.t()) * self.heads.scale();
                for ((i, j), weight) in weights.indexed_iter_mut() {
                    *weight = if i.abs_diff(j) <= self.heads.reach() {
                        *weight
                    } else {
                        f64::NEG_INFINITY
                    };
                }
                for mut row in weights.rows_mut() {
                    let highest = row.fold(f64::NEG_INFINITY, |a, &b| a.max(b));
                    row.mapv_inplace(|score| (score - highest).exp());
                    row /= row.sum();
                }
                visit(rows.clone(), head, [query, key, value], weights);
            }
        }
    }
}

impl OnReference for Attention {
    fn forward(&mut self, batch: &Batch) {
        let mut output = self.output.value.get(batch);
        self.each_head(batch, |rows, head, [_, _, value], weights| {
            let weights = weights * self.mask(batch, &rows, head);
            output
                .slice_mut(s![rows, self.heads.output_columns(head)])
                .assign(&weights.dot(&value));
        });
        self.output.value.set(output.view());
    }

    fn backward(&mut self, batch: &Batch) {
        let upstream = self.output.upstream().get(batch);
        let mut gradient = Array2::zeros((upstream.nrows(), self.input.columns()));
        self.each_head(batch, |rows, head, [query, key, value], weights| {
            let upstream = upstream.slice(s![rows.clone(), self.heads.output_columns(head)]);
            let mask = self.mask(batch, &rows, head);
            let d_weights = upstream.dot(&value.t()) * &mask;
            let expected = (&d_weights * &weights)
                .sum_axis(Axis(1))
                .insert_axis(Axis(1));
            let d_scores = (d_weights - expected) * &weights * self.heads.scale();
            let shares = [
                d_scores.dot(&key),
                d_scores.t().dot(&query),
                (weights * mask).t().dot(&upstream),
            ];
            for (columns, share) in self.heads.input_columns(head).into_iter().zip(shares) {
                gradient.slice_mut(s![rows.clone(), columns]).assign(&share);
            }
        });
        self.input.add_gradient(batch, gradient);
    }
}
