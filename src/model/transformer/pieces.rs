//! From words to the pieces that a transformer reads.

use tokenizers::{EncodeOptions, Token, Tokenizer};

use super::windows::{longest_word, windows};
use crate::corpus::Sentence;

/// Of a longer word, only so many bytes are cut into pieces.
const LONGEST_WORD_BYTES: usize = 1024;
const UNKNOWN_PIECES: [&str; 2] = ["<unk>", "[UNK]"];

pub struct PieceReader {
    tokenizer: Tokenizer,
    options: EncodeOptions,
    /// The pieces that go before and after each window.
    marks: [u32; 2],
    /// Stands for a word that has no pieces.
    unknown: u32,
    /// How many pieces have an embedding.
    rows: usize,
    /// The pieces in a window besides the marks.
    capacity: usize,
    /// What joins the syllables of a word in the training data, where the transformer knows a space.
    joiner: Option<char>,
}

/// The windows of some sentences, end to end.
#[derive(Default)]
pub struct Pieces {
    pub ids: Vec<u32>,
    /// Of each window.
    pub lengths: Vec<usize>,
    /// For each word, the place in `ids` of its first piece.
    pub first_pieces: Vec<u32>,
    /// For each sentence, the place in `ids` where it ends.
    pub ends: Vec<usize>,
}

impl Pieces {
    /// Each piece's place in its window.
    pub fn positions(&self) -> impl Iterator<Item = u32> {
        self.lengths.iter().flat_map(|&length| 0..length as u32)
    }

    /// The number of pieces of each sentence.
    pub fn counts(&self) -> impl Iterator<Item = usize> {
        let starts = std::iter::once(&0).chain(&self.ends);
        self.ends.iter().zip(starts).map(|(end, start)| end - start)
    }
}

impl PieceReader {
    /// The error is a cause, for a message about the model that has this tokenizer.
    pub fn new(
        json: &str,
        rows: usize,
        positions: usize,
        joiner: Option<char>,
    ) -> Result<PieceReader, String> {
        let failure = |error| format!("its tokenizer: {error}");
        let tokenizer = tokenizers::from_json(json).map_err(failure)?;
        let whole = EncodeOptions::default()
            .without_padding()
            .without_truncation();
        let mut marks = Vec::new();
        tokenizer
            .encode_into("", &whole, &mut marks)
            .map_err(failure)?;
        let [start, end] = marks[..] else {
            return Err("its tokenizer does not mark the start and the end of a text".into());
        };
        let marks = [start.id(), end.id()];
        if marks.iter().any(|&id| id as usize >= rows) {
            return Err("its tokenizer's marks have no embeddings".into());
        }
        let unknown = UNKNOWN_PIECES
            .iter()
            .find_map(|piece| tokenizer.token_to_id(piece));
        Ok(PieceReader {
            // A text that spells out a mark is still text.
            options: whole
                .with_add_special_tokens(false)
                .with_encode_special_tokens(true),
            marks,
            unknown: unknown
                .filter(|&id| (id as usize) < rows)
                .unwrap_or(end.id()),
            rows,
            capacity: positions - marks.len(),
            joiner,
            tokenizer,
        })
    }

    /// Appends at least one piece. `text` is scratch.
    fn cut_word(&self, word: &str, text: &mut String, pieces: &mut Vec<Token>) {
        let word = &word[..word.floor_char_boundary(LONGEST_WORD_BYTES)];
        // RoBERTa's pieces tell the start of a word by the space before it.
        text.clear();
        text.push(' ');
        match self.joiner.filter(|&joiner| !word.starts_with(joiner)) {
            Some(joiner) => text.extend(
                word.chars()
                    .map(|any| if any == joiner { ' ' } else { any }),
            ),
            None => text.push_str(word),
        }
        let start = pieces.len();
        // A tokenizer fails on a character for which it has neither a piece nor an unknown one.
        if self
            .tokenizer
            .encode_into(text, &self.options, pieces)
            .is_err()
        {
            pieces.truncate(start);
        }
        pieces.truncate(start + longest_word(self.capacity));
        if pieces.len() == start {
            pieces.push(self.unknown.into());
        }
    }

    pub fn read<'a>(&self, sentences: impl IntoIterator<Item = &'a Sentence>) -> Pieces {
        let mut all = Pieces::default();
        let mut text = String::new();
        let mut pieces = Vec::new();
        let mut starts = Vec::new();
        // Pieces may have been added to a tokenizer and not to its model.
        let known = |piece: &Token| {
            if (piece.id() as usize) < self.rows {
                piece.id()
            } else {
                self.unknown
            }
        };
        for sentence in sentences {
            pieces.clear();
            starts.clear();
            for word in sentence.words() {
                starts.push(pieces.len());
                self.cut_word(word, &mut text, &mut pieces);
            }
            starts.push(pieces.len());
            for window in windows(&starts, self.capacity) {
                let read = starts[window.words.start]..starts[window.words.end];
                all.ids.push(self.marks[0]);
                for word in window.own {
                    all.first_pieces
                        .push((all.ids.len() + starts[word] - read.start) as u32);
                }
                all.lengths.push(read.len() + self.marks.len());
                all.ids.extend(pieces[read].iter().map(known));
                all.ids.push(self.marks[1]);
            }
            all.ends.push(all.ids.len());
        }
        all
    }
}
