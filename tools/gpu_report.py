"""Checks and times Nishan on a GPU beside PyTorch, in under 10 minutes, and prints the tables for docs/gpu.md.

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

from measuring import PEERS, Finished, Trained, Word, f1, files, first_sentences, heading, peer, ratio, row, run, train

BUDGET_S = 560
LARGE_TOKENS = 2_000_000
PRECISIONS = ("f32", "tf32", "bf16")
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
        self.epochs = 2 if is_rehearsal else 10
        # For each preset, the options with which eager PyTorch trains fastest.
        self.fastest_eager: dict[str, tuple[str, ...]] = {}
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
        times = [f"{one}, µs" for one in self.precisions()]
        heading("Ops, forward and backward", "Work", *times, "f32 floor", "PyTorch", "Best ratio")
        for line, *ours in zip(theirs, *(finished.records() for finished in lines), strict=True):
            seconds, torch = [one["seconds"] for one in ours], line["torch_seconds"]
            against = [f"{1e6 * torch:.0f}", ratio(torch, min(seconds))] if torch else ["", ""]
            row([line["name"], *(f"{1e6 * one:.0f}" for one in (*seconds, line["floor_seconds"])), *against])

        options: list[Word] = ["--device", self.torch_device, "--milliseconds=100"]
        products = [
            peer("torch_products", *options, "--precision", precision, given=ours.output, limit=self.left)
            for precision, ours in zip(self.precisions(), lines, strict=True)
        ]
        heading("A layer's three products: TFLOP/s, and against cuBLAS", "Work", *self.precisions())
        for same in zip(*products, strict=True):
            cells = (
                f"{one['flops'] / one['seconds'] / 1e12:.1f}, {ratio(one['torch_seconds'], one['seconds'])}"
                for one in same
            )
            row([same[0]["name"], *cells])

    def torch(self, preset: str, *options: Word, tagged: Path | None = None) -> Finished:
        script = PEERS / f"torch_{preset.replace('-', '_')}.py"
        data = [*self.data[:2], tagged or self.data[2]]
        return run(sys.executable, script, *data, "--device", self.torch_device, *options, limit=self.left)

    def ours(self, preset: str, precision: str, epochs: int) -> Trained:
        options: list[Word] = ["--preset", preset, "--epochs", epochs, "--set=training.patience=0"]
        return train(ENGINE, self.data, self.scratch / "run", *options, *self.device(precision), limit=self.left)

    def steps(self) -> None:
        """The fastest of three epochs, with each of our kernels tuned. PyTorch's first one captures its graphs."""
        for preset in "default", "cabilstm", "lm-lstm-crf":
            heading(f"{preset}: the steady step", "System", "Tokens/s", "Against eager", "Against graphs")
            fastest = {}
            for kind in ([], ["--graphs"]) if preset != "lm-lstm-crf" else ([],):
                speeds = {}
                for extra in kind, [*kind, "--autocast"]:
                    name = " ".join(["PyTorch", *extra])
                    try:
                        log = self.torch(preset, "--epochs=3", "--save", self.scratch / "torch", *extra).records()
                    except RuntimeError as error:
                        row([name, f"failed: {str(error).strip().splitlines()[-1][:80]}", "", ""])
                        continue
                    speeds[tuple(extra)] = max(epoch["train_tokens_per_s"] for epoch in log)
                    row([name, f"{speeds[tuple(extra)]:,}", "", ""])
                fastest[bool(kind)] = max(speeds.values(), default=0)
                if speeds and not kind:
                    self.fastest_eager[preset] = max(speeds, key=speeds.__getitem__)
            for precision in self.precisions():
                if device := self.device(precision):
                    self.engine("tune", "--preset", preset, "--train", self.data[0], "--milliseconds=10", *device)
                speed = self.ours(preset, precision, 3).tokens_per_s
                ratios = (ratio(speed, fastest[graphs]) if fastest.get(graphs) else "" for graphs in (False, True))
                row([f"Nishan {precision}", f"{speed:,.0f}", *ratios])

    def commands(self) -> None:
        """From the start of each command to its end, so with loading the libraries and opening the card."""
        text = "".join(path.read_text(encoding="utf-8").strip("\n") + "\n\n" for path in self.data)
        copies = 1 if self.is_rehearsal else -(-LARGE_TOKENS // len(text.splitlines()))
        large, predicted, saved = (self.scratch / name for name in ("large.conll", "predicted.conll", "torch"))
        large.write_text(text * copies, encoding="utf-8")
        columns = f"{self.epochs} epochs, s", "Ratio", "Test F1", f"Tagging {copies} copies of the corpus, s", "Ratio"
        for preset in "default", "cabilstm":
            heading(f"{preset}: whole commands", "System", *columns)
            extra = self.fastest_eager.get(preset, ())
            training = self.torch(preset, "--epochs", self.epochs, "--save", saved, *extra).seconds
            tagging = self.torch(preset, "--load", saved, tagged=large).seconds
            predicted.write_text(self.torch(preset, "--load", saved).output, encoding="utf-8")
            score = self.engine("eval", "--gold", self.data[2], "--pred", predicted, "--json").records()[0]["f1"]
            row([" ".join(["PyTorch", *extra]), f"{training:.1f}", "", f"{score:.2f}", f"{tagging:.1f}", ""])
            for precision in self.precisions():
                ours, device = self.ours(preset, precision, self.epochs), self.device(precision)
                trained = ours.finished.seconds
                tagged = self.engine("tag", "--model", ours.folder, large, *device).seconds
                score = f1(ENGINE, ours.folder, self.data[2], *device)
                cells = f"{trained:.2f}", ratio(training, trained), f"{score:.2f}", f"{tagged:.2f}"
                row([f"Nishan {precision}", *cells, ratio(tagging, tagged)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, nargs="?", default=Path("examples/sample"))
    parser.add_argument("--pack", action="store_true", help="only build carry/")
    parser.add_argument("--rehearse", action="store_true", help="go through every step on the CPU, at tiny sizes")
    parser.add_argument("--only", nargs="+", choices=["tests", "sanitizer", "ops", "steps", "commands"])
    args = parser.parse_args()
    if args.pack:
        return pack()
    if args.rehearse:
        print("A rehearsal on the CPU. None of these figures is from a GPU.\n")
    with tempfile.TemporaryDirectory() as scratch:
        report, failures = Report(args.corpus, args.rehearse, Path(scratch)), 0
        shares: list[tuple[Callable[[], None], float]] = [
            (report.tests, 0.1),
            (report.sanitizer, 0.1),
            (report.ops, 0.15),
            (report.steps, 0.35),
            (report.commands, 0.3),
        ]
        shares = [(part, share) for part, share in shares if not args.only or part.__name__ in args.only]
        for part, share in shares:
            # A part also has whatever time the earlier ones left over.
            report.deadline += share / sum(share for _, share in shares) * BUDGET_S
            try:
                part()
            except (RuntimeError, LookupError, ValueError) as error:
                print(f"\nFAILED: {part.__name__}: {error}\n", flush=True)
                failures += 1
    sys.exit(failures)


if __name__ == "__main__":
    main()
