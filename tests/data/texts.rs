//! The labelled text that every format is read into, and the sentences that the splitter makes of
//! it.

use std::io::Cursor;

use nishan::corpus::{CharSpan, Kind, LabelledText, Layer, ReadOptions, Reader, Splitter};

fn texts(file: &str, options: &ReadOptions) -> Vec<LabelledText> {
    Reader::from_bytes("file", Cursor::new(file.to_owned()), options)
        .map(Result::unwrap)
        .collect()
}

/// As `tag` reads a file whose kind it is not told.
fn of_any_kind() -> ReadOptions {
    ReadOptions {
        kind: None,
        ..ReadOptions::default().for_tagging(&[])
    }
}

/// Each layer as `name: covered text/label, …`.
fn layers(text: &LabelledText) -> Vec<String> {
    let characters: Vec<char> = text.surface().string().chars().collect();
    let show_span = |span: &CharSpan| {
        let covered = String::from_iter(&characters[span.start..span.end]);
        format!("{covered}/{}", span.label.as_deref().unwrap_or("_"))
    };
    let show_layer = |layer: &Layer| {
        let spans: Vec<_> = layer.spans.iter().map(show_span).collect();
        format!("{}: {}", layer.name, spans.join(", "))
    };
    text.layers().iter().map(show_layer).collect()
}

#[test]
fn every_format_and_scheme_gives_the_same_string_and_spans() {
    for (file, name) in [
        ("Lê B-PER\nAn I-PER\nở O\nHuế B-LOC\n", "2"),
        ("Lê\tB-PER\nAn\tE-PER\nở\tO\nHuế\tS-LOC\n", "2"),
        ("word,ner\nLê,PER-B\nAn,PER-I\nở,O\nHuế,LOC-B\n", "ner"),
        (
            r#"{"tokens": ["Lê", "An", "ở", "Huế"], "tags": ["B-PER", "L-PER", "O", "U-LOC"]}"#,
            "tags",
        ),
        (
            r#"{"text": "Lê An ở Huế", "label": [[0, 5, "PER"], [8, 11, "LOC"]]}"#,
            "spans",
        ),
    ] {
        let [text] = &texts(file, &ReadOptions::default())[..] else {
            panic!("not one text: {file}")
        };
        assert_eq!(text.surface().string(), "Lê An ở Huế", "{file}");
        assert_eq!(
            text.surface().offsets(),
            [[0, 2], [3, 5], [6, 7], [8, 11]],
            "{file}"
        );
        assert_eq!(
            layers(text),
            [format!("{name}: Lê An/PER, Huế/LOC")],
            "{file}"
        );
    }
}

#[test]
fn nested_entities_unlabelled_tokens_and_plain_tags_are_spans_too() {
    let first = |file: &str| layers(&texts(file, &ReadOptions::default())[0]);
    let columns = "Bank\tB-ORG\tO\nof\tI-ORG\tO\nOman\tI-ORG\tB-LOC\nlent\t_\tO\n";
    assert_eq!(
        first(columns),
        ["2: Bank of Oman/ORG, lent/_", "3: Oman/LOC"]
    );
    let record = r#"{"text": "Bank  of Oman", "spans": [[0, 13, "ORG"], [9, 13, "LOC"]]}"#;
    assert_eq!(first(record), ["spans: Bank  of Oman/ORG, Oman/LOC"]);
    assert_eq!(
        first("big ADJ\nred ADJ\nbus NOUN\n"),
        ["2: big/ADJ, red/ADJ, bus/NOUN"]
    );
}

#[test]
fn the_splitter_cuts_a_string_and_keeps_given_tokens() {
    let cut = [["Ali", "left", "."], ["Sara", "came", "."]]
        .map(Vec::from)
        .to_vec();
    let given = vec![vec!["Ali", "left.", "Sara"]];
    for (file, kind, expected) in [
        ("Ali left. Sara came.\n", Kind::Text, &cut),
        (r#"{"text": "Ali left. Sara came."}"#, Kind::Jsonl, &cut),
        (
            r#"{"tokens": ["Ali", "left.", "Sara"]}"#,
            Kind::Jsonl,
            &given,
        ),
        ("Ali B-PER\nleft. O\nSara B-PER\n", Kind::Columns, &given),
    ] {
        let mut reader = Reader::from_bytes("file", file.as_bytes(), &of_any_kind());
        assert_eq!(reader.first_kind().unwrap(), kind, "{file}");
        let text = reader.next().unwrap().unwrap();

        let mut visited = Vec::new();
        Splitter::default().for_each_sentence(&text, |words| visited.push(words.to_vec()));
        assert_eq!(&visited, expected, "{file}");

        let sentences: Vec<_> = Splitter::default().split(text).collect();
        let words: Vec<Vec<&str>> = sentences
            .iter()
            .map(|sentence| sentence.words().collect())
            .collect();
        assert_eq!(&words, expected, "{file}");
    }
}

#[test]
fn the_keys_of_annotation_tools_count_only_without_text_and_tokens() {
    for record in [
        r#"{"content": "Ali left"}"#,
        r#"{"data": {"text": "Ali left"}}"#,
        r#"{"sentence": "s-12", "tokens": ["Ali", "left"]}"#,
        r#"{"text": "Ali left", "word": ["other"], "data": 1e400}"#,
    ] {
        assert_eq!(
            texts(record, &of_any_kind())[0].surface().string(),
            "Ali left",
            "{record}"
        );
    }
}
