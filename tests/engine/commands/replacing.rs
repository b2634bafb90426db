//! What commands do to files that are there already, and to their own output.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};

use super::{Folder, SMALL, TRAINED};

const RUN_FILES: [&str; 5] = [
    "model.safetensors",
    "checkpoint.safetensors",
    "settings.toml",
    "log.jsonl",
    "curve.svg",
];

#[test]
#[cfg(unix)]
fn a_replaced_file_keeps_its_permissions() {
    use std::os::unix::fs::PermissionsExt;
    let folder = Folder::new();
    let of_run = RUN_FILES.map(|name| format!("run/{name}"));
    for (command, flag, names) in [
        (
            "train --train dev.conll --preset crf --epochs 2 --out run",
            "--overwrite",
            &of_run[..],
        ),
        (
            "quantize --model run --out small",
            "--force",
            &["small".into()],
        ),
        (
            "convert dev.conll --out dev.csv",
            "--force",
            &["dev.csv".into()],
        ),
        (
            "split dev.conll --out parts",
            "--force",
            &["parts/test.conll".into()],
        ),
        (
            "pretrain brown --text new.txt --min-count 1 --out paths",
            "--force",
            &["paths".into()],
        ),
        (
            "pretrain glove --text new.txt --min-count 1 --out glove",
            "--force",
            &["glove".into()],
        ),
        (
            "pretrain fasttext --text new.txt --min-count 1 --out vectors",
            "--force",
            &["vectors".into()],
        ),
        (
            "pretrain char-lm --text new.txt --hidden 8 --out lm",
            "--force",
            &["lm".into()],
        ),
    ] {
        folder.succeed(command);
        folder.refuse(command, flag);
        for mode in [0o600, 0o664] {
            for name in names {
                fs::set_permissions(folder.path(name), fs::Permissions::from_mode(mode)).unwrap();
            }
            folder.succeed(&format!("{command} {flag}"));
            for name in names {
                assert_eq!(
                    folder.path(name).metadata().unwrap().permissions().mode() & 0o777,
                    mode,
                    "{name}"
                );
            }
        }
    }
}

#[test]
fn no_command_reads_its_own_output() {
    let folder = Folder::new();
    fs::copy(
        TRAINED.path("model/model.safetensors"),
        folder.path("model"),
    )
    .unwrap();
    fs::create_dir(folder.path("texts")).unwrap();
    folder.write("texts/a.conll", folder.text("dev.conll"));
    let run = |command: &str, output: &str| {
        let output = File::options()
            .create(true)
            .append(true)
            .open(folder.path(output))
            .unwrap();
        folder.command(command).stdout(output).output().unwrap()
    };
    for command in ["tag --model model texts", "convert texts"] {
        let expected = folder.succeed(command).0;
        folder.write("texts/out.conll", "earlier\tO\n\n");
        assert!(run(command, "texts/out.conll").status.success());
        assert!(
            folder.text("texts/out.conll") == format!("earlier\tO\n\n{expected}"),
            "{command}"
        );
        fs::remove_file(folder.path("texts/out.conll")).unwrap();
    }
    let output = run("tag --model model texts/a.conll", "texts/a.conll");
    assert!(
        output.status.code() == Some(1)
            && String::from_utf8_lossy(&output.stderr).contains("the output goes to")
    );
    assert!(folder.text("texts/a.conll") == folder.text("dev.conll"));
}

#[test]
fn output_that_is_piped_into_the_folder_is_not_read() {
    let folder = Folder::new();
    fs::copy(
        TRAINED.path("model/model.safetensors"),
        folder.path("model"),
    )
    .unwrap();
    fs::create_dir(folder.path("texts")).unwrap();
    // The first file is far more than the command holds at a time, so its output starts before it
    // opens the second.
    let lines = 100_000;
    folder.write("texts/a.txt", "She moved to Karachi.\n".repeat(lines));
    folder.write("texts/out.txt", "");
    let mut child = folder
        .command("tag --model model texts --output words")
        .spawn()
        .unwrap();
    let mut output = BufReader::new(child.stdout.take().unwrap()).lines();
    folder.write("texts/out.txt", output.next().unwrap().unwrap());
    assert_eq!(output.count(), lines - 1);
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_finished_run_without_its_checkpoint_is_not_resumed() {
    let folder = Folder::new();
    folder.succeed("train --train dev.conll --preset crf --epochs 1 --out run");
    fs::remove_file(folder.path("run/checkpoint.safetensors")).unwrap();
    let model = folder.bytes("run/model.safetensors");
    for data in ["dev.conll", "test.conll"] {
        folder.refuse(
            &format!("train --train {data} --out run --resume"),
            "it has no checkpoint",
        );
    }
    assert!(folder.bytes("run/model.safetensors") == model);
}

#[test]
fn a_run_stays_whole_until_another_can_take_its_place() {
    let folder = Folder::new();
    folder.succeed("train --train dev.conll --preset crf --epochs 2 --out run");
    let files = |run: &str| RUN_FILES.map(|name| folder.bytes(&format!("{run}/{name}")));
    let old = files("run");

    // Its first epoch would take minutes.
    let slow = "train --train train.conll --threads 1 --set lstm.hidden=1024 --set training.batch_sentences=1";
    let mut child = folder
        .command(&format!("{slow} --out run --overwrite"))
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    lines
        .find(|line| line.as_ref().unwrap().contains(" weights for "))
        .unwrap()
        .unwrap();
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(files("run") == old);
    folder.refuse(
        "train --train dev.conll --out run --resume",
        "remove that to resume the older one",
    );

    let diverging = "--preset lstm-crf --set training.learning_rate=1e38 --set training.clip=0";
    folder.refuse(
        &format!("train {SMALL} {diverging} --out run --overwrite"),
        "stopped being finite in epoch 1",
    );
    assert!(files("run") == old);

    folder.succeed(&format!("train {SMALL} --epochs 1 --out run --overwrite"));
    assert!(files("run").iter().zip(&old).all(|(new, old)| new != old));
    assert_eq!(
        (
            folder.text("run/log.jsonl").lines().count(),
            folder.path("run/.starting").exists()
        ),
        (1, false)
    );
}
