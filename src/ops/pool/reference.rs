use ndarray::Array2;

use super::{Kind, Pool};
use crate::device::Batch;
use crate::tape::OnReference;

impl Pool {
    /// Calls `visit` with each element of the input that counts, and the element of the output that
    /// it is part of.
    fn each_term(
        &self,
        batch: &Batch,
        input: &Array2<f64>,
        mut visit: impl FnMut([usize; 2], [usize; 2]),
    ) {
        for (segment, rows) in batch.ranges(self.segments).enumerate() {
            for column in 0..input.ncols() {
                let higher = |best, row| {
                    if input[[row, column]] > input[[best, column]] {
                        row
                    } else {
                        best
                    }
                };
                let sources: Vec<usize> = match self.kind {
                    Kind::Max => rows.clone().reduce(higher).into_iter().collect(),
                    Kind::Bag(index) => rows
                        .clone()
                        .map(|row| batch.get(index.ids)[row] as usize)
                        .collect(),
                };
                sources
                    .into_iter()
                    .for_each(|row| visit([row, column], [segment, column]));
            }
        }
    }
}

impl OnReference for Pool {
    fn forward(&mut self, batch: &Batch) {
        let input = self.input.value.get(batch);
        let mut output = Array2::zeros((batch.size(self.segments.count), input.ncols()));
        self.each_term(batch, &input, |from, to| output[to] += input[from]);
        self.output.value.set(output.view());
    }

    fn backward(&mut self, batch: &Batch) {
        let input = self.input.value.get(batch);
        let upstream = self.output.upstream().get(batch);
        let mut gradient = Array2::zeros(input.dim());
        self.each_term(batch, &input, |from, to| gradient[from] += upstream[to]);
        self.input.add_gradient(batch, gradient);
    }
}
