//! The start of a file, by which its format is recognised.

use std::io::{self, Cursor, Read};

use encoding_rs::Encoding;

use super::lines::{Bytes, unpack};
use crate::corpus::{Format, ReadOptions};

/// How much [`peek`] looks at.
const PEEK_BYTES: usize = 64 << 10;

pub struct Head<'a> {
    pub name: &'a str,
    /// The first lines, each with `\n` after it. The last may be cut short.
    pub sample: &'a str,
    pub options: &'a ReadOptions,
    /// The caller takes raw text too, which can look like anything, so another format needs firmer
    /// evidence.
    pub may_be_raw: bool,
}

impl Head<'_> {
    /// The format that the file's name suggests.
    pub fn suggested(&self) -> Option<Format> {
        Format::from_name(self.name)
    }
}

/// A sample of `bytes`, and all of them again. It has what one read gives, and more while it
/// `needs_more`.
pub fn peek(
    mut bytes: Bytes,
    encoding: Option<&'static Encoding>,
    needs_more: impl Fn(&str) -> bool,
) -> io::Result<(String, Bytes)> {
    let mut start = Vec::new();
    loop {
        let has_ended = read_some(&mut bytes, &mut start)? == 0;
        let sample = lines_of(&start, encoding);
        if has_ended || !needs_more(&sample) {
            return Ok((sample, Box::new(Cursor::new(start).chain(bytes))));
        }
    }
}

/// Appends what one read gives, up to the size of a sample. Returns how many bytes that was.
fn read_some(bytes: &mut Bytes, start: &mut Vec<u8>) -> io::Result<usize> {
    let mut block = vec![0; PEEK_BYTES - start.len()];
    let count = if block.is_empty() {
        0
    } else {
        bytes.read(&mut block)?
    };
    start.extend(&block[..count]);
    Ok(count)
}

/// The text of `start`, with `\n` after each line. It may stop anywhere; real faults are reported
/// when the input is read.
fn lines_of(start: &[u8], encoding: Option<&'static Encoding>) -> String {
    let mut text = Vec::new();
    let unpacked = unpack(Box::new(Cursor::new(start.to_vec())), encoding);
    let _ = unpacked.map(|bytes| bytes.take(PEEK_BYTES as u64).read_to_end(&mut text));
    String::from_utf8_lossy(&text)
        .replace("\r\n", "\n")
        .replace('\r', "\n")
        + "\n"
}
