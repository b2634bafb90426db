use super::Average;
use crate::device::Batch;
use crate::tape::OnReference;

impl OnReference for Average {
    fn forward(&mut self, batch: &Batch) {
        let share = f64::from(batch.floats(self.share)[0]);
        for (weights, average) in &self.pairs {
            average.set((weights.get(batch) * share + average.get(batch) * (1.0 - share)).view());
        }
    }
}
