"""Nishan beside its peers on the CPU, in one run. Prints the tables of docs/performance.md.

Each corpus is a folder with train.conll, dev.conll and test.conll: tabs between columns, and the label last.
Needs the packages in peers/requirements.txt, and an otherwise idle machine.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

from measuring import f1, files, first_sentences, heading, peer, ratio, row, run, train


def cabilstm(args: argparse.Namespace, scratch: Path) -> None:
    tables: dict[str, list[list[object]]] = {"training": [], "tagging": [], "one": []}
    for corpus in args.corpora:
        whole, dev, test = files(corpus)
        data = first_sentences(whole, args.sentences, scratch / "train"), first_sentences(dev, 50, scratch / "dev")
        for threads in args.threads:
            epoch, torch, *onnx = peer("onnx_cabilstm", *data, test, "--threads", threads)
            assert abs(onnx[0]["test_f1"] - torch["test_f1"]) < 0.2, "ONNX Runtime must run the same network"
            ours = train(args.engine, data, scratch / "run", "--preset=cabilstm", "--epochs=1", "--threads", threads)
            run(args.engine, "quantize", "--model", ours.folder, "--out", scratch / "int8", "--force")
            timing = "bench", "--json", "--tag", test, "--threads", threads, "--model"
            exact, rounded = (
                run(args.engine, *timing, model).records()[0] for model in (ours.folder, scratch / "int8")
            )
            tagging = "tag", "--model", ours.folder, "--threads", threads
            start = min(run(args.engine, *tagging, given="One short sentence to tag.").seconds for _ in range(5))

            name, speed, peak = f"{corpus.name}, {threads}", epoch["train_tokens_per_s"], ours.finished.peak_mb
            training = [f"{ours.tokens_per_s:,.0f}", f"{speed:,}", ratio(ours.tokens_per_s, speed)]
            tables["training"].append([name, *training, f"{peak:.0f}", torch["training_peak_mb"]])
            a, b, c, d, e = (one["tag_tokens_per_s"] for one in (exact, rounded, torch, *onnx))
            tables["tagging"].append(
                [name, f"{a:,.0f}", ratio(a, c), ratio(a, d), f"{b:,.0f}", ratio(b, c), ratio(b, e)]
            )
            a, c, d = (one["one_sentence_ms"] for one in (exact, torch, onnx[0]))
            tables["one"].append([name, f"{a:.2f}", ratio(c, a), ratio(d, a), f"{1000 * start:.0f}"])
    for (title, *columns), rows in zip(
        [
            ("CaBiLSTM: training", "Tokens/s", "PyTorch", "Ratio", "Peak MB", "PyTorch"),
            (
                "CaBiLSTM: tagging",
                "f32 tokens/s",
                "To PyTorch",
                "To ONNX f32",
                "int8 tokens/s",
                "To PyTorch",
                "To ONNX int8",
            ),
            ("CaBiLSTM: one sentence", "ms", "To PyTorch", "To ONNX f32", "From process start, ms"),
        ],
        tables.values(),
        strict=True,
    ):
        heading(title, "Corpus, threads", *columns)
        for cells in rows:
            row(cells)


def crf(args: argparse.Namespace, scratch: Path) -> None:
    columns = "Test F1", "CRFsuite", "100 iterations, s", "Ratio", "Tagging, tokens/s", "Ratio", "To ready features"
    heading(f"The feature CRF, on {max(args.threads)} threads", "Corpus", *columns)
    for corpus in args.corpora:
        *data, test = files(corpus)
        (theirs,), threads = peer("crfsuite_tagger", data[0], test), ("--threads", max(args.threads))
        ours = train(args.engine, data, scratch / "run", "--preset=crf", *threads)
        speed = run(args.engine, "bench", "--json", "--tag", test, "--model", ours.folder, *threads).records()[0][
            "tag_tokens_per_s"
        ]
        seconds, scores = (
            sum(epoch["train_seconds"] for epoch in ours.log),
            (f1(args.engine, ours.folder, test), theirs["test_f1"]),
        )
        ratios = (ratio(speed, theirs[key]) for key in ("tag_tokens_per_s", "tag_tokens_per_s_features_ready"))
        row(
            [
                corpus.name,
                *(f"{score:.1f}" for score in scores),
                f"{seconds:.1f}",
                ratio(theirs["optimise_s"], seconds),
                f"{speed:,.0f}",
                *ratios,
            ]
        )


def lm_lstm_crf(args: argparse.Namespace, scratch: Path) -> None:
    heading("LM-LSTM-CRF: training", "Corpus, threads", "Tokens/s", "PyTorch", "Ratio")
    for corpus in args.corpora:
        whole, dev, _ = files(corpus)
        data = first_sentences(whole, args.sentences, scratch / "train"), first_sentences(dev, 5, scratch / "dev")
        for threads in args.threads:
            theirs = peer("torch_lm_lstm_crf", *data, data[1], "--threads", threads)[0]["train_tokens_per_s"]
            ours = train(args.engine, data, scratch / "run", "--preset=lm-lstm-crf", "--epochs=1", "--threads", threads)
            row(
                [
                    f"{corpus.name}, {threads}",
                    f"{ours.tokens_per_s:,.0f}",
                    f"{theirs:,}",
                    ratio(ours.tokens_per_s, theirs),
                ]
            )


def default(args: argparse.Namespace, scratch: Path) -> None:
    columns = "Test F1", "spaCy", "Training, s", "spaCy", "Tagging, tokens/s", "Ratio"
    heading("The default and spaCy, each on one thread", "Corpus", *columns)
    for corpus in args.corpora:
        *data, test = files(corpus)
        (theirs,), ours = peer("spacy_tagger", *data, test), train(args.engine, data, scratch / "run", "--threads=1")
        speed = run(args.engine, "bench", "--json", "--tag", test, "--model", ours.folder, "--threads=1").records()[0][
            "tag_tokens_per_s"
        ]
        scores = f"{f1(args.engine, ours.folder, test):.1f}", f"{theirs['test_f1']:.1f}"
        row(
            [
                corpus.name,
                *scores,
                f"{ours.finished.seconds:.0f}",
                theirs["train_s"],
                f"{speed:,.0f}",
                ratio(speed, theirs["tag_tokens_per_s"]),
            ]
        )


SECTIONS: dict[str, Callable[[argparse.Namespace, Path], None]] = {
    "cabilstm": cabilstm,
    "crf": crf,
    "lm-lstm-crf": lm_lstm_crf,
    "default": default,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path, nargs="+")
    parser.add_argument("--engine", type=Path, default=Path("target/release/engine"))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--sentences", type=int, default=640, help="networks are timed on so many training sentences")
    parser.add_argument("--only", choices=SECTIONS, nargs="+", default=list(SECTIONS))
    args = parser.parse_args()
    print(run(args.engine, "devices").output.splitlines()[0])
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.only:
            SECTIONS[name](args, Path(scratch))


if __name__ == "__main__":
    main()
