use std::io::{BufRead, BufReader, Write};

use serde_json::{Value, json};

use super::{Folder, TRAINED, json_lines};

fn slice(text: &str, start: &Value, end: &Value) -> String {
    text.chars()
        .take(end.as_u64().unwrap() as usize)
        .skip(start.as_u64().unwrap() as usize)
        .collect()
}

#[test]
fn offsets_cut_the_untouched_input() {
    let text = "\u{feff}👩‍👩‍👧 She moved to Karachi.\r\n\r\n  Cafe\u{301}s\u{a0}in Lahore\u{200c} sell \u{1b}tea!  He met Amina.\rسنڌ\u{200d}ي ٻولي۔ ٻيو؟\n".repeat(900);
    let sentences = json_lines(&TRAINED.pipe("tag --model model --output jsonl", &text).0);
    assert_eq!(sentences.len(), 5 * 900);
    let checked = sentences[..5].iter().chain(&sentences[4495..]);
    for sentence in checked.clone() {
        for (token, offsets) in sentence["tokens"]
            .as_array()
            .unwrap()
            .iter()
            .zip(sentence["offsets"].as_array().unwrap())
        {
            assert_eq!(
                slice(&text, &offsets[0], &offsets[1]),
                token.as_str().unwrap()
            );
        }
    }
    let spans: Vec<&Value> = checked
        .flat_map(|sentence| sentence["spans"].as_array().unwrap())
        .collect();
    assert!(
        spans
            .iter()
            .filter(|span| span["text"] == "Karachi" && span["label"] == "LOC")
            .count()
            == 2
    );
    spans.iter().for_each(|span| {
        assert_eq!(
            slice(&text, &span["start"], &span["end"]),
            span["text"].as_str().unwrap()
        )
    });
    assert_eq!(
        (&sentences[1]["line"], &sentences[4495]["line"]),
        (&json!(3), &json!(2698))
    );
}

#[test]
fn the_kind_of_input_is_recognised() {
    for (input, expected) in [
        (
            "She moved to Karachi.",
            "She\tO\nmoved\tO\nto\tO\nKarachi\tB-LOC\n.\tO\n\n",
        ),
        ("in\nKarachi\n\n", "in\tO\nKarachi\tB-LOC\n\n"),
        (
            "in IN O\nKarachi NNP B-PER\n",
            "in IN O O\nKarachi NNP B-PER B-LOC\n",
        ),
        ("in\tIN\nKarachi\tNNP\n", "in\tIN\tO\nKarachi\tNNP\tB-LOC\n"),
        ("", ""),
    ] {
        assert_eq!(TRAINED.pipe("tag --model model", input).0, expected);
    }
    let lines = "{\"id\": 7, \"text\": \"Go in. Go to Karachi.\"}\n\n{\"tokens\": [\"in\", \"Karachi\"], \"forbid\": [{\"start\": 3, \"end\": 5}]}\n{\"tokens\": []}";
    let sentences = json_lines(&TRAINED.pipe("tag --model model", lines).0);
    assert_eq!(
        (&sentences[1]["id"], &sentences[1]["spans"][0]["start"]),
        (&json!(7), &json!(13))
    );
    assert_eq!(
        (
            &sentences[2]["tags"],
            &sentences[2]["line"],
            &sentences[3]["tags"]
        ),
        (&json!(["O", "O"]), &json!(3), &json!([]))
    );
}

#[test]
fn tokens_are_found_in_the_text_that_comes_with_them() {
    for (text, tokens, offsets) in [
        ("Ali, Sara", json!(["Ali", "Sara"]), json!([[0, 3], [5, 9]])),
        (" «Alia» or Ali ", json!(["Ali"]), json!([[11, 14]])),
        ("ở Hà Nội", json!(["ở", "Hà_Nội"]), json!([[0, 1], [2, 8]])),
        ("他在北京", json!(["他", "北京"]), json!([[0, 1], [2, 4]])),
    ] {
        let record = json!({"text": text, "tokens": tokens}).to_string();
        let sentence = json_lines(&TRAINED.pipe("tag --model model", record).0).remove(0);
        assert_eq!(
            (&sentence["text"], &sentence["offsets"]),
            (&json!(text), &offsets)
        );
    }
    let output = TRAINED.run(
        "tag --model model",
        r#"{"text": "Ali, Sara", "tokens": ["Sara", "Ali"]}"#,
    );
    assert!(
        String::from_utf8_lossy(&output.stderr)
            .contains(":1: the token \"Ali\" is not in the text")
    );
}

#[test]
fn every_record_comes_back_with_its_id_as_it_was_written() {
    let ids = [
        "123456789012345678901234567890",
        "1.10",
        r#"{"n":[1e400]}"#,
        r#""a""#,
    ];
    let contents = [
        r#""text":"Ali left""#,
        r#""text":"""#,
        r#""text":" ""#,
        r#""tokens":[]"#,
    ];
    let records: String = ids
        .iter()
        .zip(contents)
        .map(|(id, rest)| format!("{{\"id\":{id},{rest}}}\n"))
        .collect();
    let output = TRAINED
        .pipe("tag --model model", records + r#"{"text":""}"#)
        .0;
    let lines: Vec<&str> = output.lines().collect();
    assert_eq!(lines.len(), 5);
    assert!(
        lines
            .iter()
            .zip(ids)
            .all(|(line, id)| line.starts_with(&format!("{{\"id\":{id},"))),
        "{output}"
    );
    assert!(
        lines[2].contains(r#""text":" ""#)
            && lines[1..].iter().all(|line| line.contains(r#""spans":[]"#))
    );

    let record = json!({"id": "x".repeat(200_000), "text": "a\n".repeat(30_000)}).to_string();
    let output = TRAINED.run("tag --model model", record);
    assert!(
        output.stdout.is_empty()
            && String::from_utf8_lossy(&output.stderr).contains("limit of 256 MiB")
    );
}

#[test]
fn overlapping_constraints_are_met_or_refused() {
    let tags = |constraints: &str| {
        let record =
            format!(r#"{{"text": "She moved to Karachi. He moved to Karachi.", {constraints}}}"#);
        let output = TRAINED.run("tag --model model", record);
        let sentences = json_lines(&String::from_utf8(output.stdout).unwrap());
        json!(
            sentences
                .iter()
                .map(|sentence| &sentence["tags"][3])
                .collect::<Vec<_>>()
        )
    };
    let org = r#"{"start": 13, "end": 20, "label": "ORG"}"#;
    assert_eq!(
        tags(r#""forbid": [{"start": 0, "end": 21}, {"start": 4, "end": 9}]"#),
        json!(["O", "B-LOC"])
    );
    assert_eq!(
        tags(r#""forbid": [{"start": 0, "end": 9}, {"start": 4, "end": 41}]"#),
        json!(["O", "O"])
    );
    assert_eq!(
        tags(&format!(r#""force": [{org}, {org}]"#)),
        json!(["B-ORG", "B-LOC"])
    );
    assert_eq!(
        tags(&format!(
            r#""force": [{org}, {{"start": 10, "end": 20, "label": "ORG"}}]"#
        )),
        json!([])
    );
}

#[test]
fn what_precedes_a_bad_line_is_written() {
    for (input, cause) in [
        (
            &b"{\"text\": \"Hi\"}\n{\"txt\": 1}\n"[..],
            "standard input:2: there is no \"text\"",
        ),
        (
            b"{\"text\": \"Hi\"}\n[1]\n",
            "standard input:2: invalid type",
        ),
    ] {
        let output = TRAINED.run("tag --model model", input);
        assert!(
            output.status.code() == Some(1)
                && String::from_utf8_lossy(&output.stderr).contains(cause)
        );
        assert_eq!(
            json_lines(&String::from_utf8(output.stdout).unwrap()).len(),
            1
        );
    }
    assert!(
        String::from_utf8_lossy(
            &TRAINED
                .run(
                    "tag --model model --input text",
                    b"Hi there\ncaf\xe9 au lait\n"
                )
                .stderr
        )
        .contains(":2: this line has bytes")
    );
    TRAINED.refuse("tag --model train.conll new.txt", "is not a Nishan model");
}

#[test]
fn a_live_pipe_is_answered_line_by_line() {
    let mut child = TRAINED
        .command("tag --model model --output text")
        .spawn()
        .unwrap();
    let mut input = child.stdin.take().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    for _ in 0..2 {
        input.write_all(b"She moved to Karachi.\n").unwrap();
        assert_eq!(
            lines.next().unwrap().unwrap(),
            "She moved to [Karachi LOC]."
        );
    }
    drop(input);
    assert!(child.wait().unwrap().success());
}

#[test]
fn users_text_stays_text() {
    let page = TRAINED
        .pipe(
            "tag --model model --output html",
            "<script>alert(1)</script> & \"Karachi\"\nBBC چيو ته سنڌ ۾ مينهن پيو\n",
        )
        .0;
    assert!(!page.contains("<script") && page.contains("&lt;") && page.ends_with("</html>\n"));
    assert!(page.contains("dir=\"ltr\"") && page.contains("dir=\"rtl\""));
    assert!(
        !TRAINED
            .pipe("tag --model model --output text", "a \u{1b}[2J b c")
            .0
            .contains('\u{1b}')
    );
    let coloured = TRAINED
        .command("tag --model model --output text new.txt")
        .env("CLICOLOR_FORCE", "1")
        .env_remove("NO_COLOR")
        .output()
        .unwrap();
    assert!(coloured.stdout.contains(&0x1b));

    let folder = Folder::new();
    folder.write("gold", "<b>\t<i>\nx\tN\n");
    folder.write("guess", "<b>\tN\nx\t<u>\n");
    let report = folder.succeed("eval --gold gold --pred guess --html").0;
    assert!(
        ["<b>", "<i>", "<u>"]
            .iter()
            .all(|tag| !report.contains(tag))
            && report.contains("1 of 1 sentences have errors"),
        "{report}"
    );
}

#[test]
fn an_unseen_script_is_warned_of_once() {
    assert_eq!(
        TRAINED
            .pipe("tag --model model", "Он живёт в Москве.\nОна тоже там.\n")
            .1
            .matches("Cyrillic")
            .count(),
        1
    );
    assert!(
        !TRAINED
            .pipe("tag --model model", "He calls it Москва, as all do.")
            .1
            .contains("warning")
    );
}

#[test]
fn the_least_sure_sentences_come_first() {
    let probabilities = |options: &str| {
        json_lines(
            &TRAINED
                .succeed(&format!(
                    "tag --model model new.txt --output jsonl {options}"
                ))
                .0,
        )
        .iter()
        .map(|line| line["probability"].as_f64().unwrap())
        .collect::<Vec<_>>()
    };
    let mut all = probabilities("");
    all.sort_by(f64::total_cmp);
    assert_eq!(probabilities("--least-sure 3"), all[..3]);
    // The model knows neither sign, so all four are equally likely.
    let repeated = "Ali paid me € today .\nAli paid me £ today .\n".repeat(2);
    assert_eq!(
        TRAINED
            .pipe("tag --model model --least-sure 4 --output text", repeated)
            .0
            .lines()
            .count(),
        2
    );
}

#[test]
fn a_planted_mistake_is_the_first_suspect() {
    let folder = Folder::new();
    let model = TRAINED.path("model");
    folder.write(
        "planted.conll",
        folder
            .text("train.conll")
            .replacen("\nthe\tO", "\nthe\tB-PER", 1),
    );
    std::fs::copy(model.join("model.safetensors"), folder.path("model")).unwrap();
    let first = json_lines(
        &folder
            .succeed("suspects --model model planted.conll --top 1 --json")
            .0,
    )
    .remove(0);
    assert_eq!(
        (&first["tokens"], &first["gold"], &first["predicted"]),
        (&json!(["the"]), &json!(["B-PER"]), &json!(["O"]))
    );
}

#[test]
fn a_segmenter_joins_syllables_before_tagging() {
    let folder = Folder::new();
    let rows = "Ông\tO\nVăn_An\tB-PER\nở\tO\nHà_Nội\tB-LOC\nlàm_việc\tO\nrất\tO\nvui\tO\n.\tO\n\n";
    folder.write("words.conll", rows.repeat(5));
    folder.succeed("train --train words.conll --segmenter --out segmenter");
    folder.succeed("train --train words.conll --preset crf --out model");
    let text = "Ông Văn An ở Hà  Nội làm việc rất vui.";
    assert_eq!(
        folder.pipe("tag --model segmenter --output words", text).0,
        "Ông Văn_An ở Hà_Nội làm_việc rất vui .\n"
    );
    assert_eq!(
        folder
            .pipe(
                "tag --model model --segmenter segmenter --output text",
                text
            )
            .0,
        "Ông [Văn An PER] ở [Hà  Nội LOC] làm việc rất vui.\n"
    );
    assert!(
        folder
            .pipe("tag --model model", text)
            .1
            .contains("unless a segmenter runs first")
    );
    folder.refuse(
        "tag --model model --segmenter model",
        "another kind of model",
    );
}

#[test]
fn quantising_never_replaces_its_input() {
    let folder = Folder::new();
    std::fs::copy(TRAINED.path("model/model.safetensors"), folder.path("big")).unwrap();
    folder.refuse(
        "quantize --model big --out big --force",
        "one of the inputs",
    );
    folder.succeed("quantize --model big --out small");
    folder.refuse("quantize --model big --out small", "already exists");
    assert!(folder.bytes("small").len() < folder.bytes("big").len() / 2);
    assert_eq!(
        folder
            .pipe("tag --model small --output text", "She moved to Karachi.")
            .0,
        "She moved to [Karachi LOC].\n"
    );
}
