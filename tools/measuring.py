"""What the benchmarks share: running the binary and the peers, and printing tables."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PEERS = Path(__file__).parent / "peers"
PARTS = ("train", "dev", "test")

Word = str | int | Path
Record = dict[str, Any]


@dataclass
class Finished:
    output: str
    seconds: float
    peak_mb: float

    def records(self) -> list[Record]:
        return [json.loads(line) for line in self.output.splitlines() if line.startswith("{")]


def run(*words: Word, given: str = "", limit: float = 3600) -> Finished:
    """Runs a command for at most `limit` seconds. Raises RuntimeError with what it said if it fails."""
    with (
        tempfile.TemporaryFile("w+") as stdin,
        tempfile.TemporaryFile("w+") as out,
        tempfile.TemporaryFile("w+") as err,
    ):
        stdin.write(given)
        stdin.seek(0)
        start = time.perf_counter()
        command = ["timeout", "--signal=KILL", f"{max(limit, 1):.0f}", *map(str, words)]
        process = subprocess.Popen(command, stdin=stdin, stdout=out, stderr=err)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        if process.returncode:
            raise RuntimeError(
                f"{' '.join(command[3:])}: status {process.returncode}\n{(out.read() + err.read())[-2000:]}"
            )
        return Finished(out.read(), seconds, usage.ru_maxrss / 1024)


def peer(name: str, *words: Word, given: str = "", limit: float = 3600) -> list[Record]:
    return run(sys.executable, PEERS / f"{name}.py", *words, given=given, limit=limit).records()


def files(corpus: Path) -> list[Path]:
    return [corpus / f"{part}.conll" for part in PARTS]


@dataclass
class Trained:
    folder: Path
    log: list[Record]
    finished: Finished

    @property
    def tokens_per_s(self) -> float:
        return max(epoch["train_tokens_per_s"] for epoch in self.log)


def train(
    engine: Path | list[Word],
    data: Sequence[Path],
    folder: Path,
    *options: Word,
    existing: str = "--overwrite",
    limit: float = 3600,
) -> Trained:
    """`engine` may have a program before it that runs it. `data` is the training file and the dev file."""
    command = engine if isinstance(engine, list) else [engine]
    finished = run(
        *command, "train", "--train", data[0], "--dev", data[1], "--out", folder, existing, *options, limit=limit
    )
    return Trained(folder, [json.loads(line) for line in (folder / "log.jsonl").read_text().splitlines()], finished)


def f1(engine: Path, model: Path, test: Path, *options: Word) -> float:
    return float(run(engine, "eval", "--gold", test, "--model", model, "--json", *options).records()[0]["f1"])


def first_sentences(path: Path, count: int, out: Path) -> Path:
    out.write_text(
        "\n\n".join(path.read_text(encoding="utf-8").strip("\n").split("\n\n")[:count]) + "\n", encoding="utf-8"
    )
    return out


def heading(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    row(columns)
    row(["---"] + ["---:"] * (len(columns) - 1))


def row(cells: Iterable[object]) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def ratio(ours: float, theirs: float) -> str:
    return f"{ours / theirs:.1f}x" if ours >= 3 * theirs else f"{ours / theirs:.2f}x"
