//! Any bytes can be streamed for tagging, and read as predictions, without a panic. Every token
//! gets its label.

#![no_main]

use std::io::Cursor;

use nishan::corpus::{Labels, ReadOptions, Reader, Spelling, Splitter, write_tagged};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let read = |options: ReadOptions| {
        let texts = Reader::from_bytes("file.csv", Cursor::new(bytes.to_vec()), &options).flatten();
        texts.flat_map(|text| Splitter::default().split(text))
    };
    for sentence in read(ReadOptions::default().for_tagging(&[])) {
        let mut out = Vec::new();
        write_tagged(&mut out, &sentence, &vec!["B-MARK"; sentence.len()]).unwrap();
        assert!(String::from_utf8(out).unwrap().matches("B-MARK").count() >= sentence.len());
    }
    for sentence in read(ReadOptions {
        kind: None,
        ..ReadOptions::default().for_tagging(&[])
    }) {
        assert_eq!(sentence.text().surface().offsets().len(), sentence.len());
        assert!(sentence.words().all(|word| !word.is_empty()));
    }
    let predicted = |spelling| Labels::Predicted {
        spelling,
        gold_layout: Some((3, 2)),
    };
    for labels in [
        Labels::BesidePredictions,
        predicted(None),
        predicted(Some(Spelling::default())),
    ] {
        assert!(
            read(ReadOptions {
                labels,
                ..ReadOptions::default()
            })
            .all(|sentence| !sentence.is_empty())
        );
    }
});
