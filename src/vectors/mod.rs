//! Word and character vectors, and the files they come in: GloVe, word2vec and fastText.

mod binary;
mod check;
mod fasttext;
mod file;
mod nearest;
mod ngrams;
mod problem;
mod rows;
mod table;
mod text;

pub(crate) use self::check::check_matrix;
pub use self::check::{Invalid, MAX_DIMENSIONS, MAX_WORD_BYTES};
pub use self::fasttext::{Architecture, Training};
pub use self::file::{Format, ReadError};
pub use self::ngrams::{MAX_BUCKETS, MAX_NGRAM, NGramHashing, NGrams};
pub use self::table::{Vectors, Words};
