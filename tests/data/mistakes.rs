//! A faulty file gets its line, the cause and a fix; a broken label leaves its token unlabelled.

use nishan::corpus::{ReadOptions, Warning};
use proptest::prelude::*;

use crate::{gzip, read, refusal, seeded, shown, try_read};

#[test]
fn broken_labels_are_neither_guessed_nor_classes() {
    let file = "a\tB-GPE\nb\t-NEL\nc\tP-PERSON\nd\tB-OT\"\ne\tGPE\nf\t_\ng\t?\n".to_owned()
        + &"h\tO\n".repeat(6);
    let corpus = read(file.clone());
    assert!(shown(&corpus).starts_with("a/B-GPE b/_ c/_ d/_ e/_ f/_ g/_ h/O"));
    assert_eq!(corpus.kinds(), ["GPE"]);
    assert_eq!(
        shown(&read("a B-PERSON\nb GPE\nc P-PERSON\nd O\n")),
        "a/B-PERSON b/_ c/_ d/O"
    );
    let [Warning::BrokenLabels { count: 4, first }] = &corpus.warnings[..] else {
        panic!("{:?}", corpus.warnings)
    };
    assert_eq!(
        first
            .iter()
            .map(|(place, _)| place.line)
            .collect::<Vec<_>>(),
        [2, 3, 4, 5]
    );

    let error = try_read(
        file,
        &ReadOptions {
            strict: true,
            ..ReadOptions::default()
        },
    )
    .unwrap_err();
    assert!(
        error
            .to_string()
            .starts_with("file:2: \"-NEL\" is not a valid label"),
        "{error}"
    );
}

#[test]
fn faults_are_named_with_their_line_and_a_fix() {
    let good = "{\"tokens\":[\"a\"],\"tags\":[\"O\"]}\n";
    let cases: Vec<(Vec<u8>, &str)> = vec![
        (
            "a\tN\tO\nb\tN\tO\nc\tN\n".into(),
            "file:3: this row has 2 columns, but the other rows have 3",
        ),
        (
            "a\tO\nb\tO\n\n#tag\n".into(),
            "file:4: this row has 1 column,",
        ),
        (
            "a\tO\nb\tO\nNew York\n".into(),
            "file:3: this row has 1 column,",
        ),
        (
            "a O\nb O\nNew York B-LOC\n".into(),
            "file:3: this row has 3 columns",
        ),
        ("a\tO\n\tO\n".into(), "file:2: this row has no word"),
        (
            "word,tag\na,O\n\",O\nb,O\n\",O\n".into(),
            "file:3: a quoted word runs past",
        ),
        (
            "word,tag\na,O\n,,O\nb,O\n".into(),
            "file:3: this row has 3 columns",
        ),
        (
            b"a\tO\r\n\r\ncaf\xe9\tO\r\n".into(),
            "file:3: this line has bytes that are not valid UTF-8",
        ),
        (b"a\0\t\0O\0\n\0".into(), "file:1: this line has a NUL byte"),
        (
            gzip(b"a\tO\nb\tO\n")[..16].into(),
            "file: the gzip data is damaged",
        ),
        ("\n\n".into(), "file: there are no tokens"),
        ("word,tag\n".into(), "file: there are no tokens"),
        (
            "word,tag\nAl,B-PER\nb,\nc,\nd,\n".into(),
            "file: most rows have an empty label",
        ),
        ("just\nwords\n".into(), "file: found no column of labels"),
        (
            "Some running text.\nIt has no labels at all.\nNone here.\n".into(),
            "file: this looks like running text",
        ),
        (
            format!("{good}{{\"tokens\":[\"a\"],\n").into(),
            "file:2: this line cannot be read as JSON",
        ),
        (
            format!("{good}{{\"tokens\":[\"a\"]}}").into(),
            "file:2: this record has no \"tags\"",
        ),
        (
            r#"{"tokens":["a","b"],"tags":["O"]}"#.into(),
            "file:1: there are 2 tokens, but \"tags\" has 1",
        ),
        (
            r#"{"tokens":["a"],"ner_tags":[0]}"#.into(),
            "file: \"ner_tags\" holds numbers",
        ),
        (format!("[{good}]").into(), "file: this is a JSON array"),
        (
            r#"["Al ran",{"entities":[[0,2,"PER"]]}]"#.into(),
            "file: this is a JSON array",
        ),
        (
            "text,tags\nAl left Huế,B-PER O B-LOC\n".into(),
            "file:2: this cell has the labels of a whole sentence",
        ),
        (
            r#"{"text":"in Karachi","spans":[[3,7,"LOC"]]}"#.into(),
            "file:1: the span 3..7 cuts the token \"Karachi\"",
        ),
        (
            r#"{"text":"in Huế","spans":[[3,8,"LOC"]]}"#.into(),
            "file:1: the span 3..8 runs past the text",
        ),
        (
            r#"{"text":"a b c","spans":[[0,3,"X"],[2,5,"Y"]]}"#.into(),
            "file:1: the span 2..5 overlaps the span 0..3",
        ),
    ];
    for (file, expected) in cases {
        let message = refusal(file);
        assert!(
            message.starts_with(expected) && message.contains("\nhelp: "),
            "{expected}: {message}"
        );
    }
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn any_file_is_read_whole_or_refused_with_help(
        file in r##"(a|é|O|B-X|I-X|[12]|word|tag|[-_#.?'"<>,;= \t\r]|\t|\n|\n|<s>|\{"tokens":\[|"a"|\],"tags":\[|\]\}){0,30}"##,
    ) {
        match try_read(file, &ReadOptions::default()) {
            Ok(corpus) => for sentence in &corpus.sentences {
                prop_assert!(!sentence.is_empty());
                prop_assert!(sentence.words().all(|word| !word.is_empty()));
            },
            Err(error) => prop_assert!(error.to_string().starts_with("file") && error.to_string().contains("\nhelp: ")),
        }
    }
}
