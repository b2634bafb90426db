"""Writes seeded random label sequences with seqeval's scores for them, which the scorer's tests must match.

Usage: pip install seqeval && python tools/make_seqeval_fixture.py > tests/fixtures/seqeval.jsonl
"""

import json
import random
from typing import Any

from seqeval.metrics import accuracy_score, classification_report
from seqeval.scheme import BILOU, IOB2, IOBES

TYPES = ["A", "B", "c-d"]
CASES = 20
# The name of the gold's scheme, its letters, and seqeval's class for strict scoring.
SCHEMES: list[tuple[str, str, Any]] = [
    ("iob2", "BI", IOB2),
    ("bioes", "BIES", IOBES),
    ("bilou", "BILU", BILOU),
]


def legal(rng: random.Random, letters: str) -> list[str]:
    """A well-formed sentence."""
    labels: list[str] = []
    for _ in range(rng.randint(1, 6)):
        kind, length = rng.choice(TYPES), rng.randint(0, 3)
        prefixes = ["B"] + ["I"] * (length - 1)
        if len(letters) == 4:
            prefixes[-1] = letters[3] if length == 1 else letters[2]
        labels += [f"{prefix}-{kind}" for prefix in prefixes] if length else ["O"]
    return labels


def corrupt(rng: random.Random, labels: list[str], letters: str, rate: float) -> list[str]:
    """The labels with a share of them drawn at random, which often breaks the scheme."""
    choices = ["O"] * 3 + [f"{letter}-{kind}" for letter in letters for kind in TYPES]
    return [rng.choice(choices) if rng.random() < rate else label for label in labels]


def scores(gold: list[list[str]], predicted: list[list[str]], scheme: Any) -> dict[str, list[float]]:
    """Precision, recall and F1 as percentages, by type and averaged. With a scheme, the scoring is strict."""
    mode = "strict" if scheme else None
    report = classification_report(gold, predicted, output_dict=True, mode=mode, scheme=scheme, zero_division=0)
    return {
        name: [round(100 * float(row[key]), 6) for key in ("precision", "recall", "f1-score")]
        for name, row in report.items()
        if name != "weighted avg"
    }


def main() -> None:
    rng = random.Random(7)
    for name, letters, scheme in SCHEMES:
        for _ in range(CASES):
            gold = [corrupt(rng, legal(rng, letters), letters, 0.05) for _ in range(8)]
            rate = rng.choice([0.1, 0.3, 1.0])
            predicted = [corrupt(rng, labels, letters, rate) for labels in gold]
            case: dict[str, Any] = {
                "scheme": name,
                "gold": [" ".join(labels) for labels in gold],
                "predicted": [" ".join(labels) for labels in predicted],
                "accuracy": round(100 * accuracy_score(gold, predicted), 6),
                "strict": scores(gold, predicted, scheme),
            }
            # seqeval's default mode does not know the letters L and U.
            if name != "bilou":
                case["conlleval"] = scores(gold, predicted, None)
            print(json.dumps(case, separators=(",", ":")))


if __name__ == "__main__":
    main()
