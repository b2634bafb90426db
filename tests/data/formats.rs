//! Every layout, and every way of saving one, gives the same sentences.

use nishan::corpus::{Column, ReadOptions, Scheme, Warning, normalize};
use unicode_normalization::UnicodeNormalization;

use crate::{gzip, read, shown, try_read};

const CLEAN: &str =
    "Zoë\tB-PER\nLee\tI-PER\nran\tO\n.\tO\n\nIn\tO\nHuế\tB-LOC\n,\tO\nAl\tB-PER\n!\tO\n";
const MEANT: &str = "Zoë/B-PER Lee/I-PER ran/O ./O | In/O Huế/B-LOC ,/O Al/B-PER !/O";

/// The clean file with each row rewritten from its sentence number, token number, word and label.
fn laid_out(between: &str, row: impl Fn(usize, usize, &str, &str) -> String) -> String {
    let rows = |(sentence, text): (usize, &str)| -> String {
        let cells = text
            .lines()
            .map(|line| line.split_once('\t').unwrap())
            .enumerate();
        cells
            .map(|(i, (word, label))| row(sentence + 1, i + 1, word, label) + "\n")
            .collect()
    };
    CLEAN
        .split("\n\n")
        .enumerate()
        .map(rows)
        .collect::<Vec<_>>()
        .join(between)
}

#[track_caller]
fn assert_all_meant<T: Into<Vec<u8>>>(files: impl IntoIterator<Item = T>) {
    for file in files.into_iter().map(Into::into) {
        let found = try_read(file.clone(), &ReadOptions::default())
            .map(|corpus| shown(&corpus))
            .map_err(|error| error.to_string());
        assert_eq!(
            found.as_deref(),
            Ok(MEANT),
            "in\n{}",
            String::from_utf8_lossy(&file)
        );
    }
}

#[test]
fn the_way_of_saving_makes_no_difference() {
    let marked = format!("\u{feff}{CLEAN}");
    assert_all_meant([
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        [
            gzip(&marked.as_bytes()[..20]),
            gzip(&marked.as_bytes()[20..]),
        ]
        .concat(),
    ]);
    assert_all_meant(["\r\n", "\r", "\r\r\n", " \n", "\t\n"].map(|end| CLEAN.replace('\n', end)));
    assert_all_meant([
        marked,
        CLEAN.nfd().collect(),
        CLEAN.trim_end().to_owned(),
        CLEAN.replace("In", "\u{feff}In"),
    ]);
}

#[test]
fn the_way_of_typing_makes_no_difference() {
    assert_all_meant([
        CLEAN.replace('\t', " "),
        CLEAN.replace('\t', "   "),
        CLEAN.replace("ran\t", "ran "),
        CLEAN.replace("ran\t", "ran\t\t"),
        CLEAN
            .replace("Al\tB-PER", "Al\tb-per")
            .replace("ran\tO", "ran\to"),
        CLEAN
            .replace("B-LOC", "B_LOC")
            .replace("I-PER", " Ｉ－ＰＥＲ "),
        CLEAN.replace("\tO", "\t0"),
        format!("\n\n{}\n\n", CLEAN.replace("\n\n", "\n \n\t\n\u{a0}\n\n")),
        format!("Word\tTag\n{CLEAN}"),
        format!("لفظ\tLabel\n{CLEAN}"),
        format!(
            "My corpus, part 1\n\nTOKEN\tNER\n{}",
            CLEAN.replace("\n\n", "\n\nTOKEN\tNER\n")
        ),
        format!("# Exported: today\n# by me\n-DOCSTART-\tO\n\n{CLEAN}"),
    ]);
}

#[test]
fn column_layouts_are_recognised() {
    let vlsp = laid_out("</s>\n<s>\n", |_, _, word, label| {
        format!("{word}\tN\tB-NP\t{label}\tO")
    });
    assert_all_meant([
        laid_out("\n", |_, _, word, label| format!("{word} NN I-NP {label}")),
        laid_out("\n", |_, _, word, label| format!("{word} O O {label}")),
        laid_out("\n", |_, _, word, label| format!("{label}\t{word}")),
        laid_out("\n# id 7 domain=en\n", |_, _, word, label| {
            format!("{word} _ _ {label}")
        }),
        laid_out("\n# text = a\tb\n", |_, i, word, label| {
            format!("{i}\t{word}\t{label}\t{label}#O\tme")
        }),
        laid_out("", |_, i, word, label| format!("{i}\t{word}\t{label}")),
        laid_out("", |sentence, _, word, label| {
            format!("{sentence}\t{word}\t{label}")
        }),
        laid_out("\n", |_, i, word, label| {
            format!("{i}\t{word}\t_\t_\t_\t_\t0\t_\t_\tSpaceAfter=No|NER={label}")
        }),
        format!(
            "\u{feff}<title>A b.</title>\n<editor>C, 2016</editor>\n-DOCSTART-\n<s>\n{vlsp}</s>\n"
        )
        .replace('\n', "\r\n"),
    ]);
}

#[test]
fn spreadsheets_are_recognised() {
    let quoted = |word: &str| {
        if word == "," {
            "\",\"".to_owned()
        } else {
            word.to_owned()
        }
    };
    let first_only = |sentence: usize, i: usize| {
        if i == 1 {
            format!("Sentence: {sentence}")
        } else {
            String::new()
        }
    };
    let plain = laid_out(",\n", |_, _, word, label| {
        format!("{},{label}", quoted(word))
    });
    assert_all_meant([
        format!("Wort,Etikett\n{plain}"),
        format!("Report,\n,\nword,tag\n{plain},\n,\n"),
        plain,
        "sep=;\nTag;Word;Remarks\n".to_owned()
            + &laid_out(";;\n", |_, _, word, label| format!("{label};{word};")),
        "\"word\",\"tag\"\n".to_owned()
            + &laid_out("\"\",\"\"\n", |_, _, word, label| {
                format!("\"{word}\", \"{label}\"")
            }),
        "word\ttag\n".to_owned()
            + &laid_out("\t\n", |_, _, word, label| {
                format!("{}\t{label}", quoted(word))
            }),
        "Sentence #,Word,POS,Tag\n".to_owned()
            + &laid_out("", |sentence, i, word, label| {
                format!("{},{},X,{label}", first_only(sentence, i), quoted(word))
            }),
        "doc_id,sent_id,token,label,note\n".to_owned()
            + &laid_out("", |document, _, word, label| {
                format!("{document},1,{},{label},\"a\n\nb\"", quoted(word))
            }),
    ]);
}

#[test]
fn json_lines_are_recognised() {
    let first = r#""text":"Zoë Lee ran.""#;
    let second = r#""text":"In Huế, Al!""#;
    assert_all_meant([
        r#"{"id":1,"ner_tags":["B-PER","I-PER","O","O"],"pos":["N","N","V","."],"tokens":["Zoë","Lee","ran","."]}

           {"tokens":["In","Huế",",","Al","!"],"pos":["P","N",",","N","."],"ner_tags":["O","B-LOC","O","B-PER","O"]}"#
            .to_owned(),
        format!("{{{first},\"label\":[[0,8,\"PER\"]]}}\n{{{second},\"label\":[[8,10,\"PER\"],[3,6,\"LOC\"]]}}"),
        format!(
            "{{{first},\"spans\":[{}]}}\n{{\"data\":{{{second}}},\"annotations\":[{{\"result\":[{},{}]}}]}}",
            r#"{"start_offset":0,"end_offset":7,"label":"PER"},{"start":4,"end":7,"label":"NAME"}"#,
            r#"{"value":{"start":3,"end":6,"text":"Huế","labels":["LOC"]}}"#,
            r#"{"value":{"start":8,"end":10,"labels":["PER"]}}"#,
        ),
    ]);
}

#[test]
fn a_span_may_end_at_punctuation_inside_a_word() {
    let corpus = read(r#"{"text":"😀 New York-based","entities":[[2,10,"LOC"]]}"#);
    assert_eq!(shown(&corpus), "😀/O New/B-LOC York/I-LOC -based/O");
}

#[test]
fn awkward_tokens_are_kept() {
    let words = [
        "#tag",
        "#",
        "\u{a0}",
        " ",
        "Hà Nội",
        "\"",
        "<s>",
        "<b>",
        "# a = b",
        "{",
        "12",
        "O",
        "\u{feff}",
        "'-",
    ];
    let file: String = words
        .iter()
        .map(|word| format!("{word}\tB-X\n\n"))
        .collect();
    assert_eq!(
        read(file)
            .sentences
            .iter()
            .map(|sentence| sentence.word(0))
            .collect::<Vec<_>>(),
        words
    );
    assert_eq!(
        shown(&read("# # O\n#tag NN B-X\n, , O\n")),
        "#/O #tag/B-X ,/O"
    );
}

#[test]
fn conllu_gives_its_words_and_universal_tags() {
    let row =
        |id: &str, word: &str, tag: &str| format!("{id}\t{word}\tlemma\t{tag}\tx\t_\t_\t_\t_\t_\n");
    let file = [
        "# c\n".to_owned(),
        row("1-2", "del", "_"),
        row("1", "de", "ADP"),
        row("2", "el", "DET"),
        row("2.1", "e", "X"),
        row("3", ".", "_"),
    ];
    let corpus = read(file.concat());
    assert_eq!(
        (shown(&corpus).as_str(), corpus.scheme),
        ("de/ADP el/DET ./_", Scheme::Plain)
    );
    assert_eq!(
        [3, 4, 5].map(|number| corpus.sentences[0].column(0, number)),
        [Some("lemma"), None, None]
    );
}

#[test]
fn a_file_without_blank_lines_is_cut_at_final_punctuation_outside_entities() {
    assert_all_meant([CLEAN.replace("\n\n", "\n") + "\n\n"]);
    for stop in ["۔", "؟", "।", "。", "።", "։", "။", "...", "?!"] {
        assert_eq!(
            read(format!("a O\n{stop} O\nb O\n، O\nc O\n"))
                .sentences
                .len(),
            2,
            "{stop}"
        );
    }
    let corpus = read(
        "St B-LOC\n. I-LOC\nIves I-LOC\n\" O\nGo O\n! O\n\" O\n) O\n\" O\nInc B-ORG\n. I-ORG\nx _\n",
    );
    assert_eq!(
        shown(&corpus),
        "St/B-LOC ./I-LOC Ives/I-LOC \"/O Go/O !/O \"/O )/O | \"/O Inc/B-ORG ./I-ORG x/_"
    );
}

#[test]
fn label_columns_never_reach_a_model() {
    let file = "Bank\tN\tB-NP\tB-ORG\tO\nHuế\tNp\tI-NP\tI-ORG\tB-LOC\n";
    let columns = |options: &ReadOptions| {
        let corpus = try_read(file, options).unwrap();
        let cells = [2, 3, 4, 5].map(|number| corpus.sentences[0].column(1, number).unwrap_or("-"));
        (
            cells.join(" "),
            corpus.files[0].other_label_columns.clone(),
            shown(&corpus),
        )
    };
    assert_eq!(
        columns(&ReadOptions::default()),
        ("Np I-NP - -".into(), vec![5], "Bank/B-ORG Huế/I-ORG".into())
    );
    let nested = ReadOptions {
        label_column: Some(Column::Number(5)),
        ..ReadOptions::default()
    };
    assert_eq!(
        columns(&nested),
        ("Np I-NP - -".into(), vec![4], "Bank/O Huế/B-LOC".into())
    );
    for number in [4, 5] {
        let error = try_read(file, &ReadOptions::default().for_tagging(&[number])).unwrap_err();
        assert!(
            error
                .to_string()
                .contains(&format!("column {number} holds labels")),
            "{error}"
        );
    }
}

#[test]
fn plain_tags_in_another_case_merge_unless_both_are_common() {
    assert_eq!(read("a NOUN\nb noun\nc NOUN\n").kinds(), ["NOUN"]);
    let corpus = read("a Np\nb NP\n".repeat(30));
    assert_eq!(corpus.kinds(), ["NP", "Np"]);
    assert!(matches!(corpus.warnings[..], [Warning::KeptApart { .. }]));
}

#[test]
fn a_named_encoding_is_decoded() {
    let options = ReadOptions {
        encoding: Some(encoding_rs::WINDOWS_1256),
        ..ReadOptions::default()
    };
    assert_eq!(
        shown(&try_read(*b"\xd3\xe4\xcf\tB-LOC\n", &options).unwrap()),
        "سند/B-LOC"
    );
}

#[test]
fn line_ends_and_characters_may_straddle_the_blocks_that_are_read() {
    for shift in 1..12 {
        let corpus = read(format!(
            "{}\tO\r\n\r\n{}",
            "x".repeat(shift),
            "ếế\tO\r\n".repeat(9_000)
        ));
        assert_eq!(corpus.sentences.len(), 2);
        assert_eq!(
            corpus.sentences[1]
                .words()
                .filter(|&word| word == "ếế")
                .count(),
            9_000
        );
    }
}

#[test]
fn the_shortcuts_in_normalising_agree_with_full_composition() {
    for character in '\0'..'\u{20000}' {
        for text in [
            character.to_string(),
            format!("e{character}"),
            format!("ا{character}\u{64e}"),
        ] {
            assert_eq!(
                normalize(&text),
                text.nfc().collect::<String>(),
                "{character:?}"
            );
        }
    }
}

#[test]
fn plain_tags_are_found_before_the_words_and_before_a_constant_column() {
    let rows = |row: fn(usize, &str) -> String| {
        (0..60)
            .map(|i| row(i, ["NOUN", "VERB"][i % 2]))
            .collect::<String>()
    };
    let expected = shown(&read(rows(|i, tag| format!("w{i}\t{tag}\n"))));
    assert_eq!(
        shown(&read(rows(|i, tag| format!("{tag}\tw{i}\n")))),
        expected
    );
    assert_eq!(
        shown(&read(rows(|i, tag| format!("w{i}\t{tag}\tchecked\n")))),
        expected
    );
}

#[test]
fn a_row_after_a_tagged_token_is_no_header() {
    assert_eq!(
        shown(&read("The\tDT\nword\tPOS\nis\tVBZ\n\nit\tPRP\n")),
        "The/DT word/POS is/VBZ | it/PRP"
    );
    assert_eq!(shown(&read("a n\ntoken tag\nb n\n")), "a/n token/tag b/n");
    assert_eq!(
        shown(&read("My corpus\nword POS\nis VBZ\nit PRP\n")),
        "is/VBZ it/PRP"
    );
}
