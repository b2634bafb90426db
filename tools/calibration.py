"""Prints the expected calibration error of models' entity probabilities on a test file, over ten equal bins."""

import argparse
from pathlib import Path

from measuring import run

BINS = 10


def calibration_error(engine: Path, model: Path, test: Path) -> float:
    golds, gaps, count = run(engine, "convert", test, "--to=jsonl", "--to-scheme=bioes").records(), [0.0] * BINS, 0
    for gold, sentence in zip(
        golds, run(engine, "tag", "--model", model, test, "--output=jsonl").records(), strict=True
    ):
        for span in sentence["spans"]:
            tags = gold["tags"][span["token_start"] : span["token_end"]]
            roles = "S" if len(tags) == 1 else "B" + "I" * (len(tags) - 2) + "E"
            is_right = tags == [f"{role}-{span['label']}" for role in roles]
            gaps[min(int(BINS * span["probability"]), BINS - 1)] += span["probability"] - is_right
            count += 1
    return sum(map(abs, gaps)) / count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("test", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--engine", type=Path, default=Path("target/release/engine"))
    args = parser.parse_args()
    for model in args.models:
        print(f"{calibration_error(args.engine, model, args.test):.3f}", model)


if __name__ == "__main__":
    main()
