"""Checks and times Nishan on a GPU beside PyTorch, in under 8 minutes, and prints the tables for docs/gpu.md.

Where cargo and nvcc are, `--pack` builds the binary and the tests into carry/. The machine with the GPU then needs only
this repository with that folder, PyTorch, and a corpus: a folder with train.conll, dev.conll and test.conll.
A part that fails or runs out of time is reported, and the others still run.
"""

import argparse
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from measuring import Finished, Record, Word, f1, files, first_sentences, heading, peer, ratio, row, run, train

BUDGET_S = 460
PRECISIONS = ("f32", "bf16")
ENGINE, TESTS = Path("carry/engine"), Path("carry/engine-tests")


def pack() -> None:
    built = run("cargo", "test", "--release", "--no-run", "--test=engine", "--message-format=json").records()
    ENGINE.parent.mkdir(exist_ok=True)
    for artifact in (line for line in built if line.get("executable")):
        shutil.copy(artifact["executable"], TESTS if artifact["target"]["kind"] == ["test"] else ENGINE)


class Report:
    def __init__(self, corpus: Path, is_rehearsal: bool, scratch: Path) -> None:
        self.is_rehearsal, self.scratch, self.deadline = is_rehearsal, scratch, time.monotonic()
        self.torch_device = "cpu" if is_rehearsal else "cuda"
        self.data = files(corpus)
        if is_rehearsal:
            self.data = [first_sentences(path, 40, scratch / path.name) for path in self.data]

    @property
    def left(self) -> float:
        return self.deadline - time.monotonic()

    def device(self, precision: str) -> list[Word]:
        return [] if self.is_rehearsal else ["--gpu=0", f"--precision={precision}"]

    def engine(self, *words: Word) -> Finished:
        return run(ENGINE, *words, limit=self.left)

    def precisions(self) -> tuple[str, ...]:
        cards = self.engine("devices", "--json").records()[0]["gpus"]
        return PRECISIONS if self.is_rehearsal or cards[0]["capability"][0] >= 8 else PRECISIONS[:1]

    def tests(self) -> None:
        print(self.engine("devices").output)
        chosen = ["models::gpu"] if self.is_rehearsal else ["ops::", "models::"]
        print("Tests:", run(TESTS, *chosen, limit=self.left).output.strip().splitlines()[-1])

    def sanitizer(self) -> None:
        tiny = first_sentences(self.data[0], 8, self.scratch / "tiny")
        job: list[Word] = ["train", "--train", tiny, "--dev", tiny, "--preset=cabilstm", "--epochs=1", "--overwrite"]
        for tool, precision in [
            *(("memcheck", one) for one in self.precisions()),
            ("racecheck", "f32"),
            ("synccheck", "f32"),
        ]:
            checker = [] if self.is_rehearsal else ["compute-sanitizer", "--tool", tool, "--error-exitcode=9"]
            run(*checker, ENGINE, *job, "--out", self.scratch / "checked", *self.device(precision), limit=self.left)
            print(f"compute-sanitizer {tool}, {precision}: {'not run' if self.is_rehearsal else 'clean'}")

    def ops(self) -> None:
        chosen = (
            ["700 x 400 x 400", "bilstm 100, batch 32", "32 x 10", "loss 9", "viterbi 9"] if self.is_rehearsal else []
        )
        lines = [
            self.engine("bench", "--json", "--milliseconds=100", *self.device(one), *chosen)
            for one in self.precisions()
        ]
        theirs = peer(
            "torch_ops", "--device", self.torch_device, "--milliseconds=100", given=lines[0].output, limit=self.left
        )
        heading(
            "Ops, forward and backward",
            "Work",
            *(f"{one}, µs" for one in self.precisions()),
            "f32 floor",
            "PyTorch",
            "Best ratio",
        )
        for line, *ours in zip(theirs, *(finished.records() for finished in lines), strict=True):
            times, torch = [one["seconds"] for one in ours], line["torch_seconds"]
            against = [f"{1e6 * torch:.0f}", ratio(torch, min(times))] if torch else ["", ""]
            row([line["name"], *(f"{1e6 * one:.0f}" for one in (*times, line["floor_seconds"])), *against])

    def models(self) -> None:
        """Both sides train for the same epochs, and their fastest epochs are compared."""
        epochs, test = 2 if self.is_rehearsal else 5, self.data[2]
        large = self.scratch / "large.conll"
        large.write_text("\n\n".join(path.read_text().strip("\n") for path in self.data * 3) + "\n")
        for preset, script in ("cabilstm", "torch_cabilstm"), ("lm-lstm-crf", "torch_lm_lstm_crf"):
            heading(preset, "System", "Training, tokens/s", "Ratio", "Test F1", "Tagging, tokens/s", "Ratio")
            options: list[Word] = [*self.data, "--device", self.torch_device, "--epochs", epochs, "--large", large]
            variants: dict[str, list[Record]] = {}
            for extra in "", "--autocast":
                try:
                    variants[f"PyTorch {extra}"] = peer(script, *options, *extra.split(), limit=self.left)
                except RuntimeError as error:
                    row([f"PyTorch {extra}", f"failed: {str(error).strip().splitlines()[-1][:80]}", "", "", "", ""])
            speeds = {
                name: max(line.get("train_tokens_per_s", 0) for line in lines) for name, lines in variants.items()
            }
            fastest = max(speeds.values()), max(lines[-1]["tag_tokens_per_s"] for lines in variants.values())
            for name, lines in variants.items():
                row([name, f"{speeds[name]:,}", "", lines[-1]["test_f1"], f"{lines[-1]['tag_tokens_per_s']:,}", ""])
            for precision in self.precisions():
                device = self.device(precision)
                if device:
                    self.engine("tune", "--preset", preset, "--train", self.data[0], "--milliseconds=20", *device)
                ours = train(
                    ENGINE,
                    self.data,
                    self.scratch / "run",
                    "--preset",
                    preset,
                    "--epochs",
                    epochs,
                    *device,
                    limit=self.left,
                )
                tagging = self.engine("bench", "--json", "--tag", large, "--model", ours.folder, *device).records()[0][
                    "tag_tokens_per_s"
                ]
                training = f"{ours.tokens_per_s:,.0f}", ratio(ours.tokens_per_s, fastest[0])
                score = f"{f1(ENGINE, ours.folder, test, *device):.2f}"
                row([f"Nishan {precision}", *training, score, f"{tagging:,.0f}", ratio(tagging, fastest[1])])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, nargs="?", default=Path("examples/sample"))
    parser.add_argument("--pack", action="store_true", help="only build carry/")
    parser.add_argument("--rehearse", action="store_true", help="go through every step on the CPU, at tiny sizes")
    args = parser.parse_args()
    if args.pack:
        return pack()
    if args.rehearse:
        print("A rehearsal on the CPU. None of these figures is from a GPU.\n")
    with tempfile.TemporaryDirectory() as scratch:
        report, failures = Report(args.corpus, args.rehearse, Path(scratch)), 0
        shares: list[tuple[Callable[[], None], float]] = [
            (report.tests, 0.15),
            (report.sanitizer, 0.15),
            (report.ops, 0.15),
            (report.models, 0.55),
        ]
        for part, share in shares:
            # A part also has whatever time the earlier ones left over.
            report.deadline += share * BUDGET_S
            try:
                part()
            except (RuntimeError, LookupError, ValueError) as error:
                print(f"\nFAILED: {part.__name__}: {error}\n", flush=True)
                failures += 1
    sys.exit(failures)


if __name__ == "__main__":
    main()
