//! GloVe (Pennington et al. 2014): AdaGrad on
//! `f(x) (word[i] · context[j] + bias[i] + bias'[j] - ln x)² / 2`,
//! where `x` sums 1 / distance over the times that `i` and `j` were seen together, and
//! `f(x) = min(1, x / x_max)^0.75`.

use std::hash::BuildHasher;

use fearless_simd::{Level as Instructions, dispatch, prelude::*};
use fearless_simd_macros::simd;

use super::descent::{Descent, Loss};
use super::pairs::{self, Pair, PairCounts};
use super::table::{Table, dot};
use super::vocabulary::RARE;
use super::{DEFAULT_MEMORY, Error, Level, Progress, Text, check};
use crate::device::vector::prefetch;
use crate::vectors::Vectors;

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub descent: Descent,
    /// Pairs seen this often or more get full weight.
    pub x_max: f32,
    /// Bytes for counting pairs, beyond which they go to disk.
    pub memory: usize,
}

impl Settings {
    pub fn new(level: Level) -> Self {
        let descent = Descent {
            dimensions: level.choose(100, 64),
            window: 10,
            epochs: 25,
            learning_rate: 0.05,
            seed: 0,
        };
        Self {
            descent,
            x_max: 10.0,
            memory: DEFAULT_MEMORY,
        }
    }

    /// SdGloVe.
    pub fn sindhi(level: Level) -> Self {
        Self {
            descent: Descent::sindhi(level),
            ..Self::new(level)
        }
    }

    pub fn check(&self) -> Result<(), Error> {
        self.descent.check()?;
        check("x-max", self.x_max, 1e-3..=1e9)
    }
}

const PAIRS_PER_CHUNK: usize = 1 << 13;

/// One side of the factorisation: [words, dimensions + 2].
///
/// A word's row ends in (bias, 1) and a context's in (1, bias), so that one dot product includes
/// both biases. The sum of squared gradients for each 1 is infinite, so AdaGrad never moves it.
struct Embeddings {
    weights: Table,
    squares: Table,
}

impl Embeddings {
    fn new(
        words: usize,
        dimensions: usize,
        one_at: usize,
        random: &mut fastrand::Rng,
    ) -> Result<Self, Error> {
        let mut weights = Table::zeros(words, dimensions + 2)?;
        let mut squares = Table::zeros(words, dimensions + 2)?;
        weights.randomize(dimensions, 0.5 / dimensions as f32, random);
        for (weights, squares) in weights.rows_mut().zip(squares.rows_mut()) {
            squares.fill(1.0);
            weights[one_at] = 1.0;
            squares[one_at] = f32::INFINITY;
        }
        Ok(Self { weights, squares })
    }
}

/// A word's vector is the sum of its word and context rows.
pub fn train(text: &Text, settings: &Settings, progress: &dyn Progress) -> Result<Vectors, Error> {
    settings.check()?;
    let descent = &settings.descent;
    let words = text.words().len();
    let dimensions = descent.dimensions;
    // Sorting by a hash shuffles the pairs as a side effect of merging them.
    let hasher = foldhash::quality::FixedState::with_seed(descent.seed);
    let visit = |sentence: &[u32], pair_counts: &mut PairCounts| {
        count_window(sentence, descent.window, pair_counts)
    };
    let pairs = pairs::count(
        text,
        settings.memory,
        visit,
        |words| hasher.hash_one((words[0], words[1])),
        progress,
    )?;

    let mut random = fastrand::Rng::with_seed(descent.seed);
    let word = Embeddings::new(words, dimensions, dimensions + 1, &mut random)?;
    let context = Embeddings::new(words, dimensions, dimensions, &mut random)?;
    let chunks: Vec<_> = pairs.chunks(PAIRS_PER_CHUNK).collect();
    let instructions = Instructions::new();
    descent.run(
        chunks.len(),
        |step| {
            dispatch!(instructions, simd => {
                fit(simd, chunks[step.chunk], &word, &context, settings)
            })
        },
        progress,
    )?;

    drop((word.squares, context.squares));
    let mut matrix = word.weights.gather(0..words as u32, dimensions);
    let mut contexts = context.weights;
    for (vector, context) in matrix.chunks_exact_mut(dimensions).zip(contexts.rows_mut()) {
        vector
            .iter_mut()
            .zip(context)
            .for_each(|(sum, value)| *sum += *value);
    }
    descent.check_result(&matrix)?;
    Ok(Vectors::new(
        text.words().clone(),
        dimensions,
        matrix,
        None,
    )?)
}

/// The counts are symmetric, so only the half with the lower word first is kept.
fn count_window(sentence: &[u32], window: usize, pair_counts: &mut PairCounts) {
    let known: Vec<u32> = sentence
        .iter()
        .copied()
        .filter(|&word| word != RARE)
        .collect();
    for (position, &word) in known.iter().enumerate() {
        for (gap, &other) in known[..position].iter().rev().take(window).enumerate() {
            let both_ways = if word == other { 2.0 } else { 1.0 };
            pair_counts.add(
                [word.min(other), word.max(other)],
                both_ways / (gap + 1) as f64,
            );
        }
    }
}

#[simd]
fn fit<S: Simd>(
    simd: S,
    pairs: &[Pair],
    word: &Embeddings,
    context: &Embeddings,
    settings: &Settings,
) -> Loss {
    let mut loss = Loss::default();
    for (index, pair) in pairs.iter().enumerate() {
        let [first, second] = pair.words;
        let upcoming = pairs.get(index + 1).unwrap_or(pair).words;
        let target = (pair.weight as f32).ln();
        let root = (pair.weight as f32 / settings.x_max).min(1.0).sqrt();
        let importance = root * root.sqrt();
        for (turn, [i, j]) in [[first, second], [second, first]].into_iter().enumerate() {
            for (side, row) in [(word, upcoming[turn]), (context, upcoming[1 - turn])] {
                prefetch(side.weights.row(row));
                prefetch(side.squares.row(row));
            }
            let left = word.weights.row(i);
            let right = context.weights.row(j);
            let error = dot(simd, left, right) - target;
            loss.sum += f64::from(0.5 * importance * error * error);
            loss.terms += 1;
            let scale = settings.descent.learning_rate * importance * error;
            let squares = word.squares.row(i).iter().zip(context.squares.row(j));
            for ((left, right), (left_squares, right_squares)) in
                left.iter().zip(right).zip(squares)
            {
                let u = left.load(simd);
                let v = right.load(simd);
                for (line, squares, value, step) in [
                    (left, left_squares, u, v * scale),
                    (right, right_squares, v, u * scale),
                ] {
                    let sum = squares.load(simd);
                    line.store(value - step / sum.sqrt());
                    squares.store(step.mul_add(step, sum));
                }
            }
            if first == second {
                break;
            }
        }
    }
    loss
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pretrain::Silent;

    fn counts(text: &Text, memory: usize) -> Vec<Pair> {
        pairs::count(
            text,
            memory,
            |sentence, pair_counts| count_window(sentence, 2, pair_counts),
            |_| 0,
            &Silent,
        )
        .unwrap()
        .to_vec()
    }

    #[test]
    fn neighbours_count_by_inverse_distance_within_a_sentence() {
        let found = counts(&Text::of("a b a c\nb a"), DEFAULT_MEMORY);
        let expected = [([0, 0], 1.0), ([0, 1], 3.0), ([0, 2], 1.0), ([1, 2], 0.5)];
        assert_eq!(
            found,
            expected.map(|(words, weight)| Pair { words, weight })
        );
    }

    #[test]
    fn spilling_to_disk_changes_no_count() {
        let text = Text::random(60, 4000, 1);
        assert_eq!(counts(&text, 4096), counts(&text, DEFAULT_MEMORY));
    }
}
