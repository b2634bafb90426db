//! One thread's training on one chunk of text.
//!
//! fastText adds each gradient, undivided, to every row that makes up a word, so their mean moves
//! by that same gradient. A word's rows are therefore read once, followed in a private copy through
//! all the predictions that it takes part in, and written once, instead of being read and written
//! for each prediction.

use fearless_simd::{f32x16, prelude::*};
use fearless_simd_macros::simd;

use super::model::Model;
use crate::device::vector::prefetch;
use crate::pretrain::Text;
use crate::pretrain::descent::{Loss, Step};
use crate::pretrain::table::{Line, add_scaled, clear, dot, scratch_row};
use crate::vectors::Architecture;

/// A private copy of a word.
struct LocalWord {
    /// The mean of its rows.
    mean: Vec<Line>,
    /// What is still to be added to each of them.
    pending: Vec<Line>,
}

struct Worker<'a, S> {
    simd: S,
    model: &'a Model<'a>,
    rate: f32,
    random: fastrand::Rng,
    /// The output rows of the coming predictions, in groups of the right word and then its
    /// negatives.
    targets: Vec<&'a [Line]>,
    /// The step size for each row of a group.
    steps: Vec<f32>,
    loss: Loss,
}

#[simd]
pub fn train<S: Simd>(simd: S, model: &Model, text: &Text, step: Step) -> Loss {
    let settings = model.settings;
    let descent = &model.settings.descent;
    let mut worker = Worker {
        simd,
        model,
        rate: descent.learning_rate * (1.0 - step.done),
        random: step.random,
        targets: Vec::new(),
        steps: vec![0.0; settings.negatives + 1],
        loss: Loss::default(),
    };
    let new_copy = || LocalWord {
        mean: scratch_row(descent.dimensions),
        pending: scratch_row(descent.dimensions),
    };
    let own = new_copy();
    let ring: Vec<_> = std::iter::repeat_with(new_copy)
        .take((2 * descent.window + 1).next_power_of_two())
        .collect();
    let mut words = Vec::new();
    for sentence in text.sentences(step.chunk) {
        words.clear();
        // A rare word has no entry in `keep`.
        let mut is_kept = |word: u32| {
            model
                .keep
                .get(word as usize)
                .is_some_and(|&keep| worker.random.f32() < keep)
        };
        words.extend(sentence.iter().filter(|&&word| is_kept(word)));
        match settings.architecture {
            _ if words.len() < 2 => {}
            Architecture::SkipGram => worker.skip_gram(&words, &own),
            Architecture::Cbow => worker.cbow(&words, &own, &ring),
        }
    }
    // The table of losses is bounded, so an overflow has to be passed on from the rows themselves.
    worker.loss.sum += f64::from(0.0 * dot(simd, &own.mean, &own.mean));
    worker.loss
}

impl<S: Simd> Worker<'_, S> {
    /// Each word predicts every word around it.
    #[inline(always)]
    fn skip_gram(&mut self, words: &[u32], own: &LocalWord) {
        let group = self.steps.len();
        for (position, &word) in words.iter().enumerate() {
            self.targets.clear();
            for near in self.context(position, words.len()) {
                self.draw_targets(words[near]);
            }
            self.prefetch_group(0);
            self.hold(word, own);
            self.prefetch_word(words.get(position + 1));
            for first in (0..self.targets.len()).step_by(group) {
                self.prefetch_group(first + group);
                self.predict(first, own);
            }
            self.release(word, own);
        }
    }

    /// The mean of all the rows of the words around a word predicts it. `ring` holds the words
    /// within reach.
    #[inline(always)]
    fn cbow(&mut self, words: &[u32], bag: &LocalWord, ring: &[LocalWord]) {
        let model = self.model;
        let window = self.model.settings.descent.window;
        let held = |position: usize| &ring[position & (ring.len() - 1)];
        let size = |position: usize| model.parts.of(words[position]).len() as f32;
        for (position, &word) in words.iter().enumerate().take(window) {
            self.hold(word, held(position));
        }
        for (position, &word) in words.iter().enumerate() {
            self.targets.clear();
            self.draw_targets(word);
            self.prefetch_group(0);
            if let Some(&entering) = words.get(position + window) {
                self.hold(entering, held(position + window));
                self.prefetch_word(words.get(position + window + 1));
            }
            let context = self.context(position, words.len());
            let share = 1.0 / context.clone().map(size).sum::<f32>();
            clear(&bag.mean);
            clear(&bag.pending);
            for near in context.clone() {
                add_scaled(self.simd, &bag.mean, size(near) * share, &held(near).mean);
            }
            self.predict(0, bag);
            for near in context {
                add_scaled(self.simd, &held(near).mean, 1.0, &bag.pending);
                add_scaled(self.simd, &held(near).pending, 1.0, &bag.pending);
            }
            if let Some(leaving) = position.checked_sub(window) {
                self.release(words[leaving], held(leaving));
            }
        }
        for (position, &word) in words
            .iter()
            .enumerate()
            .skip(words.len().saturating_sub(window))
        {
            self.release(word, held(position));
        }
    }

    /// The positions around `position`, to a reach drawn at random so that near words count for
    /// more.
    #[inline(always)]
    fn context(
        &mut self,
        position: usize,
        length: usize,
    ) -> impl Iterator<Item = usize> + Clone + use<S> {
        let reach = self.random.usize(1..=self.model.settings.descent.window);
        (position.saturating_sub(reach)..position)
            .chain(position + 1..length.min(position + reach + 1))
    }

    #[inline(always)]
    fn draw_targets(&mut self, right: u32) {
        let end = self.targets.len() + self.steps.len();
        self.targets.push(self.model.output.row(right));
        while self.targets.len() < end {
            let wrong = self.model.negatives.draw(&mut self.random);
            if wrong != right {
                self.targets.push(self.model.output.row(wrong));
            }
        }
    }

    #[inline(always)]
    fn prefetch_group(&self, first: usize) {
        for row in self.targets.iter().skip(first).take(self.steps.len()) {
            prefetch(row);
        }
    }

    #[inline(always)]
    fn prefetch_word(&self, word: Option<&u32>) {
        for &row in word.map_or(&[][..], |&word| self.model.parts.of(word)) {
            prefetch(self.model.input.row(row));
        }
    }

    #[inline(always)]
    fn hold(&self, word: u32, copy: &LocalWord) {
        let rows = self.model.parts.of(word);
        clear(&copy.mean);
        clear(&copy.pending);
        for &row in rows {
            add_scaled(
                self.simd,
                &copy.mean,
                1.0 / rows.len() as f32,
                self.model.input.row(row),
            );
        }
    }

    #[inline(always)]
    fn release(&self, word: u32, copy: &LocalWord) {
        for &row in self.model.parts.of(word) {
            add_scaled(self.simd, self.model.input.row(row), 1.0, &copy.pending);
        }
    }

    /// A step down  -ln σ(input · right) - Σ ln σ(-input · wrong),  for the group that starts at
    /// `first`.
    #[inline(always)]
    fn predict(&mut self, first: usize, input: &LocalWord) {
        let simd = self.simd;
        let rows = &self.targets[first..][..self.steps.len()];
        let mut sign = -1.0;
        let mut loss = 0.0;
        for (step, row) in self.steps.iter_mut().zip(rows) {
            let (error, cost) = self.model.sigmoid.at(sign * dot(simd, &input.mean, row));
            *step = -sign * self.rate * error;
            loss += cost;
            sign = 1.0;
        }
        self.loss.sum += f64::from(loss);
        self.loss.terms += 1;
        for (column, (mean, pending)) in input.mean.iter().zip(&input.pending).enumerate() {
            let hidden = mean.load(simd);
            let mut gradient = f32x16::splat(simd, 0.0);
            for (&step, row) in self.steps.iter().zip(rows) {
                let weights = row[column].load(simd);
                gradient = weights.mul_add(step, gradient);
                row[column].store(hidden.mul_add(step, weights));
            }
            mean.store(hidden + gradient);
            pending.store(pending.load(simd) + gradient);
        }
    }
}
