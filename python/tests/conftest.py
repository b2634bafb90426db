"""These tests need the wheel installed, and the binary built in release mode."""

import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SAMPLE = ROOT / "examples/sample"
ENGINE = os.environ.get("NISHAN_ENGINE", ROOT / "target/release/engine")


def engine(*arguments, given=""):
    return subprocess.run([ENGINE, *arguments], input=given, capture_output=True, text=True, check=True).stdout


def tagged_by_command(model, documents):
    given = "\n".join(json.dumps({"text": text}) for text in documents)
    return [json.loads(line) for line in engine("tag", "--model", model, given=given).splitlines()]


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    engine("train", "--train", SAMPLE / "train.conll", "--dev", SAMPLE / "dev.conll", "--out", out, "--preset=crf")
    return out
