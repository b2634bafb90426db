use std::io::Write;

use approx::assert_abs_diff_eq;
use nishan::vectors::{Format, NGrams, Vectors};
use proptest::prelude::*;

use crate::fixture;

fn read(bytes: impl AsRef<[u8]>) -> Result<Vectors, String> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes.as_ref()).unwrap();
    Vectors::read(file.path()).map_err(|error| error.to_string())
}

fn words(vectors: &Vectors) -> Vec<&str> {
    vectors.words().iter().map(|word| &**word).collect()
}

#[track_caller]
fn assert_refused(bytes: impl AsRef<[u8]>, cause: &str) {
    let message = read(bytes).unwrap_err();
    assert!(
        message.contains(cause) && message.contains("\nhelp: "),
        "{message}"
    );
}

#[test]
fn seen_and_unseen_words_get_the_vectors_that_fasttext_gives() {
    let model = Vectors::read(&fixture("fasttext.bin")).unwrap();
    let expected = Vectors::read(&fixture("fasttext-expected.txt")).unwrap();
    assert_eq!((model.words().len(), expected.words().len()), (14, 21));
    for (index, word) in expected.words().iter().enumerate() {
        assert_abs_diff_eq!(
            &*model.vector(word).unwrap(),
            expected.row(index),
            epsilon = 1e-6
        );
    }
    assert_eq!(model.vector("Ha\u{300}_Nam"), model.vector("Hà_Nam"));
    assert_eq!(expected.vector("unseen"), None);
}

#[test]
fn a_thinned_ngram_table_can_be_stored_and_keeps_what_its_words_use() {
    let full = Vectors::read(&fixture("fasttext.bin"))
        .unwrap()
        .ngrams()
        .cloned();
    let full = full.unwrap();
    let mut vectors = [[0.0; 4]; 2];
    let mut thin = full.clone();
    thin.keep_used_by(["ở", "a"]);
    assert!(thin.buckets().len() <= 8);
    let restored = NGrams::new(
        thin.hashing(),
        4,
        thin.buckets().to_vec(),
        thin.rows().to_vec(),
    )
    .unwrap();
    assert!(full.compose("ở", &mut vectors[0]) && restored.compose("ở", &mut vectors[1]));
    assert_eq!(vectors[0], vectors[1]);
    assert!(NGrams::new(thin.hashing(), 1, vec![2, 1], vec![0.0; 2]).is_err());
    assert!(NGrams::new(thin.hashing(), 1, vec![97], vec![0.0]).is_err());
}

#[test]
fn text_is_read_however_it_was_saved() {
    let clean = read("ở 1 -0.5\nb 0.25 2\n").unwrap();
    assert_eq!(
        (words(&clean), clean.matrix()),
        (vec!["ở", "b"], &[1.0, -0.5, 0.25, 2.0][..])
    );
    let mut gzipped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzipped
        .write_all("2 2\nở 1 -0.5\nb 0.25 2\n".as_bytes())
        .unwrap();
    for variant in [
        Vec::from("2 2\nở 1 -0.5 \nb 0.25 2 \n"),
        "\u{FEFF}2 2\r\nở 1 -0.5\r\n\r\nb 0.25 2".into(),
        "\n  o\u{31B}\u{309}\t+1\t-5e-1\nb  .25   2.\nở 7 7\n\n".into(),
        "\u{FEFF}ở 1 -0.5\r\nb 0.25 2\r\n"
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect(),
        "2 2\rở 1 -0.5\rb 0.25 2\r".into(),
        gzipped.finish().unwrap(),
    ] {
        assert_eq!(read(variant).unwrap(), clean);
    }
}

#[test]
fn words_may_hold_spaces_or_be_one() {
    let vectors =
        read("Hà Nội 1 2\n\u{A0} 3 4\n. . . 5 6\nTop 10 7 8\n  9 10\n1.5 11 12\n").unwrap();
    assert_eq!(
        words(&vectors),
        ["Hà Nội", "\u{A0}", ". . .", "Top 10", " ", "1.5"]
    );
    assert_eq!(
        vectors.matrix(),
        (1..=12).map(|value| value as f32).collect::<Vec<_>>()
    );
    assert!(
        vectors
            .write(Format::Word2vecBinary, &mut Vec::new())
            .unwrap_err()
            .to_string()
            .contains("Hà Nội")
    );
}

#[test]
fn bad_text_is_refused_with_its_line_and_cause() {
    assert_refused("", "no vectors");
    assert_refused(
        "My vectors\na 1 2\n",
        ":1: this line does not end in numbers",
    );
    assert_refused(
        "a 0.1 0.2\n\nb 0.1\n",
        ":3: this row has 1 numbers, but the first line calls for 2",
    );
    assert_refused("1 2\na 0.1 0.2 0.3\n", ":2: this row has 3 numbers");
    assert_refused("1 2\na 0,1 0,2\n", ":2: found `0,2`");
    assert_refused("a 1 2\nb nan 2\n", ":2: this row holds NaN");
    assert_refused("3 2\na 1 2\n", "announces 3 words, but there are 1");
    assert_refused("999999999999 16000\na 1 2\n", ":2: this row has 2 numbers");
    assert_refused("1 999999999999\na 1 2\n", "not 999999999999");
    assert_refused("a".repeat(2 << 20), ":1: this line is longer");
}

#[test]
fn rows_and_line_numbers_carry_across_blocks() {
    let text: String = (0..400_000)
        .map(|row| format!("w{row} {row} 0.5\r\n"))
        .collect();
    let vectors = read(&text).unwrap();
    assert!(
        vectors
            .matrix()
            .chunks(2)
            .map(|row| row[0] as u32)
            .eq(0..400_000)
    );
    assert_refused(text + "last 1\n", ":400001: ");
}

#[test]
fn binary_rows_may_or_may_not_end_in_a_line_break() {
    let row = |word: &str, end: &str| {
        [
            word.as_bytes(),
            b" ",
            &0.1_f32.to_le_bytes(),
            end.as_bytes(),
        ]
        .concat()
    };
    for end in ["", "\n"] {
        let body = [row("a", end), row("سنڌ", end)].concat();
        assert_eq!(
            read([b"2 1\n", &body[..]].concat()).unwrap(),
            read("a 0.1\nسنڌ 0.1").unwrap()
        );
        assert_refused([b"999999999999 1\n", &body[..]].concat(), "ends too soon");
        assert_refused([b"1 1\n", &body[..]].concat(), "more in it than");
    }
}

#[test]
fn bad_fasttext_headers_are_refused_without_trusting_their_sizes() {
    let model = std::fs::read(fixture("fasttext.bin")).unwrap();
    let patched = |offset: usize, value: i32| {
        [&model[..offset], &value.to_le_bytes(), &model[offset + 4..]].concat()
    };
    assert_refused(patched(4, 13), "version 13");
    assert_refused(patched(8, i32::MAX), "not 2147483647");
    assert_refused(patched(40, 99_000_000), "not the size");
    assert_refused(patched(48, i32::MAX), "too long");
    assert_refused(patched(64, -1), "negative");
    assert_refused(patched(64, i32::MAX), "ends too soon");
    assert_refused(patched(88, 0), "quantised");
    assert_refused(&model[..model.len() / 2], "ends too soon");
}

#[test]
fn neighbours_are_ranked_by_cosine_without_the_word_itself() {
    let vectors = read("a 1 0\nfar -2 0\nzero 0 0\nlong 30 40\nnear 0.4 0.3\n").unwrap();
    let (names, cosines): (Vec<_>, Vec<_>) =
        vectors.neighbours("a", 9).unwrap().into_iter().unzip();
    assert_eq!(names, ["near", "long", "far"]);
    assert_abs_diff_eq!(&cosines[..], &[0.8, 0.6, -1.0][..], epsilon = 1e-6);
    assert_eq!(vectors.neighbours("a", 1).unwrap()[0].0, "near");
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn what_is_written_reads_back_exactly(
        rows in prop::collection::btree_map("[a-c0-2.ếسن\u{A0}]{1,4}", prop::array::uniform3(-1e3_f32..1e3), 1..8),
    ) {
        let words = rows.keys().map(|word| word.as_str().into()).collect();
        let vectors = Vectors::new(words, 3, rows.into_values().flatten().collect(), None).unwrap();
        for format in [Format::Glove, Format::Word2vecText, Format::Word2vecBinary] {
            let mut bytes = Vec::new();
            vectors.write(format, &mut bytes).unwrap();
            prop_assert_eq!(&read(bytes).unwrap(), &vectors);
        }
    }

    #[test]
    fn a_damaged_model_is_refused_or_still_finite(offset in 0..700_usize, byte: u8) {
        let mut model = std::fs::read(fixture("fasttext.bin")).unwrap();
        model[offset] = byte;
        match read(model) {
            Ok(vectors) => prop_assert!(vectors.vector("Hà_Nam").iter().flat_map(|v| v.iter()).all(|x| x.is_finite())),
            Err(message) => prop_assert!(message.contains("\nhelp: "), "{}", message),
        }
    }
}
