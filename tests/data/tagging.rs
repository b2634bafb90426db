//! Writing a file again with predictions, and reading those predictions back.

use std::io::{self, Cursor, Read};

use nishan::corpus::{ReadOptions, Reader, Sentence, Splitter, write_tagged};

use crate::{read, try_read};

/// `file` with `label` predicted for every token.
fn tagged(file: &str, input_columns: &[usize], label: &str) -> String {
    let mut out = Vec::new();
    let options = ReadOptions::default().for_tagging(input_columns);
    let reader = Reader::from_bytes("file", Cursor::new(file.to_owned()), &options);
    for sentence in reader.flat_map(|text| Splitter::default().split(text.unwrap())) {
        write_tagged(&mut out, &sentence, &vec![label; sentence.len()]).unwrap();
    }
    String::from_utf8(out).unwrap()
}

#[test]
fn rows_are_echoed_with_the_label_appended() {
    for (file, expected) in [
        (
            "a\nbắt chuyện\n\n#tag\n",
            "a\tX\nbắt chuyện\tX\n\n#tag\tX\n",
        ),
        (
            "-DOCSTART- O\n\ne\u{301}  O\n\n\nb b-x \n# end = 1\n",
            "-DOCSTART- O\n\ne\u{301}  O X\n\n\nb b-x X\n# end = 1\n",
        ),
        ("<s>\na\tN\t-NEL\n</s>\n", "<s>\na\tN\t-NEL\tX\n</s>\n"),
        (
            "Title;;\nword;tag;note\n\"a;\";O;\n;;\nb;O;n\n",
            "Title;;\nword;tag;note;predicted\n\"a;\";O;;X\n;;\nb;O;n;X\n",
        ),
        (
            "{\"id\": 1, \"tokens\": [\"a\"]}\n",
            "{\"id\": 1, \"tokens\": [\"a\"],\"predicted\":[\"X\"]}\n",
        ),
        (
            "{\"text\":\"a b\"}\n",
            "{\"text\":\"a b\",\"predicted\":[\"X\",\"X\"]}\n",
        ),
        ("", ""),
    ] {
        assert_eq!(tagged(file, &[], "X"), expected);
    }
    assert_eq!(
        tagged("word,pos\na,N\n", &[2], "-LRB-"),
        "word,pos,predicted\na,N,'-LRB-\n"
    );
    let mut out = Vec::new();
    write_tagged(&mut out, &Sentence::from_words(["a"]), &["O"]).unwrap();
    assert_eq!(out, b"a\tO\n\n");
}

#[test]
fn a_column_that_the_model_reads_is_input_and_must_be_there() {
    let corpus = try_read("a\tN\nb\tV\n", &ReadOptions::default().for_tagging(&[2])).unwrap();
    assert_eq!(
        (
            corpus.sentences[0].column(1, 2),
            corpus.sentences[0].label(1)
        ),
        (Some("V"), None)
    );
    let error = try_read("a\nb\n", &ReadOptions::default().for_tagging(&[2])).unwrap_err();
    assert!(
        error.to_string().contains("there is no column 2"),
        "{error}"
    );
}

#[test]
fn scoring_finds_the_appended_labels_and_not_the_echoed_gold() {
    for (gold, label) in [
        ("a B-X\nb O\n", "O"),
        ("a NOUN\nb VERB\n", "ADJ"),
        ("a PERSON\nb O\nc O\n", "CITY"),
        ("a\tN\tB-NP\tB-X\tO\nb\tN\tI-NP\tI-X\tB-Y\n", "O"),
        ("1\ta\tB-X\tB-X#O\tme\n2\tb\tO\tO#O\tme\n", "B-Y"),
        (
            "1-2\tab\t_\t_\t_\t_\t_\t_\t_\t_\n1\ta\ta\tNOUN\tN\t_\t0\troot\t_\t_\n",
            "ADJ",
        ),
        ("tag,word\nB-X,a\nO,b\n", "O"),
        (
            "{\"tokens\":[\"a\",\"b\"],\"tags\":[\"B-X\",\"O\"]}\n",
            "B-Y",
        ),
        ("{\"text\":\"a b\",\"label\":[[0,1,\"X\"]]}\n", "O"),
    ] {
        let corpus = read(gold);
        let once = tagged(gold, &[], label);
        for (file, beside) in [
            (&once, false),
            (&once, true),
            (&tagged(&tagged(gold, &[], "B-OLD"), &[], label), false),
        ] {
            let options = ReadOptions {
                labels: corpus.predicted_labels(beside),
                ..ReadOptions::default()
            };
            let predictions =
                try_read(file.clone(), &options).unwrap_or_else(|error| panic!("{error}\n{file}"));
            let is_predicted = |found: Option<&str>| {
                found.is_some_and(|found| found == label || found == format!("I-{label}"))
            };
            assert!(
                predictions.tokens() == corpus.tokens()
                    && predictions.sentences[0].labels().all(is_predicted),
                "{file}"
            );
        }
    }
}

/// Fails where a program at the other end of a pipe would wait for its answer.
struct Waiting;

impl Read for Waiting {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::ErrorKind::WouldBlock.into())
    }
}

#[test]
fn standard_input_hands_over_each_sentence_without_waiting_for_the_next() {
    let pipe = "Hello\nthere\n\n"
        .as_bytes()
        .chain("Dr\n.\nWho\n\n".as_bytes())
        .chain(Waiting);
    let reader = Reader::from_bytes(
        "standard input",
        pipe,
        &ReadOptions::default().for_tagging(&[]),
    );
    assert_eq!(
        reader
            .map(|text| text.ok().map(|text| text.token_count()))
            .collect::<Vec<_>>(),
        [Some(2), Some(3), None]
    );
}
