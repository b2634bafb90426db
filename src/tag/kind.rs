//! Telling from its start what kind of input a file is.

use std::io::{self, Cursor, Read};

use crate::corpus::{self, Bytes, Format, ReadOptions, has_token_rows};
use crate::model::Model;

/// How much of the input is looked at.
const SAMPLE: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Kind {
    /// Running text
    Text,
    /// A token a row, in any layout that `train` reads
    Columns,
    /// An object a line, with "text" or "tokens"
    Jsonl,
}

/// The kind of the file called `name`, and all of its `bytes` again. It is text unless something shows otherwise.
pub fn recognise(model: &Model, name: &str, mut bytes: Bytes, options: &ReadOptions) -> io::Result<(Kind, Bytes)> {
    let describes_rows = options.format.is_some()
        || options.separator.is_some()
        || options.word_column.is_some()
        || options.label_column.is_some();
    if describes_rows {
        return Ok((Kind::Columns, bytes));
    }
    let is_tag = |cell: &str| model.tags().is_plain() && model.tags().kinds().iter().any(|tag| tag == cell);
    let are_rows = |lines: &str| has_token_rows(lines, options, is_tag);
    let mut start = Vec::new();
    // A live pipe may be waiting for its answer, so more is asked of it only while its one line could be a row.
    let sample = loop {
        let has_ended = read_some(&mut bytes, &mut start)? == 0;
        let sample = lines_of(&start, options);
        let is_open = sample.trim().is_empty() || (sample.trim().lines().count() == 1 && are_rows(&sample.repeat(2)));
        if has_ended || !is_open || starts_object(&sample) {
            break sample;
        }
    };
    let kind = match Format::from_name(name) {
        _ if starts_object(&sample) => Kind::Jsonl,
        Some(Format::Jsonl) => Kind::Jsonl,
        Some(_) => Kind::Columns,
        None if !options.input_columns.is_empty() || are_rows(&sample) => Kind::Columns,
        None => Kind::Text,
    };
    Ok((kind, Box::new(Cursor::new(start).chain(bytes))))
}

/// Appends what one read gives, up to the size of a sample. Returns how many bytes that was.
fn read_some(bytes: &mut Bytes, start: &mut Vec<u8>) -> io::Result<usize> {
    let mut block = vec![0; SAMPLE - start.len()];
    let count = if block.is_empty() { 0 } else { bytes.read(&mut block)? };
    start.extend(&block[..count]);
    Ok(count)
}

/// The text of `start`, with `\n` after each line. It may stop anywhere; real faults are reported when the input is read.
fn lines_of(start: &[u8], options: &ReadOptions) -> String {
    let mut text = Vec::new();
    let unpacked = corpus::unpack(Box::new(Cursor::new(start.to_vec())), options.encoding);
    let _ = unpacked.map(|bytes| bytes.take(SAMPLE as u64).read_to_end(&mut text));
    String::from_utf8_lossy(&text).replace("\r\n", "\n").replace('\r', "\n") + "\n"
}

fn starts_object(sample: &str) -> bool {
    sample.trim_start().strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with('"'))
}
