"""Runs the binary on ptxsim's two simulated cards. Nothing here is a measurement of speed.

It fails on any fault, if a loss strays from the CPU's, or if a steady step is not one graph of few kernels with
one upload, no allocation and no wait for the card. With --corpus it instead trains, resumes and tags at full size on
some sentences of that corpus, and counts the matrix products' instructions, which takes a few minutes.
"""

import argparse
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measuring import Record, Word, files, first_sentences, run, train
from simulator import CARDS, Simulator, calls, kernels

SMALL = "words.size=10 characters.size=6 characters.hidden=18 lstm.hidden=20 training.batch_sentences=3"
ENCODER = "encoder.name=tests/fixtures/encoders/xlm-roberta words.size=0"
RUNS = [
    ("gtx1080ti", "f32", "cabilstm", "attention.dense=24"),
    ("h100", "f32", "cabilstm", "attention.dense=24"),
    ("h100", "bf16", "cabilstm", "attention.dense=24"),
    ("gtx1080ti", "f32", "lm-lstm-crf", "features.window=3"),
    ("h100", "f32", "lstm-cnn-crf", "decoder.tanh=true"),
    ("h100", "tf32", "default", "language_model.least_count=2"),
    ("gtx1080ti", "f32", "encoder", f"{ENCODER} encoder.trained=1"),
    ("h100", "f32", "encoder", ENCODER),
]
TOLERANCE = {"f32": 0.001, "tf32": 0.003, "bf16": 0.01}
MOST_KERNELS = {"cabilstm": 40, "default": 45}
FULL_SIZE_SENTENCES = 32
# Of the instructions of the kernels that do the greater half of the products' arithmetic.
LEAST_MULTIPLY_ADDS = 0.7


def assignments(settings: str) -> list[Word]:
    return [f"--set={setting}" for setting in settings.split()]


def compare_losses(what: str, actual: list[Record], expected: list[Record], precision: str) -> None:
    losses = [(one["loss"], other["loss"]) for one, other in zip(actual, expected, strict=True)]
    print(f"{what} in {precision}, beside the CPU: {losses}", flush=True)
    assert all(abs(one / other - 1) < TOLERANCE[precision] for one, other in losses)


def check_losses(simulator: Simulator, card: str, precision: str, preset: str, extra: str) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, sample = Path(name), Path("examples/sample/train.conll")
        data = first_sentences(sample, 7, folder / "train"), first_sentences(sample, 2, folder / "dev")
        options = ["--preset", preset, "--epochs=2", *assignments(f"{SMALL} training.least_batches=1 {extra}")]
        expected = train(simulator.engine, data, folder / "cpu", *options).log
        actual = train(simulator.command(card), data, folder / "gpu", *options, "--gpu=0", "--precision", precision).log
    compare_losses(f"{preset} on a simulated {card}", actual, expected, precision)


def check_step(simulator: Simulator, card: str, preset: str, extra: str) -> None:
    """Two runs differ by four steps. The dev sentence and the sample that is scored are the same in both."""
    counts = []
    for batch in 8, 1:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "data").write_text("to\tO\nHanoi\tB-LOC\n\n" * 5)
            settings = assignments(f"{SMALL} {extra} training.batch_sentences={batch} training.least_batches=1")
            command = simulator.command(card, folder / "profile")
            train(
                command, [folder / "data"] * 2, folder / "run", "--preset", preset, "--epochs=1", "--gpu=0", *settings
            )
            counts.append(calls(folder / "profile"))
    step = {name: (counts[1][name] - counts[0][name]) / 4 for name in counts[0]}
    print(f"a steady step of {preset} on a simulated {card}: {step}", flush=True)
    assert step["kernel launches"] <= MOST_KERNELS[preset]
    assert (step["graph launches"], step["host to device"]) == (1, 1)
    assert (step["allocations"], step["device to host"]) == (0, 0)


def check_products(what: str, profile: Path) -> None:
    assert not any(kernel.spilled_bytes for kernel in kernels(profile))
    products = sorted((one for one in kernels(profile) if one.name.startswith("gemm")), key=lambda one: -one.flops)
    whole = sum(kernel.multiply_adds for kernel in products)
    lines = [f"{what}: multiply-adds are {whole / sum(one.warp_instructions for one in products):.0%} of all products"]
    dense = 0.0
    for kernel in products:
        share = kernel.multiply_adds / kernel.warp_instructions
        lines.append(f"    {kernel.name}: {share:.0%}, in {kernel.multiply_adds / whole:.0%} of the arithmetic")
        dense += kernel.multiply_adds * (share >= LEAST_MULTIPLY_ADDS)
    print("\n".join(lines), flush=True)
    assert dense > whole / 2


def check_full_size(simulator: Simulator, card: str, preset: str, corpus: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, (whole, dev, _) = Path(name), files(corpus)
        data = first_sentences(whole, FULL_SIZE_SENTENCES, folder / "train"), first_sentences(dev, 6, folder / "dev")
        # So few sentences would otherwise make small batches, and give the language model next to no words.
        options = ["--preset", preset, *assignments("training.least_batches=1 language_model.least_count=1")]
        expected = train(simulator.engine, data, folder / "cpu", *options, "--epochs=2").log
        command, what = simulator.command(card, folder / "profile"), f"{preset} on a simulated {card}"
        train(command, data, folder / "gpu", *options, "--gpu=0", "--epochs=1")
        (folder / "profile").rename(folder / "first")
        resumed = train(command, data, folder / "gpu", *options, "--gpu=0", "--epochs=2", existing="--resume")
        compare_losses(f"{what}, resumed", resumed.log, expected, "f32")
        tagging: list[Word] = ["tag", "--model", resumed.folder, data[1]]
        assert run(*command, *tagging, "--gpu=0").output == run(simulator.engine, *tagging).output
        check_products(what, folder / "first")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("simulator", type=Path, help="ptxsim's `run`")
    parser.add_argument("--engine", type=Path, default=Path("target/release/engine"))
    parser.add_argument("--corpus", type=Path, help="a folder with train.conll and dev.conll")
    args = parser.parse_args()
    simulator = Simulator(args.simulator, args.engine)
    print(run(args.simulator, "--", args.engine, "devices").output)
    with ThreadPoolExecutor(2) as pool:
        if args.corpus:
            pairs = [(card, preset) for preset in ("default", "cabilstm") for card in CARDS]
            checks = [pool.submit(check_full_size, simulator, *pair, args.corpus) for pair in pairs]
        else:
            checks = [pool.submit(check_losses, simulator, *one) for one in RUNS]
            checks += [pool.submit(check_step, simulator, card, "cabilstm", "attention.dense=24") for card in CARDS]
            checks += [pool.submit(check_step, simulator, card, "default", "") for card in CARDS]
        for check in checks:
            check.result()


if __name__ == "__main__":
    main()
