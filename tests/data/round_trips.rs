//! What is written is read back the same.

use nishan::corpus::{Corpus, Format, ReadOptions, Scheme, Sentence, Writer};
use proptest::prelude::*;

use crate::{read, seeded, shown, try_read};

const FORMATS: [Format; 5] = [
    Format::Columns,
    Format::Conllu,
    Format::Csv,
    Format::Jsonl,
    Format::Spans,
];
const WORDS: &str =
    r##"[a-cé😀ب1]{1,3}|[-=+@'"#,;.<>_{\[\u{a0}]{1,4}|a b|<s>|B-X|word|tag|# a = b"##;

fn written(corpus: &Corpus, format: Format, scheme: Option<Scheme>) -> String {
    let mut out = Vec::new();
    Writer::new(corpus, format, scheme)
        .unwrap()
        .write(&mut out, &corpus.sentences.iter().collect::<Vec<_>>())
        .unwrap();
    String::from_utf8(out).unwrap()
}

fn with_rows(file: &str) -> Corpus {
    try_read(
        file,
        &ReadOptions {
            keep_rows: true,
            ..ReadOptions::default()
        },
    )
    .unwrap()
}

/// Two or more sentences with the given labels.
fn corpora(labels: &'static str) -> impl Strategy<Value = Corpus> {
    let sentence = prop::collection::vec((WORDS, labels), 1..6).prop_map(|tokens| {
        Sentence::labelled(
            tokens.iter().map(|token| &token.0),
            tokens.iter().map(|token| &token.1),
        )
    });
    prop::collection::vec(sentence, 2..5).prop_map(Corpus::from_sentences)
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn entities_survive_every_format_and_scheme(corpus in corpora("O|[BI]-(X|y-z)")) {
        let expected = shown(&read(written(&corpus, Format::Jsonl, Some(Scheme::Iob2))));
        for format in FORMATS {
            for scheme in [Scheme::Iob1, Scheme::Iob2, Scheme::Bioes, Scheme::Bilou, Scheme::Bmes] {
                let file = written(&corpus, format, Some(scheme));
                let back = read(written(&with_rows(&file), format, Some(Scheme::Iob2)));
                prop_assert_eq!(&shown(&back), &expected, "{}", file);
            }
        }
        let spans = |corpus: &Corpus| format!("{:?}", corpus.sentences.iter().map(|one| one.spans().collect()).collect::<Vec<Vec<_>>>());
        let in_bilou = read(written(&corpus, Format::Columns, Some(Scheme::Bilou)));
        prop_assert_eq!(spans(&in_bilou), spans(&corpus));
    }

    #[test]
    fn plain_tags_survive_every_format(corpus in corpora("NOUN|VERB|[,\"-]")) {
        for format in &FORMATS[..4] {
            let file = written(&corpus, *format, None);
            prop_assert_eq!(shown(&read(file.clone())), shown(&corpus), "{}", file);
        }
    }
}

#[test]
fn other_columns_and_unlabelled_tokens_survive() {
    let file = "Bank\tN\tB-NP\tB-ORG\tO\nHuế\tNp\tI-NP\tI-ORG\tB-LOC\n\nx\tV\tB-VP\t_\tO\n\n";
    for format in [Format::Csv, Format::Jsonl] {
        assert_eq!(
            written(
                &read(written(&read(file), format, None)),
                Format::Columns,
                None
            ),
            file
        );
    }
    assert_eq!(
        shown(&read(written(&read(file), Format::Spans, None))),
        "Bank/B-ORG Huế/I-ORG | x/_"
    );
}

#[test]
fn a_label_beside_an_unlabelled_word_survives_a_change_of_scheme() {
    let file = "Huế\tB-LOC\nx\t_\n\nShah\tB-PER\nLatif\tI-PER\ny\t_\n\nAli\tB-PER\nran\tO\n\n";
    let closed = written(&read(file), Format::Columns, Some(Scheme::Bioes));
    assert_eq!(closed, file.replace("Ali\tB", "Ali\tS"));
    assert_eq!(read(closed.clone()).scheme, Scheme::Bioes);
    assert_eq!(
        written(&read(closed), Format::Columns, Some(Scheme::Iob2)),
        file
    );
    let unmarked = read("a\tI-X\nb\tO\nc\t_\nd\tI-X\n");
    assert_eq!(
        shown(&read(written(
            &unmarked,
            Format::Columns,
            Some(Scheme::Iob2)
        ))),
        "a/B-X b/O c/_ d/B-X"
    );
}

#[test]
fn a_change_of_scheme_touches_only_the_labels() {
    let file =
        "# id = 1\n1\tZoe\u{308}\tb-per\tme\n2\tran\to\tme\n\n# id = 2\n1\tAl\tb-per\tyou\n\n";
    assert_eq!(
        written(&with_rows(file), Format::Columns, Some(Scheme::Bilou)),
        file.replace("b-per", "u-per")
    );
}

#[test]
fn a_spreadsheet_sees_text_and_no_formulas() {
    let words = ["=1+1", "+A1", "-", "@me", "'=x", "'s"];
    let file = written(
        &Corpus::from_sentences(vec![Sentence::labelled(words, ["O"; 6])]),
        Format::Csv,
        None,
    );
    let cells: Vec<_> = file
        .lines()
        .skip(1)
        .map(|row| row.split(',').nth(1).unwrap())
        .collect();
    assert_eq!(cells, ["'=1+1", "'+A1", "'-", "'@me", "''=x", "'s"]);
    assert!(read(file).sentences[0].words().eq(words));
}

#[test]
fn a_word_that_a_table_cannot_hold_is_refused() {
    let corpus = read(r#"{"tokens":["a\tb"],"tags":["O"]}"#);
    let error = Writer::new(&corpus, Format::Columns, None)
        .unwrap()
        .write(&mut Vec::new(), &[&corpus.sentences[0]]);
    assert!(
        error
            .unwrap_err()
            .to_string()
            .starts_with("file:1: \"a\\tb\"")
    );
}

#[test]
fn a_token_that_looks_quoted_survives_or_is_refused() {
    for file in ["\"\"\"\" O\nAli B-PER\n", "\",\" O\n\"a\" O\nAli B-PER\n"] {
        let records = read(written(&read(file), Format::Jsonl, None));
        for format in [Format::Columns, Format::Conllu, Format::Csv] {
            assert_eq!(
                shown(&read(written(&records, format, None))),
                shown(&read(file)),
                "{format:?}"
            );
        }
    }
    let spaced = Corpus::from_sentences(vec![Sentence::labelled(
        ["\"\"\"\"", "Hà Nội"],
        ["O", "B-LOC"],
    )]);
    let refusal = Writer::new(&spaced, Format::Columns, None)
        .unwrap()
        .write(&mut Vec::new(), &[&spaced.sentences[0]]);
    assert!(
        refusal
            .unwrap_err()
            .to_string()
            .contains("would not be read back")
    );
}
