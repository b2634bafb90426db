//! Cutting a sentence that has more pieces than a transformer reads at once.

use std::ops::Range;

/// Neighbouring windows share up to this part of their pieces.
const OVERLAP: usize = 4;

#[derive(Debug, PartialEq)]
pub struct Window {
    /// The words that are read.
    pub words: Range<usize>,
    /// Those that take their states from this window. Where two overlap, each has the half that
    /// is further from its edge.
    pub own: Range<usize>,
}

/// The most pieces that a word may have, so that every window gets further than the last.
pub fn longest_word(capacity: usize) -> usize {
    (capacity - capacity / OVERLAP).min(64)
}

/// `starts` has each word's first piece, and then the number of pieces.
pub fn windows(starts: &[usize], capacity: usize) -> Vec<Window> {
    let word_count = starts.len() - 1;
    let mut windows = Vec::new();
    let mut first = 0;
    let mut first_own = 0;
    while first_own < word_count {
        let end = starts.partition_point(|&start| start <= starts[first] + capacity) - 1;
        let next = if end == word_count {
            end
        } else {
            starts.partition_point(|&start| start + capacity / OVERLAP < starts[end])
        };
        let end_own = next.midpoint(end);
        windows.push(Window {
            words: first..end,
            own: first_own..end_own,
        });
        first = next;
        first_own = end_own;
    }
    windows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_word_is_owned_once_by_a_window_that_fits() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let capacity = random.usize(2..40);
            let longest = random.usize(1..=longest_word(capacity));
            let mut starts = vec![0];
            for word in 0..random.usize(0..80) {
                starts.push(starts[word] + random.usize(1..=longest));
            }
            let windows = windows(&starts, capacity);
            let owned = windows.iter().flat_map(|window| window.own.clone());
            assert!(owned.eq(0..starts.len() - 1), "{starts:?} in {capacity}");
            for Window { words, own } in &windows {
                assert!(starts[words.end] - starts[words.start] <= capacity);
                assert!(words.start <= own.start && own.end <= words.end);
            }
            assert_eq!(windows.len() > 1, starts[starts.len() - 1] > capacity);
        }
    }

    #[test]
    fn a_word_near_a_cut_is_seen_with_context_on_both_sides() {
        let starts: Vec<usize> = (0..=28).collect();
        let expected = [
            Window {
                words: 0..16,
                own: 0..14,
            },
            Window {
                words: 12..28,
                own: 14..28,
            },
        ];
        assert_eq!(windows(&starts, 16), expected);
    }
}
