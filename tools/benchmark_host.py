"""Times the host's share of work on a GPU, by running the binary on the host harness with the kernels left out.

This is the least time that an epoch or a file could take on any card. The binary must have been built with nvcc.
"""

import argparse
import tempfile
from pathlib import Path

from measuring import Word, files, heading, row, run, train

EPOCHS = 25
ROUNDS = 5
LARGE_TOKENS = 2_000_000


def epoch_seconds(command: list[Word], corpus: Path, preset: str, folder: Path) -> float:
    def least(epochs: int) -> float:
        options: list[Word] = ["--preset", preset, "--epochs", epochs, "--set=training.patience=0", "--gpu=0"]
        return min(train(command, files(corpus), folder, *options).finished.seconds for _ in range(ROUNDS))

    return (least(EPOCHS) - least(1)) / (EPOCHS - 1)


def tokens_per_s(command: list[Word], corpus: Path, model: Path, large: Path) -> float:
    text = files(corpus)[0].read_text(encoding="utf-8").strip("\n") + "\n\n"
    tokens = sum(1 for line in text.splitlines() if line)
    copies = -(-LARGE_TOKENS // tokens)
    large.write_text(text * copies, encoding="utf-8")
    seconds = min(run(*command, "tag", "--model", model, large, "--gpu=0").seconds for _ in range(ROUNDS))
    return tokens * copies / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path, nargs="+")
    parser.add_argument("--engine", type=Path, default=Path("target/release/engine"))
    args = parser.parse_args()
    harness = Path("target/tmp/host-cuda").absolute()
    harness.mkdir(parents=True, exist_ok=True)
    run("make", "-C", Path(__file__).parent / "host-cuda", f"OUT={harness}")
    # The first graph is the check of the card, which has to give true results.
    command: list[Word] = ["env", "HOST_CUDA_GRAPHS=1", f"LD_LIBRARY_PATH={harness}", args.engine]
    heading("The host's share", "Corpus", "Preset", "An epoch, ms", "Tagging from file to file, tokens/s")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for corpus in args.corpora:
            for preset in "default", "cabilstm":
                epoch = epoch_seconds(command, corpus, preset, scratch / "run")
                speed = tokens_per_s(command, corpus, scratch / "run", scratch / "large.conll")
                row([corpus.name, preset, f"{1e3 * epoch:.1f}", f"{speed:,.0f}"])


if __name__ == "__main__":
    main()
