use super::{ADAM_DECAYS, ADAM_EPSILON, Optimizer, Rule, Slot};
use crate::device::Batch;
use crate::tape::OnReference;

impl OnReference for Optimizer {
    fn forward(&mut self, batch: &Batch) {
        let norm = self
            .slots
            .iter()
            .map(|Slot { var, .. }| var.upstream().get(batch).pow2().sum())
            .sum::<f64>()
            .sqrt();
        self.norms.set((self.norms.get(batch) + norm).view());
        let Some(scale) = self.scale(norm) else {
            return;
        };
        let [rate, correction, learning_rate] =
            [0, 1, 2].map(|i| f64::from(batch.floats(self.rates)[i]));
        for Slot {
            var,
            moments,
            group,
        } in &self.slots
        {
            let [mut values, mut first, mut second] =
                [&var.value, &moments[0], &moments[1]].map(|tensor| tensor.get(batch));
            for ((row, column), gradient) in (var.upstream().get(batch) * scale).indexed_iter() {
                let at = [
                    var.touched()
                        .map_or(row, |touched| batch.get(touched.ids)[row] as usize),
                    column,
                ];
                let change = match self.rule {
                    Rule::Adam => {
                        first[at] = ADAM_DECAYS[0] * first[at] + (1.0 - ADAM_DECAYS[0]) * gradient;
                        second[at] = ADAM_DECAYS[1] * second[at]
                            + (1.0 - ADAM_DECAYS[1]) * gradient * gradient;
                        first[at] / (second[at].sqrt() * correction + ADAM_EPSILON)
                    }
                    Rule::Sgd { momentum } if var.touched().is_some() => {
                        gradient / (1.0 - momentum)
                    }
                    Rule::Sgd { momentum } => {
                        first[at] = momentum * first[at] + gradient;
                        first[at]
                    }
                };
                values[at] *=
                    1.0 - learning_rate * f64::from(group.rate_factor * group.weight_decay);
                values[at] -= rate * f64::from(group.rate_factor) * change;
            }
            var.value.set(values.view());
            moments[0].set(first.view());
            moments[1].set(second.view());
        }
    }
}
