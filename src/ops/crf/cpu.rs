//! Each thread takes a run of sentences through the lattice.

use std::ops::Range;

use super::{
    Chain, CrfLoss, Gradients, Lattice, Scores, Targets, Transitions, Viterbi, mask_words,
};
use crate::device::{Batch, Cpu, Field, split_rows, vector};
use crate::tape::{OnCpu, Var};

#[derive(Default)]
pub struct Workspace {
    transitions: Transitions,
    /// For each thread: its lattice, and its share of the transitions' gradient.
    threads: Vec<(Lattice, Vec<f32>)>,
}

impl Workspace {
    /// Prepares the transitions, and returns the sentences of each thread.
    fn prepare(&mut self, cpu: &Cpu, batch: &Batch, scores: &Scores) -> Vec<Range<usize>> {
        self.transitions.set(
            cpu.level(),
            scores.tags(),
            &scores.transitions.value.read(batch),
            &scores.legal.read(batch),
        );
        let runs: Vec<_> = Cpu::runs(batch.get(scores.sentences.offsets), cpu.threads()).collect();
        self.threads.resize_with(runs.len(), Default::default);
        runs
    }
}

/// Gives `visit` each sentence of a run: its number, its tokens counted from the run's first, and
/// its scores.
fn each_chain(
    scores: &Scores,
    batch: &Batch,
    allowed: Option<Field>,
    run: &Range<usize>,
    mut visit: impl FnMut(usize, Range<usize>, Chain),
) {
    let tags = scores.tags();
    let first = batch.get(scores.sentences.offsets)[run.start] as usize;
    let emissions = scores.emissions.value.read(batch);
    let tables = scores
        .tables
        .as_ref()
        .map(|tables| tables.value.read(batch));
    for (sentence, rows) in run
        .clone()
        .zip(batch.ranges(scores.sentences).skip(run.start))
    {
        let chain = Chain {
            emissions: &emissions[scaled(&rows, tags)],
            tables: tables
                .as_ref()
                .map(|tables| &tables[scaled(&rows, tags * tags)]),
            allowed: allowed.map(|allowed| &batch.get(allowed)[scaled(&rows, mask_words(tags))]),
        };
        visit(sentence, rows.start - first..rows.end - first, chain);
    }
}

fn log_weights<'a>(
    scores: &Scores,
    targets: Targets,
    batch: &'a Batch,
    sentence: usize,
) -> Option<&'a [f32]> {
    let first_token = batch.get(scores.sentences.offsets)[sentence] as usize;
    Some(&batch.floats(targets.log_weights?)[first_token * scores.tags()..])
}

fn scaled(rows: &Range<usize>, width: usize) -> Range<usize> {
    rows.start * width..rows.end * width
}

fn tokens_of<'a>(
    scores: &Scores,
    batch: &'a Batch,
    runs: &'a [Range<usize>],
) -> impl Iterator<Item = usize> + use<'a> {
    let offsets = batch.get(scores.sentences.offsets);
    runs.iter()
        .map(|run| (offsets[run.end] - offsets[run.start]) as usize)
}

impl OnCpu for CrfLoss {
    fn forward(&mut self, cpu: &Cpu, batch: &Batch) {
        let runs = self.cpu.prepare(cpu, batch, &self.scores);
        let mut losses = self.losses.value.write(batch);
        let losses = split_rows(&mut losses, 1, runs.iter().map(Range::len));
        cpu.each(
            runs.iter().zip(&mut self.cpu.threads).zip(losses),
            |((run, (lattice, _)), losses)| {
                each_chain(
                    &self.scores,
                    batch,
                    Some(self.targets.allowed),
                    run,
                    |sentence, _, chain| {
                        losses[sentence - run.start] = lattice.loss(
                            &self.cpu.transitions,
                            chain,
                            log_weights(&self.scores, self.targets, batch, sentence),
                            None,
                        ) as f32;
                    },
                );
            },
        );
    }

    fn backward(&mut self, cpu: &Cpu, batch: &Batch) {
        let scores = &self.scores;
        let tags = self.scores.tags();
        let runs = self.cpu.prepare(cpu, batch, scores);
        let upstream: &[f32] = &self.losses.upstream().read(batch);
        let emission_sink = scores.emissions.sink().expect("it was given a gradient");
        let table_sink = scores.tables.as_ref().and_then(Var::sink);
        let mut emissions = emission_sink.sums(cpu, batch);
        let mut tables = table_sink.as_ref().map(|sink| sink.sums(cpu, batch));
        let mut tables = tables
            .as_mut()
            .map(|tables| split_rows(tables, tags * tags, tokens_of(scores, batch, &runs)));
        let shares = split_rows(&mut emissions, tags, tokens_of(scores, batch, &runs))
            .map(|emissions| (emissions, tables.as_mut().and_then(Iterator::next)));
        cpu.each(
            runs.iter().zip(&mut self.cpu.threads).zip(shares),
            |((run, (lattice, transitions)), (emissions, mut tables))| {
                transitions.clear();
                transitions.resize((tags + 1).pow(2), 0.0);
                each_chain(
                    scores,
                    batch,
                    Some(self.targets.allowed),
                    run,
                    |sentence, rows, chain| {
                        let tables = tables
                            .as_mut()
                            .map(|tables| &mut tables[scaled(&rows, tags * tags)]);
                        let gradients = Gradients {
                            emissions: &mut emissions[scaled(&rows, tags)],
                            transitions,
                            tables,
                        };
                        lattice.loss(
                            &self.cpu.transitions,
                            chain,
                            log_weights(scores, self.targets, batch, sentence),
                            Some((upstream[sentence], gradients)),
                        );
                    },
                );
            },
        );
        if let Some(sink) = scores.transitions.sink() {
            let mut sums = sink.sums(cpu, batch);
            self.cpu
                .threads
                .iter()
                .for_each(|(_, transitions)| vector::add(&mut sums, transitions));
        }
    }
}

impl OnCpu for Viterbi {
    fn forward(&mut self, cpu: &Cpu, batch: &Batch) {
        let runs = self.cpu.prepare(cpu, batch, &self.scores);
        let mut path = self.path.write(batch);
        let paths = split_rows(&mut path, 1, tokens_of(&self.scores, batch, &runs));
        cpu.each(
            runs.iter().zip(&mut self.cpu.threads).zip(paths),
            |((run, (lattice, _)), path)| {
                each_chain(&self.scores, batch, self.allowed, run, |_, rows, chain| {
                    lattice.best_path(&self.cpu.transitions, chain, |token, tag| {
                        path[rows.start + token] = tag as f32
                    });
                });
            },
        );
    }
}
