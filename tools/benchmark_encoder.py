"""Times the engine's encoders beside `transformers` on the same threads or card, for docs/encoders.md.

A corpus is a folder with train.conll, dev.conll and test.conll. The systems take turns, and the best round counts.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from measuring import PEERS, Finished, Word, f1, files, first_sentences, heading, ratio, row, run, train

CPU_STEP_SENTENCES = 96
GPU_STEP_SENTENCES = 2048


class Benchmark:
    def __init__(self, args: argparse.Namespace, scratch: Path) -> None:
        self.args = args
        self.scratch = scratch
        self.data = files(args.corpus)
        self.ours: list[Word] = ["--threads", args.threads]
        self.theirs: list[Word] = ["--threads", args.threads]
        if args.gpu:
            self.ours += ["--gpu=0", f"--precision={args.gpu}"]
            self.theirs += ["--device=cuda"]

    def peer(self, *words: Word) -> Finished:
        return run(sys.executable, PEERS / "transformers_tagger.py", *words, *self.theirs, limit=6 * 3600)

    def peer_training(self, data: list[Path], *options: Word) -> Finished:
        mixed = ["--autocast"] if self.args.gpu == "bf16" else []
        return self.peer("train", self.args.model, *data, *options, *mixed)

    def tagging(self) -> None:
        """The time to load the model is that of tagging one sentence, and is left out of the speed."""
        engine = self.args.engine
        floats = self.scratch / "floats"
        integers = self.scratch / "integers"
        run(engine, "import", self.args.model, "--out", floats)
        run(engine, "quantize", "--model", floats, "--out", integers)
        words = self.scratch / "words.conll"
        text = first_sentences(self.data[2], self.args.sentences, words).read_text(encoding="utf-8")
        count = sum(1 for line in text.splitlines() if line)
        one = first_sentences(self.data[2], 1, self.scratch / "one.conll")
        outputs = {}
        loading: dict[str, list[float]] = {"transformers": [], "Nishan f32": [], "Nishan int8": []}
        speeds: dict[str, list[float]] = {name: [] for name in loading}
        for _ in range(self.args.rounds):
            for size in 16, 64:
                finished = self.peer("tag", self.args.model, words, "--batch", size, "--out", self.scratch / "theirs")
                speed = finished.records()[0]["tag_tokens_per_s"]
                speeds["transformers"].append(speed)
                loading["transformers"].append(finished.seconds - count / speed)
            outputs["transformers"] = (self.scratch / "theirs").read_text(encoding="utf-8")
            for name, model in ("Nishan f32", floats), ("Nishan int8", integers):
                loading[name].append(run(engine, "tag", "--model", model, one, *self.ours).seconds)
                finished = run(engine, "tag", "--model", model, words, *self.ours)
                speeds[name].append(count / (finished.seconds - min(loading[name])))
                outputs[name] = finished.output

        columns = "Loading, s", "Words/s", "Ratio", "Same tags", "Same, once an entity's first I is B"
        heading(f"{self.args.model} on {count} words", "System", *columns)
        expected = tags(outputs["transformers"])
        for name, own in speeds.items():
            found = tags(outputs[name])
            agreements = agreement(found, expected), agreement(with_starts(found), with_starts(expected))
            speed = max(own)
            cells = f"{min(loading[name]):.1f}", f"{speed:,.0f}", ratio(speed, max(speeds["transformers"]))
            row([name, *cells, *agreements])

    def step(self) -> None:
        """Every layer is trained, in batches of 16 sentences. The pieces' embeddings are frozen in both."""
        count = GPU_STEP_SENTENCES if self.args.gpu else CPU_STEP_SENTENCES
        some = first_sentences(self.data[0], count, self.scratch / "some.conll")
        few = first_sentences(self.data[1], 8, self.scratch / "few.conll")
        layers = self.args.layers
        settings = f"encoder.layers={layers}", f"encoder.trained={layers}", "training.least_batches=1"
        options: list[Word] = ["--encoder", self.args.model, "--epochs=2", "--set=training.batch_sentences=16"]
        options += [f"--set={setting}" for setting in settings]
        ours = []
        theirs = []
        for _ in range(self.args.rounds):
            ours.append(train(self.args.engine, [some, few], self.scratch / "run", *options, *self.ours).tokens_per_s)
            log = self.peer_training([some, few, few], "--epochs=2", "--layers", layers, "--trained", layers).records()
            theirs += [epoch["train_tokens_per_s"] for epoch in log[:-1]]
        heading(f"Steps of {layers} layers of {self.args.model}", "System", "Words/s", "Ratio")
        row(["transformers", f"{max(theirs):,.0f}", ""])
        row(["Nishan", f"{max(ours):,.0f}", ratio(max(ours), max(theirs))])

    def training(self) -> None:
        """Our defaults beside the usual fine-tuning of every weight, each from command to command's end."""
        heading(f"{self.args.model} on {self.args.corpus.name}", "System", "Test F1", "Seconds", "Peak MB")
        options: list[Word] = ["--encoder", self.args.model, *self.ours]
        ours = train(self.args.engine, self.data, self.scratch / "run", *options, limit=6 * 3600)
        score = f1(self.args.engine, ours.folder, self.data[2], *self.ours)
        row(["Nishan", f"{score:.2f}", f"{ours.finished.seconds:.0f}", f"{ours.finished.peak_mb:.0f}"])
        theirs = self.peer_training(self.data)
        row(["transformers", theirs.records()[-1]["test_f1"], f"{theirs.seconds:.0f}", f"{theirs.peak_mb:.0f}"])


def tags(columns: str) -> list[list[str]]:
    return [[line.split("\t")[-1] for line in block.split("\n")] for block in columns.strip("\n").split("\n\n")]


def with_starts(sentences: list[list[str]]) -> list[list[str]]:
    """An `I` tag that continues nothing begins an entity, for scorers and for the engine, which writes `B` there."""
    return [
        [
            f"B{tag[1:]}" if tag.startswith("I-") and before[1:] != tag[1:] else tag
            for before, tag in zip(["O", *sentence], sentence, strict=False)
        ]
        for sentence in sentences
    ]


def agreement(some: list[list[str]], others: list[list[str]]) -> str:
    pairs = [pair for one, other in zip(some, others, strict=True) for pair in zip(one, other, strict=True)]
    return f"{sum(one == other for one, other in pairs) / len(pairs):.2%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=["tagging", "step", "training"])
    parser.add_argument("model", help="a name on the Hub, or a folder; for `tagging`, of a token classifier")
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--engine", type=Path, default=Path("target/release/engine"))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--gpu", choices=["f32", "tf32", "bf16"], help="run on the first card, in this precision")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--layers", type=int, default=12, help="for `step`")
    parser.add_argument("--sentences", type=int, default=400, help="for `tagging`")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        getattr(Benchmark(args, Path(scratch)), args.work)()


if __name__ == "__main__":
    main()
