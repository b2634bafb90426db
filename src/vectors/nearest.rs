//! The words nearest to a vector.

use ndarray::ArrayView1;
use rayon::prelude::*;

use super::Vectors;

impl Vectors {
    /// Up to `count` other words with their cosine similarity to `word`, nearest first. `None` if
    /// it has no vector.
    pub fn neighbours(&self, word: &str, count: usize) -> Option<Vec<(&str, f32)>> {
        let vector = self.vector(word)?;
        let query = ArrayView1::from(&*vector);
        let own = self.index_of(word);
        let length = query.dot(&query).sqrt();
        let rows = self
            .matrix
            .par_chunks_exact(self.dimensions)
            .map(ArrayView1::from)
            .enumerate();
        let mut scored: Vec<_> = rows
            .map(|(index, row)| (index, query.dot(&row) / length / row.dot(&row).sqrt()))
            .filter(|&(index, cosine)| Some(index) != own && cosine.is_finite())
            .collect();
        let nearer = |a: &(usize, f32), b: &(usize, f32)| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0));
        if count < scored.len() {
            scored.select_nth_unstable_by(count, nearer);
            scored.truncate(count);
        }
        scored.sort_unstable_by(nearer);
        Some(
            scored
                .into_iter()
                .map(|(index, cosine)| (&*self.words[index], cosine))
                .collect(),
        )
    }
}
