//! Brown clusters (Brown et al. 1992), by the greedy merging within a window of Liang 2005.
//!
//! Words enter from the most frequent down, each as a cluster of its own. Whenever there is one
//! cluster too many, the two are merged that lose the least mutual information between adjacent
//! clusters. The final clusters are then merged on into a binary tree, and a word's path from its
//! root is the feature.

mod overlap;
mod window;

use std::io::{self, Write};

use self::window::Window;
use super::pairs::{self, PairCounts};
use super::vocabulary::RARE;
use super::{DEFAULT_MEMORY, Error, Progress, Stage, Text, check};

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub clusters: usize,
    /// Bytes for counting pairs, beyond which they go to disk.
    pub memory: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            clusters: 1000,
            memory: DEFAULT_MEMORY,
        }
    }
}

impl Settings {
    pub fn check(&self) -> Result<(), Error> {
        check("clusters", self.clusters, 2..=5000)
    }
}

/// A leaf of the tree.
#[derive(Debug, PartialEq)]
pub struct Cluster {
    /// The way from the root, in `0` and `1`.
    pub path: String,
    /// Indices into [`Text::words`], the most frequent first.
    pub words: Vec<u32>,
}

/// The clusters in the order of their paths: as many as were asked for, or one a word if there are
/// fewer words.
pub fn train(
    text: &Text,
    settings: &Settings,
    progress: &dyn Progress,
) -> Result<Vec<Cluster>, Error> {
    settings.check()?;
    let visit = |sentence: &[u32], pair_counts: &mut PairCounts| {
        for pair in sentence.windows(2).filter(|pair| !pair.contains(&RARE)) {
            pair_counts.add([pair[0], pair[1]], 1.0);
        }
    };
    // A pair first matters when its rarer word enters, so in this order the pairs are read once,
    // front to back.
    let later = |[first, second]: [u32; 2]| u64::from(first.max(second));
    let pairs = pairs::count(text, settings.memory, visit, later, progress)?;
    let mut pairs = &pairs[..];

    let words = text.words().len();
    let clusters = settings.clusters.min(words);
    progress.start(Stage::Clustering, (words + clusters - 1) as u64);
    let mut window = Window::new(clusters + 1);
    let mut members = vec![Vec::new(); clusters + 1];
    let mut slot_of = Vec::with_capacity(words);
    let mut free = 0;
    for (word, &count) in text.counts().iter().enumerate() {
        slot_of.push(free);
        members[free].push(word as u32);
        let own;
        (own, pairs) = pairs.split_at(
            pairs
                .iter()
                .take_while(|pair| later(pair.words) == word as u64)
                .count(),
        );
        let bigrams = own.iter().map(|pair| {
            (
                pair.words.map(|word| slot_of[word as usize]),
                pair.weight as u64,
            )
        });
        window.insert(free, count, bigrams);
        if word < clusters {
            free += 1;
        } else {
            let kept;
            [kept, free] = window.merge_best();
            for word in std::mem::take(&mut members[free]) {
                slot_of[word as usize] = kept;
                members[kept].push(word);
            }
        }
        progress.advance(1);
    }

    let mut merges = Vec::new();
    for _ in 1..clusters {
        merges.push(window.merge_best());
        progress.advance(1);
    }
    let mut paths = vec![String::new(); clusters + 1];
    for [kept, absorbed] in merges.into_iter().rev() {
        paths[absorbed] = format!("{}1", paths[kept]);
        paths[kept].push('0');
    }
    let mut leaves: Vec<_> = paths
        .into_iter()
        .zip(members)
        .map(|(path, words)| Cluster { path, words })
        .collect();
    leaves.retain(|leaf| !leaf.words.is_empty());
    leaves
        .iter_mut()
        .for_each(|leaf| leaf.words.sort_unstable());
    leaves.sort_unstable_by(|left, right| left.path.cmp(&right.path));
    Ok(leaves)
}

/// The usual `paths` format: a line a word, of its path, itself and its count, with tabs between
/// them.
pub fn write_paths(clusters: &[Cluster], text: &Text, out: &mut impl Write) -> io::Result<()> {
    for Cluster { path, words } in clusters {
        for &word in words {
            writeln!(
                out,
                "{path}\t{}\t{}",
                text.words()[word as usize],
                text.counts()[word as usize]
            )?;
        }
    }
    Ok(())
}
