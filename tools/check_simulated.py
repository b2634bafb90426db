"""Runs the binary on ptxsim's two simulated cards. Nothing here is a measurement of speed.

It fails on any fault, if a loss strays from the CPU's, or if a steady CaBiLSTM step is not one graph of at most
40 kernels with one upload, no allocation and no wait for the card.
"""

import argparse
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measuring import Word, first_sentences, run, train

SMALL = "words.size=10 characters.size=6 characters.hidden=18 lstm.hidden=20 training.batch_sentences=3"
RUNS = [
    ("gtx1080ti", "f32", "cabilstm", "attention.dense=24"),
    ("h100", "f32", "cabilstm", "attention.dense=24"),
    ("h100", "bf16", "cabilstm", "attention.dense=24"),
    ("gtx1080ti", "f32", "lm-lstm-crf", "features.window=3"),
    ("h100", "f32", "lstm-cnn-crf", "decoder.tanh=true"),
]
TOLERANCE = {"f32": 0.001, "bf16": 0.01}
MOST_KERNELS = 40


def check_losses(engine: Path, simulator: Path, card: str, precision: str, preset: str, extra: str) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, sample = Path(name), Path("examples/sample/train.conll")
        data = first_sentences(sample, 7, folder / "train"), first_sentences(sample, 2, folder / "dev")
        options = ["--preset", preset, "--epochs=2", *(f"--set={setting}" for setting in f"{SMALL} {extra}".split())]
        expected = train(engine, data, folder / "cpu", *options).log
        actual = train(
            [simulator, "--card", card, "--", engine],
            data,
            folder / "gpu",
            *options,
            "--gpu=0",
            "--precision",
            precision,
        ).log
    losses = [(one["loss"], other["loss"]) for one, other in zip(actual, expected, strict=True)]
    print(f"{preset} on a simulated {card} in {precision}, beside the CPU: {losses}")
    assert all(abs(one / other - 1) < TOLERANCE[precision] for one, other in losses)


def check_step(engine: Path, simulator: Path, card: str) -> None:
    """Two runs differ by four steps. The dev sentence and the sample that is scored are the same in both."""
    counts = []
    for batch in 8, 1:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "data").write_text("to\tO\nHanoi\tB-LOC\n\n" * 5)
            command: list[Word] = [
                simulator,
                "--card",
                card,
                "--no-races",
                "--profile",
                folder / "profile",
                "--",
                engine,
            ]
            options = (
                f"--set={setting}" for setting in f"{SMALL} attention.dense=24 training.batch_sentences={batch}".split()
            )
            train(
                command, [folder / "data"] * 2, folder / "run", "--preset=cabilstm", "--epochs=1", "--gpu=0", *options
            )
            counts.append(
                {
                    name: int(count)
                    for name, count in re.findall(r"^([a-z ]+): (\d+)", (folder / "profile").read_text(), re.M)
                }
            )
    step = {name: (counts[1][name] - counts[0][name]) / 4 for name in counts[0]}
    print(f"a steady step on a simulated {card}: {step}")
    assert step["kernel launches"] <= MOST_KERNELS
    assert [step[name] for name in ("graph launches", "host to device", "allocations", "device to host")] == [
        1,
        1,
        0,
        0,
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("simulator", type=Path, help="ptxsim's `run`")
    parser.add_argument("--engine", type=Path, default=Path("target/release/engine"))
    args = parser.parse_args()
    print(run(args.simulator, "--", args.engine, "devices").output)
    with ThreadPoolExecutor(2) as pool:
        checks = [pool.submit(check_losses, args.engine, args.simulator, *one) for one in RUNS]
        checks += [pool.submit(check_step, args.engine, args.simulator, card) for card in ("gtx1080ti", "h100")]
        for check in checks:
            check.result()


if __name__ == "__main__":
    main()
