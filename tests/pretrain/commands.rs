use std::collections::BTreeSet;
use std::fs;

use approx::assert_abs_diff_eq;
use assert_cmd::Command;
use assert_cmd::assert::Assert;
use nishan::vectors::Vectors;
use tempfile::TempDir;

/// Words of one class stand in the same places, and share no letters, so only context can bring
/// them together.
const CLASSES: [[&str; 3]; 6] = [
    ["a", "b", "c"],
    ["d", "e", "f"],
    ["ế", "ở", "ư"],
    ["س", "ن", "ڌ"],
    ["g", "h", "i"],
    ["j", "k", "l"],
];

/// A folder with `text` in it, whose sentences run through three classes in turn.
struct Project(TempDir);

impl Project {
    fn new() -> Self {
        let mut random = fastrand::Rng::with_seed(1);
        let mut text = String::new();
        for _ in 0..3000 {
            let first = random.usize(..6);
            let words =
                [0, 1, 2].map(|step| CLASSES[(first + step) % 6][random.usize(..3)].repeat(2));
            text += &(words.join(" ") + "\n");
        }
        let project = Self(TempDir::new().unwrap());
        project.write("text", text);
        project
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), content).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn vectors(&self, name: &str) -> Vectors {
        Vectors::read(&self.0.path().join(name)).unwrap()
    }

    fn engine(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_engine"));
        command
            .current_dir(self.0.path())
            .args(arguments.split(' '));
        command
    }

    fn pretrain(&self, arguments: &str) -> Assert {
        self.engine(&format!("pretrain {arguments} --text text"))
            .assert()
    }
}

#[track_caller]
fn assert_fails(run: Assert, status: i32, cause: &str) {
    let message = String::from_utf8_lossy(&run.code(status).get_output().stderr).into_owned();
    assert!(
        message.contains(cause) && message.contains("\nhelp: "),
        "{message}"
    );
}

#[track_caller]
fn assert_learns_the_classes(method: &str) {
    let project = Project::new();
    project
        .pretrain(&format!(
            "{method} --out out.vec --dimensions 20 --window 1 --threads 2"
        ))
        .success();
    let vectors = project.vectors("out.vec");
    for class in CLASSES.map(|class| class.map(|letter| letter.repeat(2))) {
        for word in &class {
            let near = vectors.neighbours(word, 2).unwrap();
            assert!(
                near.iter()
                    .all(|(other, _)| class.iter().any(|own| own == other)),
                "{word}: {near:?}"
            );
        }
    }
}

#[test]
fn skip_gram_learns_word_classes() {
    assert_learns_the_classes("fasttext --subsample 0");
}

#[test]
fn cbow_learns_word_classes() {
    assert_learns_the_classes("fasttext --subsample 0 --cbow");
}

#[test]
fn glove_fits_the_logarithms_of_the_counts() {
    // Two topics that never meet, and within each a pair of words that are always together.
    let project = Project::new();
    project.write(
        "text",
        "a b\nc d\nw x\ny z\n".repeat(200) + &"a c\nb d\nw y\nx z\na d\nb c\nw z\nx y\n".repeat(20),
    );
    let run = project
        .pretrain("glove --out out.vec --dimensions 20 --epochs 300 --threads 2")
        .success();
    assert!(String::from_utf8_lossy(&run.get_output().stderr).contains("epoch 300: loss 0.000"));
    let vectors = project.vectors("out.vec");
    for (word, partner) in [("a", "b"), ("d", "c"), ("w", "x"), ("z", "y")] {
        assert_eq!(vectors.neighbours(word, 1).unwrap()[0].0, partner);
    }
}

#[test]
fn brown_finds_the_classes_on_any_number_of_threads() {
    let project = Project::new();
    project
        .pretrain("brown --out one --clusters 6 --threads 1")
        .success();
    let paths = project.read("one");
    project
        .pretrain("brown --out - --clusters 6 --threads 3")
        .success()
        .stdout(paths.clone());
    let rows: Vec<Vec<_>> = paths
        .lines()
        .map(|line| line.split('\t').collect())
        .collect();
    assert_eq!(
        rows.iter()
            .map(|row| row[2].parse::<u32>().unwrap())
            .sum::<u32>(),
        9000
    );
    let leaves: Vec<_> = rows.chunk_by(|a, b| a[0] == b[0]).collect();
    let found: BTreeSet<BTreeSet<_>> = leaves
        .iter()
        .map(|leaf| leaf.iter().map(|row| row[1].to_owned()).collect())
        .collect();
    assert_eq!(
        found,
        CLASSES
            .iter()
            .map(|class| class.iter().map(|letter| letter.repeat(2)).collect())
            .collect()
    );
    // The paths are the leaves of a full binary tree.
    assert!(
        leaves
            .windows(2)
            .all(|pair| !pair[1][0][0].starts_with(pair[0][0][0]))
    );
    assert_eq!(
        leaves
            .iter()
            .map(|leaf| 0.5_f64.powi(leaf[0][0].len() as i32))
            .sum::<f64>(),
        1.0
    );
}

#[test]
fn one_thread_and_one_seed_give_the_same_vectors_in_every_format() {
    let project = Project::new();
    for method in ["glove", "fasttext --buckets 500 --subsample 0"] {
        let train = |name: &str, options: &str| {
            project
                .pretrain(&format!(
                    "{method} --threads 1 --dimensions 8 --epochs 2 --force --out {name} {options}"
                ))
                .success();
            project.vectors(name)
        };
        let first = train("out.vec", "--seed 1");
        assert!(project.read("out.vec").starts_with("18 8\n"));
        assert_ne!(train("out.vec", "--seed 2"), first);
        assert_eq!(train("out.vec.gz", "--seed 1"), first);
        assert_eq!(train("out", "--seed 1 --format glove"), first);
        let binary = train("out.bin", "--seed 1");
        assert_abs_diff_eq!(binary.matrix(), first.matrix(), epsilon = 1e-5);
        assert_eq!(binary.vector("aaa").is_some(), method != "glove");
    }
}

#[test]
fn text_is_split_normalised_and_filtered_as_asked() {
    let project = Project::new();
    project.write("stop", "\u{FEFF}va\u{300}\r\n\r\nbởi vì \r\n");
    for (options, expected) in [
        ("--min-count 1", "Việt , bởi_vì và Nam"),
        ("--min-count 1 --tokenized", "Việt Việt, bởi_vì và Nam,"),
        ("--min-count 1 --stop-words stop", "Việt , Nam"),
        ("--min-count 2", "Việt ,"),
        ("--min-count 3 --level char", "i V ệ t"),
    ] {
        let mut command = project.engine(&format!(
            "pretrain glove --text - --out out.vec --force --epochs 1 {options}"
        ));
        command
            .write_stdin("Việt, Vie\u{323}\u{302}t bởi_vì\r\nViệt và Nam,")
            .assert()
            .success();
        assert_eq!(
            project
                .vectors("out.vec")
                .words()
                .iter()
                .cloned()
                .collect::<Vec<_>>()
                .join(" "),
            expected
        );
    }
}

#[test]
fn rows_and_json_lines_give_the_same_vectors_as_their_text() {
    let project = Project::new();
    let vectors = |kind: &str, file: &str| {
        project.write("text", file.repeat(5));
        project
            .pretrain(&format!(
                "glove --input {kind} --out {kind}.vec --force --threads 1"
            ))
            .success();
        project.read(&format!("{kind}.vec"))
    };
    let expected = vectors("text", "Ali left Hà_Nội.\n");
    assert!(expected.starts_with("4 100\n"));
    assert_eq!(
        vectors("columns", "Ali\tB-PER\nleft\tO\nHà Nội\tB-LOC\n.\tO\n\n"),
        expected
    );
    assert_eq!(
        vectors("jsonl", "{\"text\": \"Ali left Hà_Nội.\"}\n"),
        expected
    );
    assert_eq!(
        vectors(
            "jsonl",
            "{\"tokens\": [\"Ali\", \"left\", \"Hà Nội\", \".\"]}\n"
        ),
        expected
    );
}

#[test]
fn the_sindhi_recipes_are_table_4() {
    let project = Project::new();
    project.write("text", "سنڌي ٻولي آهي\n".repeat(3));
    project
        .pretrain("fasttext --recipe SdfastText --buckets 100 --out out.bin")
        .success();
    let bytes = fs::read(project.0.path().join("out.bin")).unwrap();
    let field = |index: usize| i32::from_le_bytes(bytes[4 * index..][..4].try_into().unwrap());
    // Dimensions, window, epochs, least count, negatives, and the shortest and longest n-gram.
    assert_eq!(
        [2, 3, 4, 5, 6, 11, 12].map(field),
        [300, 7, 100, 3, 20, 3, 10]
    );
    project
        .pretrain("glove --recipe sdglove --level char --min-count 1 --out out.vec")
        .success();
    assert!(project.read("out.vec").starts_with("9 64\n"));
}

#[test]
fn the_buckets_fit_the_text_unless_they_are_given() {
    let project = Project::new();
    // Each word has the n-grams <ab, ab> and <ab>, or the like.
    project.write("text", "ab cd\n".repeat(5));
    for (options, expected) in [("", 4 * 6), (" --buckets 1000", 1000)] {
        project
            .pretrain(&format!("fasttext --out out.bin --force{options}"))
            .success();
        assert_eq!(
            project
                .vectors("out.bin")
                .ngrams()
                .unwrap()
                .hashing()
                .buckets,
            expected
        );
    }
}

#[test]
fn a_diverged_run_is_an_error_and_leaves_the_old_file() {
    let project = Project::new();
    project.write("out.vec", "old");
    for method in [
        "glove",
        "fasttext --subsample 0",
        "fasttext --subsample 0 --cbow",
    ] {
        assert_fails(
            project.pretrain(&format!(
                "{method} --out out.vec --force --learning-rate 900"
            )),
            1,
            "diverged",
        );
    }
    assert_eq!(project.read("out.vec"), "old");
    assert_eq!(fs::read_dir(project.0.path()).unwrap().count(), 2);
}

#[test]
fn mistakes_are_refused_with_a_way_out() {
    let project = Project::new();
    assert_fails(
        project.pretrain("glove --out ./text"),
        1,
        "is one of the inputs",
    );
    assert_fails(project.pretrain("glove --out ."), 1, "not a regular file");
    assert_fails(project.pretrain("glove --out new/"), 1, "cannot write here");
    assert_fails(
        project.pretrain("glove --out missing/out.vec"),
        1,
        "cannot write here",
    );
    assert_fails(
        project.pretrain("glove --out out --min-count 9999"),
        1,
        "fewer than two",
    );
    assert_fails(
        project.pretrain("glove --out out --dimensions 0"),
        2,
        "dimensions is 0",
    );
    assert_fails(
        project.pretrain("fasttext --out out --learning-rate nan"),
        2,
        "learning-rate is NaN",
    );
    assert_fails(
        project.pretrain("fasttext --out out --min-ngram 7"),
        2,
        "from 1 to 6",
    );
    assert_fails(
        project.pretrain("brown --out out --clusters 1000000"),
        2,
        "from 2 to 5000",
    );
    project.write("text", "ab ".repeat(3 << 20));
    assert_fails(
        project.pretrain("glove --out out"),
        1,
        "text:1: this line is over the limit",
    );
    project.write("text", b"ok\ncaf\xE9 caf\xE9 ok\n");
    assert_fails(
        project.pretrain("glove --out out"),
        1,
        "text:2: this line has bytes that are not valid UTF-8",
    );
    project
        .pretrain("glove --out out --encoding windows-1252 --min-count 2")
        .success();
    assert_eq!(project.vectors("out").index_of("café"), Some(1));
    project.write("text", "a\nb\n".repeat(5));
    for method in ["glove", "fasttext", "brown"] {
        assert_fails(
            project.pretrain(&format!("{method} --out out --force")),
            1,
            "a word a line",
        );
    }
}

#[test]
fn neighbours_prints_a_line_each_and_names_missing_words() {
    let project = Project::new();
    project.write("v.txt", "hà_nội 1 0\nhuế 3 4\ncá 0 1\n");
    project
        .engine("neighbours --vectors v.txt -n 1 cá huế")
        .assert()
        .success()
        .stdout("cá\thuế\t0.8000\nhuế\tcá\t0.8000\n");
    assert_fails(
        project.engine("neighbours --vectors v.txt Huế").assert(),
        1,
        "did you mean `huế`?",
    );
}
