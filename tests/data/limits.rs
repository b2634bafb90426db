//! Input at a limit is read, and input past it is refused, even when it has no end.

use std::io::{self, Cursor, Read};

use nishan::corpus::{ReadOptions, Reader, limits};

use crate::{gzip, read, refusal};

/// The same bytes over and over.
struct Endless(Cursor<Vec<u8>>);

impl Read for Endless {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.0.position() == self.0.get_ref().len() as u64 {
            self.0.set_position(0);
        }
        self.0.read(buffer)
    }
}

fn refusal_of_endless(start: &'static str, repeated: &[u8]) -> String {
    let endless = Endless(Cursor::new(repeated.repeat(1 + 10_000 / repeated.len())));
    let mut reader = Reader::from_bytes(
        "file",
        start.as_bytes().chain(endless),
        &ReadOptions::default(),
    );
    let error = reader.find_map(Result::err).unwrap().to_string();
    assert!(reader.next().is_none());
    error
}

#[test]
fn endless_input_is_refused() {
    for (start, repeated, expected) in [
        ("a\tO\n", "x", "file:2: this line is over the limit"),
        ("", "\r", "file:1: this line is over the limit"),
        ("", "a\tO\n", "file:100001: this sentence is over the limit"),
        ("", "\n", "the first megabyte has no tokens"),
        (
            "a\tO\n",
            "# comment = one more\n",
            "this sentence is over the limit",
        ),
        (
            "{\"tokens\":[\"a\"],\"tags\":[\"O\"]}\n",
            "{\"tokens\":[],\"tags\":[]}\n",
            "this sentence is over the limit",
        ),
    ] {
        let message = refusal_of_endless(start, repeated.as_bytes());
        assert!(message.contains(expected), "{repeated:?}: {message}");
    }
}

#[test]
fn a_gzip_bomb_is_refused() {
    let member = gzip(
        format!("{}\tO\n\n", "a".repeat(500))
            .repeat(2_000)
            .as_bytes(),
    );
    assert!(refusal_of_endless("", &member).contains("unpacks to over 100 times its size"));
}

#[test]
fn the_limits_are_exact() {
    let token = |bytes: usize| format!("{}\tO\n", "x".repeat(bytes));
    assert_eq!(
        read(token(limits::TOKEN_BYTES)).sentences[0].word(0).len(),
        limits::TOKEN_BYTES
    );
    assert!(refusal(token(limits::TOKEN_BYTES + 1)).starts_with("file:1: this token is over"));

    let sentence = |tokens: usize| format!("a\tO\n\nb\tO\n\n{}", "a\tO\n".repeat(tokens));
    assert_eq!(
        read(sentence(limits::SENTENCE_TOKENS)).sentences[2].len(),
        limits::SENTENCE_TOKENS
    );
    assert!(refusal(sentence(limits::SENTENCE_TOKENS + 1)).contains("this sentence is over"));

    let tags = |count: usize| {
        (0..count)
            .map(|tag| format!("a\tT{tag}\n"))
            .collect::<String>()
    };
    assert_eq!(read(tags(limits::LABELS)).kinds().len(), limits::LABELS);
    assert!(
        refusal(tags(limits::LABELS + 1)).starts_with("file:5001: there are more different labels")
    );

    let row = |columns: usize| "a\t".repeat(columns - 1) + "O\n";
    assert_eq!(
        read(row(limits::COLUMNS)).files[0].label_column,
        Some(limits::COLUMNS)
    );
    assert!(refusal(row(limits::COLUMNS + 1)).contains("over the limit of 1000 columns"));

    assert!(
        refusal(format!("a\t{}\n", "T".repeat(limits::LABEL_BYTES + 1)))
            .contains("this label is over")
    );
}

#[test]
fn a_long_sentence_stays_whole_whatever_its_punctuation() {
    let corpus = read(format!("{}\nlast\tO\n", "word\tO\n.\tO\n".repeat(2_500)));
    assert_eq!(
        corpus
            .sentences
            .iter()
            .map(|sentence| sentence.len())
            .collect::<Vec<_>>(),
        [5_000, 1]
    );
}
