//! Any bytes are refused, or give a corpus that can be checked, encoded, scored and written in
//! every format.

#![no_main]

use std::io::{Cursor, sink};

use nishan::corpus::{
    Corpus, Format, Index, InnerScheme, ReadOptions, Reader, Scheme, TagSet, UNLABELLED, Writer,
};
use nishan::score::{Mode, evaluate};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let options = ReadOptions {
        keep_rows: true,
        ..ReadOptions::default()
    };
    let Ok(corpus) = Corpus::from_reader(Reader::from_bytes(
        "file",
        Cursor::new(bytes.to_vec()),
        &options,
    )) else {
        return;
    };
    assert!(
        corpus
            .sentences
            .iter()
            .flat_map(|sentence| sentence.words())
            .all(|word| !word.is_empty())
    );
    assert_eq!(Index::new(&corpus).audit().tokens, corpus.tokens());

    let tags = TagSet::new(&corpus, InnerScheme::Bioes);
    assert!(
        corpus
            .sentences
            .iter()
            .flat_map(|one| tags.encode(one))
            .flatten()
            .all(|tag| (tag as usize) < tags.len())
    );
    if !tags.is_empty() {
        assert_eq!(
            serde_json::from_str::<TagSet>(&serde_json::to_string(&tags).unwrap()).unwrap(),
            tags
        );
    }

    let own: Vec<Vec<_>> = corpus
        .sentences
        .iter()
        .map(|one| {
            one.labels()
                .map(|label| label.unwrap_or(UNLABELLED))
                .collect()
        })
        .collect();
    let report = evaluate(&corpus.sentences, &own, Mode::Conlleval).unwrap();
    assert_eq!(report.counts.correct, report.counts.gold);

    let sentences: Vec<_> = corpus.sentences.iter().collect();
    for format in [
        Format::Columns,
        Format::Conllu,
        Format::Csv,
        Format::Jsonl,
        Format::Spans,
    ] {
        for scheme in [None, Some(Scheme::Bilou)] {
            let _ = Writer::new(&corpus, format, scheme)
                .and_then(|writer| writer.write(&mut sink(), &sentences));
        }
    }
});
