//! Counts pairs of nearby words in bounded memory: each thread fills a table, spills it to disk as
//! a sorted run whenever it is full, and the runs are merged.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytemuck::{Pod, Zeroable};
use foldhash::HashMap;
use parking_lot::Mutex;

use super::{Error, Progress, Stage, Text};
use crate::spool::{Spool, Spooled};

/// How much two words were seen together.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
pub struct Pair {
    pub words: [u32; 2],
    pub weight: f64,
}

/// One thread's share of the counts.
#[derive(Default)]
pub struct PairCounts(HashMap<[u32; 2], f64>);

impl PairCounts {
    #[inline]
    pub fn add(&mut self, words: [u32; 2], weight: f64) {
        *self.0.entry(words).or_default() += weight;
    }
}

/// The most that a pair costs: a slot in a table that has just doubled, and its copy while being
/// sorted.
const BYTES_PER_PAIR: usize = 64;

/// Sums what `visit` finds in each sentence, within about `memory` bytes. Pairs come back in the
/// order of `rank`.
pub fn count(
    text: &Text,
    memory: usize,
    visit: impl Fn(&[u32], &mut PairCounts) + Sync,
    rank: impl Fn([u32; 2]) -> u64 + Sync,
    progress: &dyn Progress,
) -> Result<Spooled<Pair>, Error> {
    progress.start(Stage::Counting, text.chunk_count() as u64);
    let capacity = memory / BYTES_PER_PAIR / rayon::current_num_threads();
    let key = |pair: &Pair| (rank(pair.words), pair.words);
    let spilled = Mutex::new((Spool::new(text.scratch())?, Vec::new()));
    let spill = |pair_counts: &mut PairCounts| -> Result<(), Error> {
        let mut run: Vec<_> = pair_counts
            .0
            .drain()
            .map(|(words, weight)| Pair { words, weight })
            .collect();
        run.sort_unstable_by_key(key);
        let (spool, runs) = &mut *spilled.lock();
        runs.push(spool.extend(&run)?);
        Ok(())
    };
    let next_chunk = AtomicUsize::new(0);
    let outcomes = rayon::broadcast(|_| {
        let mut pair_counts = PairCounts::default();
        loop {
            let chunk = next_chunk.fetch_add(1, Ordering::Relaxed);
            if chunk >= text.chunk_count() {
                return spill(&mut pair_counts);
            }
            for sentence in text.sentences(chunk) {
                visit(sentence, &mut pair_counts);
                if pair_counts.0.len() > capacity {
                    spill(&mut pair_counts)?;
                }
            }
            progress.advance(1);
        }
    });
    outcomes.into_iter().collect::<Result<(), _>>()?;

    let (spool, runs) = spilled.into_inner();
    let pairs = spool.finish()?;
    let mut heads: BinaryHeap<_> = runs
        .into_iter()
        .filter(|run| !run.is_empty())
        .map(|run| Reverse((key(&pairs[run.start]), run.start, run.end)))
        .collect();
    let mut merged = Spool::new(text.scratch())?;
    let mut weight = 0.0;
    while let Some(Reverse(((_, words), next, end))) = heads.pop() {
        weight += pairs[next].weight;
        if next + 1 < end {
            heads.push(Reverse((key(&pairs[next + 1]), next + 1, end)));
        }
        if heads
            .peek()
            .is_none_or(|Reverse(((_, following), ..))| *following != words)
        {
            merged.extend(&[Pair {
                words,
                weight: std::mem::take(&mut weight),
            }])?;
        }
    }
    let merged = merged.finish()?;
    if merged.is_empty() {
        Err(Error::NoContext)
    } else {
        Ok(merged)
    }
}
