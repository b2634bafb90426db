//! How `tag` tells text from rows.

use std::io::Write;

use super::{Folder, TRAINED, json_lines};

/// The tokens that come back, with `|` between sentences.
fn tokens(output: &str) -> String {
    let words = |sentence: &serde_json::Value| {
        sentence["tokens"]
            .as_array()
            .unwrap()
            .iter()
            .map(|token| token.as_str().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    };
    json_lines(output)
        .iter()
        .map(words)
        .collect::<Vec<_>>()
        .join(" | ")
}

#[test]
fn short_or_regular_lines_are_text() {
    for text in [
        &"Ali flew to Karachi.\nPriya works at Airbus.\n".repeat(4),
        &"Ayesha Khan\nvisit Karachi\nLotus Bank\nflights Hanoi\n".repeat(2),
        "From:\tAyesha Khan\nTo:\tImran Memon\nSubject:\tWorld Bank visit\n\nWe will meet in Lahore on Monday.\n",
        &"12 Mall Road\n7 Park Lane\n".repeat(5),
        &"Austin\tTX\nBoston\tMA\n".repeat(5),
        &"AYESHA KHAN\nWORLD BANK\n".repeat(5),
        "Karachi,Pakistan\nHanoi,Vietnam\nRome,Italy\n",
        "Karachi\nLahore\nRome\nParis\nflights to Hanoi\n",
        "price tag\nAyesha Khan\nvisit Karachi\n",
        "# Ayesha Khan\n# World Bank\n",
        "Ali has type O\n",
        "plan B\nvitamin E\n",
        "send e-mail\ncheck e-mail\n",
        "我住在北京。\n他来了。\n",
    ] {
        let as_text = TRAINED
            .pipe("tag --model model --output jsonl --input text", text)
            .0;
        assert_eq!(
            TRAINED.pipe("tag --model model --output jsonl", text).0,
            as_text,
            "{text}"
        );
        assert_eq!(
            tokens(&as_text).replace([' ', '|'], ""),
            text.replace(char::is_whitespace, "")
        );
    }
}

#[test]
fn rows_are_known_by_their_labels_header_or_stops() {
    for rows in [
        "in\nRome\n",
        "in O\nRome B-LOC\n",
        "in\tO\r\nRome\tLOC-B\r\n",
        "in,O\nRome,b_loc\n",
        "1\tin\tADP\n2\tRome\tPROPN\n",
        "word;class\nin;e\nRome;np\n",
        "-DOCSTART- -X- O\n\nin IN O\nRome NNP B-LOC\n",
        "# text = in Rome\n1\tin\t_\t_\t_\t_\t_\t_\t_\t_\n2\tRome\t_\t_\t_\t_\t_\t_\t_\t_\n",
    ] {
        assert_eq!(
            tokens(&TRAINED.pipe("tag --model model --output jsonl", rows).0),
            "in Rome",
            "{rows}"
        );
    }
    for rows in ["ở E\nHuế Np\n. CH\n", "ở\nHuế\n.\n"] {
        assert_eq!(
            tokens(&TRAINED.pipe("tag --model model --output jsonl", rows).0),
            "ở Huế .",
            "{rows}"
        );
    }
}

#[test]
fn rows_that_are_written_one_at_a_time_are_rows() {
    let mut child = TRAINED.command("tag --model model").spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    input.write_all(b"in\n").unwrap();
    // The result must be the same whether or not the command reads before the rest is there.
    TRAINED.succeed("tag --model model new.txt");
    input.write_all(b"Karachi\n\n").unwrap();
    drop(input);
    assert_eq!(
        child.wait_with_output().unwrap().stdout,
        b"in\tO\nKarachi\tB-LOC\n\n"
    );
}

#[test]
fn each_file_of_a_folder_has_its_own_kind() {
    let folder = Folder::new();
    std::fs::copy(
        TRAINED.path("model/model.safetensors"),
        folder.path("model"),
    )
    .unwrap();
    std::fs::create_dir(folder.path("mixed")).unwrap();
    folder.write("mixed/a.txt", "");
    folder.write("mixed/b.conll", "in\tO\nRome\tB-LOC");
    folder.write("mixed/c.txt", "Ayesha Khan\nvisit Karachi\n");
    folder.write(
        "mixed/d.jsonl",
        r#"{"text": "in Karachi", "force": [{"start": 3, "end": 10, "label": "ORG"}]}"#,
    );
    let output = folder.succeed("tag --model model mixed --output jsonl").0;
    assert_eq!(
        tokens(&output),
        "in Rome | Ayesha Khan | visit Karachi | in Karachi"
    );
    let columns = folder.succeed("tag --model model mixed").0;
    assert!(
        columns.contains("\n\nAyesha\t") && columns.ends_with("Karachi\tB-ORG\n\n"),
        "{columns}"
    );
}
