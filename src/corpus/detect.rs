//! Telling from the labels of a corpus which scheme they follow.

use super::{Role, Scheme, Sentence, with_adjacency};

impl Scheme {
    /// The scheme that most entities in `sentences` follow.
    pub fn detect(sentences: &[Sentence]) -> Self {
        let mut entities = 0;
        let mut closed = 0;
        let mut open_with_inside = 0;
        let mut open_with_begin = 0;
        let mut letters = [0usize; 256];
        for sentence in sentences {
            if sentence.is_plain() {
                return Self::Plain;
            }
            let letter = |i| sentence.letter(i);
            for (span, adjacent) in with_adjacency(sentence.spans()) {
                (span.start..span.end).for_each(|i| letters[usize::from(letter(i))] += 1);
                // Before an unlabelled word, no scheme need close an entity.
                entities += usize::from(!sentence.open_sides(&span).1);
                closed += usize::from(!Role::of(letter(span.end - 1)).is_open());
                let follows_unlabelled = span.start > 0 && sentence.label(span.start - 1).is_none();
                open_with_inside += usize::from(letter(span.start) == b'I' && !follows_unlabelled);
                open_with_begin += usize::from(letter(span.start) == b'B' && !adjacent);
            }
        }
        let count = |letter: u8| letters[usize::from(letter)];
        match () {
            () if closed * 2 > entities
                && count(b'L') + count(b'U') > count(b'E') + count(b'S') =>
            {
                Self::Bilou
            }
            () if closed * 2 > entities && count(b'M') > count(b'I') => Self::Bmes,
            () if closed * 2 > entities => Self::Bioes,
            () if open_with_begin >= open_with_inside => Self::Iob2,
            () if count(b'B') == 0 => Self::Io,
            () => Self::Iob1,
        }
    }
}
