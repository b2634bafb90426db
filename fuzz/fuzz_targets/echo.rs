//! Any bytes can be streamed for tagging, and read as predictions, without a panic. Every token gets its label.

#![no_main]

use std::io::Cursor;

use nishan::corpus::{Labels, ReadOptions, Reader, Spelling, write_tagged};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let read = |options: ReadOptions| Reader::from_bytes("file.csv", Cursor::new(bytes.to_vec()), &options).flatten();
    for sentence in read(ReadOptions::default().for_tagging(&[])) {
        let mut out = Vec::new();
        write_tagged(&mut out, &sentence, &vec!["B-MARK"; sentence.len()]).unwrap();
        assert!(String::from_utf8(out).unwrap().matches("B-MARK").count() >= sentence.len());
    }
    let predicted = |spelling| Labels::Predicted { spelling, gold_layout: Some((3, 2)) };
    for labels in [Labels::BesidePredictions, predicted(None), predicted(Some(Spelling::default()))] {
        assert!(read(ReadOptions { labels, ..ReadOptions::default() }).all(|sentence| !sentence.is_empty()));
    }
});
