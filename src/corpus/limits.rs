//! Bounds on input, set well above real use. Below them, time and memory grow linearly.

/// Bytes in a line. A line of JSON holds a whole sentence or document.
pub const LINE_BYTES: usize = 8 << 20;
/// Bytes in a token.
pub const TOKEN_BYTES: usize = 64 << 10;
/// Tokens in a sentence.
pub const SENTENCE_TOKENS: usize = 100_000;
/// Bytes in a sentence, with the comments and blank lines around it.
pub const SENTENCE_BYTES: usize = 32 << 20;
/// Sentences in a corpus that is held in memory.
pub const CORPUS_SENTENCES: usize = 10_000_000;
/// Tokens in a corpus that is held in memory.
pub const CORPUS_TOKENS: usize = 200_000_000;
/// Columns in a row.
pub const COLUMNS: usize = 1_000;
/// Bytes in a label.
pub const LABEL_BYTES: usize = 256;
/// Different labels in a corpus.
pub const LABELS: usize = 5_000;
/// How many times its own size a gzip file may unpack to. Text unpacks to 3 to 10 times.
pub const GZIP_RATIO: u64 = 100;
/// Unpacked bytes that any gzip file is allowed, whatever its ratio.
pub const GZIP_ALLOWANCE: u64 = 8 << 20;
