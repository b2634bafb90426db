use super::Average;
use crate::device::{Batch, Cpu};
use crate::tape::OnCpu;

impl OnCpu for Average {
    fn forward(&mut self, cpu: &Cpu, batch: &Batch) {
        let share = batch.floats(self.share)[0];
        if share == 0.0 {
            return;
        }
        for (weights, average) in &self.pairs {
            let weights: &[f32] = &weights.read(batch);
            cpu.each_block(&mut average.write(batch), 1, |first, averages| {
                for (average, weight) in averages.iter_mut().zip(&weights[first..]) {
                    *average += share * (weight - *average);
                }
            });
        }
    }
}
