use ndarray::{Array2, s};

use super::Join;
use crate::device::Batch;
use crate::tape::OnReference;

impl Join {
    fn mask(&self, batch: &Batch) -> Array2<f64> {
        Array2::from_shape_fn(
            (batch.size(self.output.rows()), self.output.columns()),
            |(row, column)| {
                self.dropout.map_or(1.0, |dropout| {
                    dropout.factor(batch.get(dropout.keys)[row], column).into()
                })
            },
        )
    }
}

impl OnReference for Join {
    fn forward(&mut self, batch: &Batch) {
        let mask = self.mask(batch);
        let mut output = Array2::zeros(mask.dim());
        for (first, part) in self.placed() {
            let source = part.source.value.get(batch);
            for (row, mut out) in output
                .slice_mut(s![.., first..first + part.columns.len()])
                .outer_iter_mut()
                .enumerate()
            {
                if let Some(id) = part.row(batch, row) {
                    out.assign(&source.slice(s![id, part.columns.clone()]));
                }
            }
        }
        output *= &mask;
        if let Some(addend) = &self.addend {
            output += &addend.value.get(batch);
        }
        self.output.value.set(output.view());
    }

    fn backward(&mut self, batch: &Batch) {
        if let Some(addend) = &self.addend {
            addend.add_gradient(batch, self.output.upstream().get(batch));
        }
        let upstream = self.output.upstream().get(batch) * self.mask(batch);
        for (first, part) in self.placed() {
            let mut gradient =
                Array2::zeros((batch.size(part.source.rows()), part.source.columns()));
            for (row, share) in upstream
                .slice(s![.., first..first + part.columns.len()])
                .outer_iter()
                .enumerate()
            {
                if let Some(id) = part.row(batch, row) {
                    gradient
                        .slice_mut(s![id, part.columns.clone()])
                        .scaled_add(1.0, &share);
                }
            }
            part.source.add_gradient(batch, gradient);
        }
    }
}
