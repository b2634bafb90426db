//! From bytes to numbered lines, a block at a time.

use std::io::{self, BufRead, BufReader, Read, Take};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use memchr::{memchr, memchr_iter, memrchr2};

use crate::corpus::{Problem, limits};

pub type Bytes = Box<dyn Read + Send>;

const BLOCK: usize = 64 << 10;
/// How much of a file is looked at to recognise its layout.
const SAMPLE: usize = 1 << 20;

/// Undoes gzip, and turns text in `encoding` or with a byte-order mark into UTF-8. Other bytes pass
/// unchanged.
pub fn unpack(source: Bytes, encoding: Option<&'static Encoding>) -> Result<Bytes, Problem> {
    decode(source, encoding, true)
}

fn decode(
    source: Bytes,
    encoding: Option<&'static Encoding>,
    strips_mark: bool,
) -> Result<Bytes, Problem> {
    let mut source = BufReader::with_capacity(BLOCK, source);
    let source: Bytes = match source.fill_buf().map_err(Problem::Io)? {
        [0x1f, 0x8b, ..] => Box::new(Unpacker {
            decoder: MultiGzDecoder::new(source.take(u64::MAX)),
            unpacked: 0,
        }),
        _ => Box::new(source),
    };
    let mut decoder = DecodeReaderBytesBuilder::new();
    Ok(Box::new(
        decoder
            .encoding(encoding)
            .bom_override(true)
            .utf8_passthru(true)
            .strip_bom(strips_mark)
            .build(source),
    ))
}

/// Checked UTF-8 lines, whatever their line ends.
pub struct Lines {
    source: Bytes,
    encoding: Option<&'static Encoding>,
    /// Whole lines, each ending in `\n`. Those before `at` have been handed out.
    text: String,
    at: usize,
    /// The start of a line whose end has not been read yet.
    partial: Vec<u8>,
    ended: bool,
    is_verbatim: bool,
    /// The number of the line last handed out, or after an error of the line at fault.
    pub number: u64,
}

impl Lines {
    pub fn new(source: Bytes, encoding: Option<&'static Encoding>) -> Result<Self, Problem> {
        Self::open(source, encoding, false)
    }

    /// For [`next_block`](Self::next_block): line ends and a UTF-8 byte-order mark stay as they
    /// are.
    pub fn verbatim(source: Bytes, encoding: Option<&'static Encoding>) -> Result<Self, Problem> {
        Self::open(source, encoding, true)
    }

    fn open(
        source: Bytes,
        encoding: Option<&'static Encoding>,
        is_verbatim: bool,
    ) -> Result<Self, Problem> {
        let encoding = encoding.filter(|&encoding| encoding != UTF_8);
        let source = decode(source, encoding, !is_verbatim)?;
        let text = String::new();
        Ok(Self {
            source,
            encoding,
            text,
            at: 0,
            partial: Vec::new(),
            ended: false,
            is_verbatim,
            number: 0,
        })
    }

    /// The first lines, which [`next`](Self::next) will still hand out. A `live` source may be
    /// waiting for an answer, so the sample stops where a read ends with a whole sentence.
    pub fn sample(&mut self, live: bool) -> Result<&str, Problem> {
        let whole_sentence = |text: &str| {
            (text.ends_with("\n\n")
                && text
                    .lines()
                    .any(|line| !line.trim().is_empty() && !line.starts_with(['#', '-', '<'])))
                || (text.starts_with("{\"") && text.ends_with("}\n"))
        };
        while !self.ended
            && self.text.len() < SAMPLE
            && !(live && self.partial.is_empty() && whole_sentence(&self.text))
        {
            self.fill()?;
        }
        Ok(&self.text)
    }

    /// The next line, without its line end.
    #[inline]
    #[allow(
        clippy::should_implement_trait,
        reason = "an iterator cannot lend its own buffer"
    )]
    pub fn next(&mut self) -> Result<Option<&str>, Problem> {
        if !self.refill()? {
            return Ok(None);
        }
        let rest = &self.text[self.at..];
        let end = memchr(b'\n', rest.as_bytes()).expect("the text ends with a line end");
        self.at += end + 1;
        self.number += 1;
        Ok(Some(&rest[..end]))
    }

    /// All the whole lines that have arrived, with their line ends.
    pub fn next_block(&mut self) -> Result<Option<&str>, Problem> {
        if !self.refill()? {
            return Ok(None);
        }
        let block = &self.text[std::mem::replace(&mut self.at, self.text.len())..];
        self.number += memchr_iter(b'\n', block.as_bytes()).count() as u64;
        Ok(Some(block))
    }

    /// Whether there is another line.
    #[inline]
    fn refill(&mut self) -> Result<bool, Problem> {
        while self.is_drained() && !self.ended {
            self.text.clear();
            self.at = 0;
            self.fill()?;
        }
        Ok(!self.is_drained())
    }

    /// Whether the source has no more bytes.
    pub fn has_ended(&self) -> bool {
        self.ended
    }

    /// Whether the next line takes another read.
    #[inline]
    pub fn is_drained(&self) -> bool {
        self.at == self.text.len()
    }

    #[cold]
    fn fill(&mut self) -> Result<(), Problem> {
        let old = self.partial.len();
        self.partial.resize(old + BLOCK, 0);
        let read = loop {
            match self.source.read(&mut self.partial[old..]) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => {
                    break result.map_err(|error| error.downcast().unwrap_or_else(Problem::Io))?;
                }
            }
        };
        self.partial.truncate(old + read);
        self.ended = read == 0;
        if self.ended && old > 0 {
            self.partial.push(b'\n');
        }
        // A carriage return at the end of a block may be the first half of a line end.
        let fresh = &self.partial[old..];
        let settled = fresh
            .iter()
            .rposition(|&byte| byte != b'\r')
            .map_or(0, |last| last + 1);
        let first_end = memchr::memchr2(b'\n', b'\r', &fresh[..settled]).unwrap_or(fresh.len());
        if old + first_end > limits::LINE_BYTES {
            return Err(self.fault_after("", Problem::LongLine));
        }
        let Some(last_end) = memrchr2(b'\n', b'\r', &fresh[..settled]) else {
            return Ok(());
        };
        let mut bytes = std::mem::take(&mut self.partial);
        self.append(&bytes[..=old + last_end])?;
        bytes.drain(..=old + last_end);
        self.partial = bytes;
        Ok(())
    }

    fn append(&mut self, bytes: &[u8]) -> Result<(), Problem> {
        let bad_bytes = Problem::BadBytes(self.encoding.unwrap_or(UTF_8).name());
        let text = match simdutf8::compat::from_utf8(bytes) {
            Ok(text) => text,
            Err(error) => {
                return Err(self.fault_after(
                    &String::from_utf8_lossy(&bytes[..error.valid_up_to()]),
                    bad_bytes,
                ));
            }
        };
        if let Some(at) = memchr(0, bytes) {
            return Err(self.fault_after(&text[..at], Problem::Nul));
        }
        // The decoder puts a replacement character for bytes that the named encoding does not have.
        if let Some(at) = self
            .encoding
            .and_then(|_| text.find(char::REPLACEMENT_CHARACTER))
        {
            return Err(self.fault_after(&text[..at], bad_bytes));
        }
        self.push(text);
        Ok(())
    }

    /// Appends `text`, with LF for CRLF, for CR, and for the CR CR LF of Python's csv module on
    /// Windows.
    fn push(&mut self, mut text: &str) {
        while let Some(at) = memchr(b'\r', text.as_bytes()).filter(|_| !self.is_verbatim) {
            self.text.push_str(&text[..at]);
            text = &text[at + 1..];
            if !text.starts_with('\n') && !text.starts_with("\r\n") {
                self.text.push('\n');
            }
        }
        self.text.push_str(text);
    }

    fn fault_after(&mut self, good: &str, problem: Problem) -> Problem {
        self.push(good);
        self.number += memchr_iter(b'\n', &self.text.as_bytes()[self.at..]).count() as u64 + 1;
        problem
    }
}

/// Unpacks gzip, and stops at data that unpacks to far more than any text does.
struct Unpacker {
    decoder: MultiGzDecoder<Take<BufReader<Bytes>>>,
    unpacked: u64,
}

impl Read for Unpacker {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self
            .decoder
            .read(buffer)
            .map_err(|error| io::Error::new(error.kind(), Problem::Gzip(error)))?;
        self.unpacked += read as u64;
        let packed = u64::MAX - self.decoder.get_ref().limit();
        if self.unpacked > limits::GZIP_ALLOWANCE.max(packed.saturating_mul(limits::GZIP_RATIO)) {
            return Err(io::Error::other(Problem::GzipRatio));
        }
        Ok(read)
    }
}

/// `line` without the byte-order mark that joining files leaves inside one. A token that is only
/// that mark stays.
#[inline]
pub fn without_stray_mark(line: &str) -> &str {
    line.strip_prefix('\u{feff}')
        .filter(|rest| !rest.starts_with([' ', '\t', ',', ';']))
        .unwrap_or(line)
}
