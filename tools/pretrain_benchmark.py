"""Times `engine pretrain fasttext` beside fastText and gensim, with the same text, settings and threads.

Our time is that of the whole command: reading, training and writing. A peer's leaves out writing, and gensim's is also
given for its epochs alone. Each peer runs in a fresh process. With --corpus, the same small tagger is trained on each
set of vectors. Needs fasttext, gensim, numpy, scikit-learn and seqeval.
"""

import argparse
import multiprocessing
import os
import statistics
import subprocess
import tempfile
import time
import unicodedata
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Settings:
    """fastText's defaults."""

    text: Path
    threads: int
    cbow: bool
    epochs: int
    dimensions: int = 100
    window: int = 5
    negatives: int = 5
    min_count: int = 5
    min_ngram: int = 3
    max_ngram: int = 6
    buckets: int = 2_000_000
    learning_rate: float = 0.05
    subsample: float = 1e-4


@dataclass
class Timing:
    wall: float = 0.0
    cpu: float = 0.0


Timings = dict[str, Timing]


@contextmanager
def timed() -> Iterator[Timing]:
    """CPU time includes that of finished child processes."""
    timing, wall, cpu = Timing(), time.perf_counter(), sum(os.times()[:4])
    yield timing
    timing.wall, timing.cpu = time.perf_counter() - wall, sum(os.times()[:4]) - cpu


def run_engine(engine: Path, method: str, settings: Settings, out: Path, options: list[str]) -> Timing:
    command = [str(engine), "pretrain", method, "--tokenized", f"--text={settings.text}", f"--out={out}", "--force"]
    with timed() as timing:
        done = subprocess.run([*command, f"--threads={settings.threads}", *options], capture_output=True, check=False)
    if done.returncode:
        raise SystemExit(done.stderr.decode())
    return timing


def run_nishan(engine: Path, settings: Settings, seed: int, out: Path) -> Timings:
    numbers = {name: value for name, value in vars(settings).items() if name not in ("text", "threads", "cbow")}
    options = [f"--{name.replace('_', '-')}={value}" for name, value in numbers.items()] + ["--cbow"] * settings.cbow
    return {"nishan": run_engine(engine, "fasttext", settings, out, [*options, f"--seed={seed}"])}


def run_fasttext(settings: Settings, _seed: int, out: Path) -> Timings:
    """Its Python interface takes no seed."""
    import fasttext

    with timed() as timing:
        model = fasttext.train_unsupervised(
            str(settings.text),
            model="cbow" if settings.cbow else "skipgram",
            dim=settings.dimensions,
            ws=settings.window,
            epoch=settings.epochs,
            neg=settings.negatives,
            minCount=settings.min_count,
            minn=settings.min_ngram,
            maxn=settings.max_ngram,
            bucket=settings.buckets,
            lr=settings.learning_rate,
            t=settings.subsample,
            thread=settings.threads,
            verbose=0,
        )
    rows = [" ".join([word, *map(str, model[word])]) for word in model.words]
    out.write_text("\n".join([f"{len(rows)} {settings.dimensions}", *rows, ""]), encoding="utf-8")
    return {"fastText": timing}


def run_gensim(settings: Settings, seed: int, out: Path) -> Timings:
    from gensim.models import FastText

    with timed() as whole:
        model = FastText(
            sg=int(not settings.cbow),
            vector_size=settings.dimensions,
            window=settings.window,
            negative=settings.negatives,
            ns_exponent=0.5,
            min_count=settings.min_count,
            min_n=settings.min_ngram,
            max_n=settings.max_ngram,
            bucket=settings.buckets,
            alpha=settings.learning_rate,
            sample=settings.subsample,
            workers=settings.threads,
            seed=seed,
        )
        # Given a file, gensim trains without Python's global lock, which is its fastest mode.
        model.build_vocab(corpus_file=str(settings.text))
        with timed() as epochs:
            model.train(corpus_file=str(settings.text), total_words=model.corpus_total_words, epochs=settings.epochs)
    model.wv.save_word2vec_format(str(out))
    return {"gensim": whole, "gensim, epochs alone": epochs}


def in_fresh_process(
    peer: Callable[[Settings, int, Path], Timings], settings: Settings, seed: int, out: Path
) -> Timings:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(peer, settings, seed, out).result()


def tagging_f1(vectors_file: Path, corpus: Path, seed: int) -> float:
    """Entity F1 of a one-layer network that sees nothing but the frozen vectors of five words."""
    from gensim.models import KeyedVectors
    from seqeval.metrics import f1_score
    from sklearn.neural_network import MLPClassifier

    vectors = KeyedVectors.load_word2vec_format(str(vectors_file))
    table = np.vstack([vectors.vectors / vectors.vectors.std(), np.zeros_like(vectors.vectors[0])])

    def examples(name: str) -> tuple[NDArray[np.float32], list[str]]:
        text = unicodedata.normalize("NFC", (corpus / name).read_text(encoding="utf-8"))
        windows, labels = [], []
        for block in text.strip("\n").split("\n\n"):
            rows = [line.split("\t") for line in block.split("\n")]
            indices = [-1, -1, *(vectors.key_to_index.get(row[0], -1) for row in rows), -1, -1]
            windows += [indices[start : start + 5] for start in range(len(rows))]
            labels += [row[-1] for row in rows]
        return table[np.array(windows)].reshape(len(labels), -1), labels

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Stochastic Optimizer: Maximum iterations")
        tagger = MLPClassifier((128,), max_iter=8, random_state=seed).fit(*examples("train.conll"))
    features, gold = examples("test.conll")
    return 100 * float(f1_score([gold], [tagger.predict(features).tolist()]))


def compare(args: argparse.Namespace, settings: Settings, tokens: int, folder: Path) -> None:
    timings: dict[str, list[Timing]] = {}
    scores: dict[str, list[float]] = {}
    for seed in range(1, args.repeats + 1):
        files = {name: folder / f"{name}-{seed}.vec" for name in ("nishan", "fastText", "gensim")}
        found = run_nishan(args.engine, settings, seed, files["nishan"])
        found |= in_fresh_process(run_fasttext, settings, seed, files["fastText"])
        found |= in_fresh_process(run_gensim, settings, seed, files["gensim"])
        for name, timing in found.items():
            timings.setdefault(name, []).append(timing)
            if args.corpus and name in files:
                scores.setdefault(name, []).append(tagging_f1(files[name], args.corpus, seed))
    walls = {name: statistics.median(run.wall for run in runs) for name, runs in timings.items()}
    cpus = {name: statistics.median(run.cpu for run in runs) for name, runs in timings.items()}
    print(f"{'':22}{'seconds':>8}{'CPU s':>8}{'words/s':>12}{'x ours':>8}{'CPU x':>8}  F1 by seed")
    for name, wall in walls.items():
        speed = f"{wall:8.1f}{cpus[name]:8.1f}{tokens * settings.epochs / wall:12,.0f}"
        ratios = f"{wall / walls['nishan']:8.1f}{cpus[name] / cpus['nishan']:8.1f}"
        print(f"{name:22}{speed}{ratios} ", *(f"{score:.1f}" for score in scores.get(name, [])), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="a sentence a line, with spaces between words")
    parser.add_argument("--engine", type=Path, default=Path("target/release/engine"))
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--cbow", action="store_true")
    parser.add_argument("--repeats", type=int, default=1, help="take the median of this many runs")
    parser.add_argument("--corpus", type=Path, help="a folder with train.conll and test.conll, to compare tagging F1")
    parser.add_argument("--keep", type=Path, help="an existing folder in which to leave the vectors")
    parser.add_argument("--fasttext-only", action="store_true", help="do not time glove and brown as well")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        # The peers do not normalise, so all three get normalised text.
        text, folder = Path(scratch, "text.txt"), args.keep or Path(scratch)
        content = unicodedata.normalize("NFC", args.text.read_text(encoding="utf-8")).encode()
        text.write_bytes(content)
        settings, tokens = Settings(text, args.threads, args.cbow, args.epochs), len(content.split())
        print(f"{'CBOW' if args.cbow else 'skip-gram'}: {tokens:,} words, {args.epochs} epochs, {args.threads} threads")
        compare(args, settings, tokens, folder)
        for method, name in () if args.fasttext_only else (("glove", "glove.vec"), ("brown", "brown.paths")):
            timing = run_engine(args.engine, method, settings, folder / name, [])
            print(f"{'nishan ' + method:22}{timing.wall:8.1f}{timing.cpu:8.1f}", flush=True)


if __name__ == "__main__":
    main()
