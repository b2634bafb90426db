//! Draws words in proportion to their weights in constant time, by Walker's alias method.

/// Each slot holds its own word with some chance (out of 2³²), and otherwise one other word.
pub struct Sampler(Vec<(u32, u32)>);

impl Sampler {
    pub fn new(mut weights: Vec<f64>) -> Self {
        let mean = weights.iter().sum::<f64>() / weights.len() as f64;
        let mut slots: Vec<_> = (0..weights.len() as u32)
            .map(|word| (u32::MAX, word))
            .collect();
        let (mut small, mut large): (Vec<_>, Vec<_>) =
            (0..weights.len()).partition(|&word| weights[word] < mean);
        while let (Some(filled), Some(&alias)) = (small.pop(), large.last()) {
            slots[filled] = (
                (weights[filled] / mean * f64::from(u32::MAX)) as u32,
                alias as u32,
            );
            weights[alias] -= mean - weights[filled];
            if weights[alias] < mean {
                small.extend(large.pop());
            }
        }
        Self(slots)
    }

    #[inline(always)]
    pub fn draw(&self, random: &mut fastrand::Rng) -> u32 {
        let bits = random.u64(..);
        let slot = ((bits >> 32) * self.0.len() as u64) >> 32;
        let (chance, other) = self.0[slot as usize];
        std::hint::select_unpredictable((bits as u32) < chance, slot as u32, other)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn draws_follow_the_weights() {
        let weights = [50.0, 1.0, 20.0, 4.0, 25.0];
        let sampler = Sampler::new(weights.to_vec());
        let mut random = fastrand::Rng::with_seed(1);
        let mut percent = [0.0; 5];
        for _ in 0..200_000 {
            percent[sampler.draw(&mut random) as usize] += 0.0005;
        }
        approx::assert_abs_diff_eq!(&percent[..], &weights[..], epsilon = 0.4);
    }
}
