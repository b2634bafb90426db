//! Reading, writing and scoring labelled files, through the library and through the binary.

mod commands;
mod formats;
mod limits;
mod mistakes;
mod published;
mod round_trips;
mod scoring;
mod tagging;
mod tags;
mod texts;

use std::io::Cursor;
use std::path::Path;

use assert_cmd::assert::Assert;
use nishan::corpus::{Corpus, Error, ReadOptions, Reader, Sentence};
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

fn try_read(bytes: impl Into<Vec<u8>>, options: &ReadOptions) -> Result<Corpus, Error> {
    Corpus::from_reader(Reader::from_bytes(
        "file",
        Cursor::new(bytes.into()),
        options,
    ))
}

#[track_caller]
fn read(bytes: impl Into<Vec<u8>>) -> Corpus {
    try_read(bytes, &ReadOptions::default()).unwrap_or_else(|error| panic!("{error}"))
}

/// The message with which reading fails.
#[track_caller]
fn refusal(bytes: impl Into<Vec<u8>>) -> String {
    try_read(bytes, &ReadOptions::default())
        .map(|corpus| shown(&corpus))
        .expect_err("a refusal")
        .to_string()
}

/// A corpus as `word/label word/label | word/label`.
fn shown(corpus: &Corpus) -> String {
    let token = |(word, label): (&str, Option<&str>)| format!("{word}/{}", label.unwrap_or("_"));
    let sentence = |sentence: &Sentence| {
        sentence
            .words()
            .zip(sentence.labels())
            .map(token)
            .collect::<Vec<_>>()
            .join(" ")
    };
    corpus
        .sentences
        .iter()
        .map(sentence)
        .collect::<Vec<_>>()
        .join(" | ")
}

/// A sentence with these labels, separated by spaces, on the words `w0`, `w1` and on.
fn sentence(labels: &str) -> Sentence {
    Sentence::labelled(
        (0..labels.split(' ').count()).map(|i| format!("w{i}")),
        labels.split(' '),
    )
}

/// Runs the binary in `folder`, with arguments separated by spaces.
fn engine(folder: &impl AsRef<Path>, arguments: &str, input: &str) -> Assert {
    assert_cmd::cargo::cargo_bin_cmd!("engine")
        .current_dir(folder)
        .args(arguments.split(' '))
        .write_stdin(input)
        .assert()
}

#[track_caller]
fn stdout(run: Assert) -> String {
    String::from_utf8(run.success().get_output().stdout.clone()).unwrap()
}

fn stderr(run: Assert) -> String {
    String::from_utf8(run.get_output().stderr.clone()).unwrap()
}

#[track_caller]
fn json(run: Assert) -> Value {
    serde_json::from_str(stdout(run).lines().last().unwrap()).unwrap()
}

fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(3),
        failure_persistence: None,
        ..Config::default()
    }
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    std::io::copy(
        &mut flate2::read::GzEncoder::new(bytes, flate2::Compression::default()),
        &mut packed,
    )
    .unwrap();
    packed
}
