//! What can be wrong with a file of vectors.

use std::io;

use super::{Invalid, MAX_DIMENSIONS};
use crate::corpus;

#[derive(Debug, thiserror::Error)]
pub(super) enum Problem {
    #[error("{0}: {1}")]
    At(usize, Box<Problem>),
    #[error(transparent)]
    Source(#[from] corpus::Problem),
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("there are no vectors in this file\nhelp: give a GloVe, word2vec or fastText file")]
    Empty,
    #[error("the file ends too soon\nhelp: was its download or copy cut short?")]
    CutShort,
    #[error("the file is damaged: {0}\nhelp: make or fetch it again")]
    Damaged(&'static str),
    #[error(
        "this is version {0} of fastText's format, but only 11 and 12 can be read\nhelp: use the model's .vec file"
    )]
    Version(usize),
    #[error(
        "this fastText model is quantised\nhelp: use the .bin or .vec file that it was made from"
    )]
    Quantised,
    #[error(
        "this is neither text nor word2vec's or fastText's binary format\nhelp: unpack it if it is an archive; \
         from gensim, save with `save_word2vec_format` or `save_facebook_model`"
    )]
    Unknown,
    #[error(
        "vectors may have 1 to {MAX_DIMENSIONS} numbers, not {0}\nhelp: is this a file of word vectors?"
    )]
    Dimensions(usize),
    #[error(
        "this line is longer than 1 MiB\nhelp: each word and its numbers belong on a line of their own"
    )]
    LongLine,
    #[error(
        "this line does not end in numbers\nhelp: each line is a word and its numbers, with spaces or tabs between \
         them and a point for decimals, and no title above"
    )]
    NoNumbers,
    #[error(
        "this row has {found} numbers, but the first line calls for {expected}\n\
         help: mend or remove the row; if a word ends in a number, join its parts with _"
    )]
    Width { expected: usize, found: usize },
    #[error(
        "found `{0}` where a number belongs\nhelp: is the row short of numbers? Decimals take a point, as in 0.25"
    )]
    NotNumber(String),
    #[error(
        "this row holds NaN or infinity\nhelp: the run that made it diverged; train again with a lower learning rate"
    )]
    NotFinite,
    #[error(
        "the first line announces {announced} words, but there are {found}\n\
         help: if the file is whole, correct or delete its first line"
    )]
    Count { announced: usize, found: usize },
}

impl Problem {
    pub fn at(self, line: usize) -> Self {
        Self::At(line, Box::new(self))
    }
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::CutShort,
            _ => Self::Source(error.downcast().unwrap_or_else(corpus::Problem::Io)),
        }
    }
}
