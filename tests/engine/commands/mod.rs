//! The real binary, on the sample that ships with it.

mod encoders;
mod experiment;
mod fine_tuning;
mod pretrained;
mod recognition;
mod replacing;
mod serve;
mod stored;
mod tag;
mod train;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};
use std::sync::LazyLock;

use serde_json::Value;
use tempfile::TempDir;

use crate::{repository, scratch};

/// Options for a quick run of a small network.
const SMALL: &str = "--train train.conll --dev dev.conll --threads 1 --set lstm.hidden=16 --set characters.hidden=8 --set words.size=16";

/// A scratch folder that holds the sample.
struct Folder(TempDir);

/// Holds `model`, a feature CRF that has learnt the sample.
static TRAINED: LazyLock<Folder> = LazyLock::new(|| {
    let folder = Folder::new();
    folder
        .succeed("train --train train.conll --dev dev.conll --preset crf --epochs 40 --out model");
    folder
});

impl Folder {
    fn new() -> Folder {
        let folder = Folder(scratch());
        for name in ["train.conll", "dev.conll", "test.conll", "new.txt"] {
            fs::copy(repository("examples/sample").join(name), folder.path(name)).unwrap();
        }
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn text(&self, name: &str) -> String {
        String::from_utf8(self.bytes(name)).unwrap()
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    /// The binary with arguments separated by spaces.
    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(engine());
        command
            .current_dir(&self.0)
            .args(arguments.split_whitespace())
            .env_remove("CLICOLOR_FORCE");
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    fn run(&self, arguments: &str, input: impl AsRef<[u8]>) -> Output {
        let mut child = self.command(arguments).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        let input = input.as_ref().to_vec();
        std::thread::spawn(move || stdin.write_all(&input));
        child.wait_with_output().unwrap()
    }

    /// Standard output and standard error.
    #[track_caller]
    fn pipe(&self, arguments: &str, input: impl AsRef<[u8]>) -> (String, String) {
        let Output {
            status,
            stdout,
            stderr,
        } = self.run(arguments, input);
        let stdout = String::from_utf8(stdout).unwrap();
        let stderr = String::from_utf8(stderr).unwrap();
        assert!(status.success(), "{arguments}: {stderr}");
        (stdout, stderr)
    }

    #[track_caller]
    fn succeed(&self, arguments: &str) -> (String, String) {
        self.pipe(arguments, "")
    }

    /// Starts a run, and sends it the signal of this name once it has logged an epoch.
    fn stop_after_first_epoch(&self, arguments: &str, name: &str) {
        let mut child = self.command(arguments).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
        lines
            .find(|line| line.as_ref().unwrap().starts_with("epoch 1:"))
            .unwrap()
            .unwrap();
        signal(&child, name);
        child.wait().unwrap();
    }

    #[track_caller]
    fn refuse(&self, arguments: &str, expected: &str) {
        let output = self.run(arguments, "");
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(1) && stderr.contains(expected),
            "{arguments}: {}: {stderr}",
            output.status
        );
    }
}

/// `NISHAN_ENGINE` names the binary where the tests were built on another machine.
fn engine() -> PathBuf {
    std::env::var_os("NISHAN_ENGINE").map_or(env!("CARGO_BIN_EXE_engine").into(), PathBuf::from)
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn signal(child: &std::process::Child, name: &str) {
    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill -{name} {}", child.id())])
            .status()
            .unwrap()
            .success()
    );
}
