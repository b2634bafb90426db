//! The splitter: from a labelled text to sentences of tokens, for every command.

use std::ops::Range;

use unicode_properties::{GeneralCategoryGroup, UnicodeGeneralCategory};

use super::cells::{Cells, CellsBuilder};
use super::text::Original;
use super::{LabelledText, Sentence, Splitting, normalize, tokenize};

/// Running text with no punctuation is cut into sentences of this many words.
const LONGEST_SENTENCE: usize = 1000;
/// The most pieces without spaces between them that are tried as one known word.
const MOST_REJOINED: usize = 6;

/// Tokens that a file gave are kept as they are, as one sentence.
#[derive(Clone, Copy, Default)]
pub struct Splitter<'a> {
    pub splitting: Splitting,
    /// Whether a model knows a word. One such as `Tp.` or `a/c` is then kept whole, though
    /// Unicode's rules cut it.
    pub is_known: Option<&'a dyn Fn(&str) -> bool>,
}

impl Splitter<'_> {
    /// The sentences of `text`. Those that are cut from a string know where they lay in it, and
    /// have no layers.
    #[inline]
    pub fn split(&self, text: LabelledText) -> impl Iterator<Item = Sentence> + use<> {
        let (whole, parts) = match text.original.as_deref().filter(|_| !text.has_tokens()) {
            Some(original) => (None, self.split_string(&text, original)),
            None => (Some(Sentence(text)), Vec::new()),
        };
        whole.into_iter().chain(parts)
    }

    /// Gives `visit` the words of each sentence, which is quicker than [`split`](Self::split).
    /// Those that are cut from a string are not normalised, and a sentence may have any length.
    pub fn for_each_sentence<'t>(&self, text: &'t LabelledText, mut visit: impl FnMut(&[&'t str])) {
        let Some(original) = text.original.as_deref().filter(|_| !text.has_tokens()) else {
            return visit(&text.words().collect::<Vec<_>>());
        };
        let (string, _) = without_byte_order_mark(original);
        let mut words = Vec::new();
        for sentence in self.cut(string) {
            words.clear();
            words.extend(sentence.into_iter().map(|word| &string[word]));
            visit(&words);
        }
    }

    /// The words of `string`, as one sentence. One such as `York-based` is split where one of
    /// `edges`, which are bytes in order, lies at its punctuation.
    pub(super) fn words_between(
        &self,
        string: &str,
        edges: impl Iterator<Item = usize>,
    ) -> Vec<Range<usize>> {
        let mut edges = edges
            .filter(|&edge| is_word_boundary(string, edge))
            .peekable();
        let mut words = Vec::new();
        for mut word in self.cut(string).flatten() {
            while let Some(edge) = edges.next_if(|&edge| edge < word.end) {
                if edge > word.start {
                    words.push(word.start..edge);
                    word.start = edge;
                }
            }
            words.push(word);
        }
        words
    }

    /// The bytes of each word of each sentence.
    fn cut(&self, string: &str) -> impl Iterator<Item = Vec<Range<usize>>> {
        let is_known = self.is_known.filter(|_| self.splitting == Splitting::Raw);
        tokenize(string, self.splitting).map(move |mut words| {
            if let Some(is_known) = is_known {
                rejoin_known(string, &mut words, is_known);
            }
            words
        })
    }

    fn split_string(&self, text: &LabelledText, whole: &Original) -> Vec<Sentence> {
        let sentence = |cells: Cells, original: Original, line: u64| {
            Sentence(LabelledText {
                cells,
                ..LabelledText::unsplit(original, text.schema.clone(), line)
            })
        };
        let (string, mut start) = without_byte_order_mark(whole);
        let mut line = text.line;
        let mut byte = 0;
        let mut cells = CellsBuilder::default();
        let mut sentences = Vec::new();
        for words in self.cut(string) {
            for words in words.chunks(LONGEST_SENTENCE) {
                let first = words[0].start;
                let end = words[words.len() - 1].end;
                let passed = &string[byte..first];
                byte = first;
                start += passed.chars().count();
                if whole.is_running_text {
                    line += passed.matches('\n').count() as u64;
                }
                for word in words {
                    cells.push(&normalize(&string[word.clone()]));
                    cells.push("");
                }
                let original = Original {
                    string: string[first..end].into(),
                    start,
                    tokens: Some(
                        words
                            .iter()
                            .map(|word| word.start - first..word.end - first)
                            .collect(),
                    ),
                    id: whole.id.clone(),
                    is_split: true,
                    ..Original::default()
                };
                sentences.push(sentence(cells.finish(0), original, line));
            }
        }
        // A record's id, and the number of its line, need a sentence to come back with.
        if sentences.is_empty() && !whole.is_running_text && (whole.id.is_some() || line > 0) {
            let original = Original {
                tokens: Some(Vec::new()),
                layers: Vec::new(),
                ..whole.clone()
            };
            sentences.push(sentence(cells.finish(0), original, line));
        }
        sentences
    }
}

/// The string after any mark at the start of the input, and the code points of the input before it.
fn without_byte_order_mark(original: &Original) -> (&str, usize) {
    match original.string.strip_prefix('\u{feff}') {
        Some(rest) if original.start == 0 => (rest, 1),
        _ => (&original.string, original.start),
    }
}

fn rejoin_known(string: &str, words: &mut Vec<Range<usize>>, is_known: &dyn Fn(&str) -> bool) {
    let mut kept = 0;
    let mut next = 0;
    while next < words.len() {
        // The stop that ends a sentence is left alone.
        let touching = words[next..words.len().max(next + 2) - 1]
            .windows(2)
            .take(MOST_REJOINED - 1);
        let reach = touching
            .take_while(|pair| pair[0].end == pair[1].start)
            .count();
        let ends_known_word =
            |last: &usize| is_known(&normalize(&string[words[next].start..words[*last].end]));
        let last = (next + 1..=next + reach)
            .rev()
            .find(ends_known_word)
            .unwrap_or(next);
        words[kept] = words[next].start..words[last].end;
        kept += 1;
        next = last + 1;
    }
    words.truncate(kept);
}

/// Whether a word could end at this byte of `string`.
pub(super) fn is_word_boundary(string: &str, at: usize) -> bool {
    let is_in_word = |any: char| {
        any.is_alphanumeric() || any.general_category_group() == GeneralCategoryGroup::Mark
    };
    !(string[..at].ends_with(is_in_word) && string[at..].starts_with(is_in_word))
}
