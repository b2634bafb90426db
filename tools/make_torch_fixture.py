"""Writes the loss and gradients that PyTorch gets from the CaBiLSTM in tests/fixtures/torch, which has format 1."""

import argparse
import json
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.func import functional_call

BATCH = [
    [("Shah", "B-PER"), ("Latif", "I-PER"), ("of", "O"), ("Bhit", "B-LOC"), ("of", "O"), ("Sindh", "B-LOC")],
    [("Huế", "B-LOC")],
    [("Shah", "B-PER"), ("Sachal", "B-PER"), ("سنڌ", "B-LOC")],
]
HEADS = 2

Weights = dict[str, Tensor]


def bilstm(weights: Weights, name: str, inputs: Tensor) -> tuple[Tensor, Tensor]:
    """The states, and each direction's last."""
    recurrent, given = weights[f"{name}.recurrent"].chunk(2), {}
    for direction, suffix in enumerate(["l0", "l0_reverse"]):
        bias = weights[f"{name}.bias"][0].chunk(2)[direction]
        given[f"weight_ih_{suffix}"] = weights[f"{name}.weight"].chunk(2, 1)[direction].T
        given[f"weight_hh_{suffix}"] = recurrent[direction].T
        given[f"bias_ih_{suffix}"], given[f"bias_hh_{suffix}"] = bias, torch.zeros_like(bias)
    lstm = nn.LSTM(inputs.shape[1], len(recurrent[0]), bidirectional=True, dtype=torch.float64)
    states, (last, _) = functional_call(lstm, given, (inputs,))
    return states, last.flatten()


def emissions(weights: Weights, words: list[int], spellings: list[list[int]]) -> Tensor:
    spelled = [bilstm(weights, "characters.lstm", weights["characters.table"][rows])[1] for rows in spellings]
    states = bilstm(weights, "lstm.0", torch.cat([weights["words.table"][words], torch.stack(spelled)], 1))[0]
    dense = states @ weights["dense.weight"] + weights["dense.bias"]
    given = {
        "in_proj_weight": weights["attention.input.weight"].T,
        "in_proj_bias": weights["attention.input.bias"][0],
        "out_proj.weight": weights["attention.output.weight"].T,
        "out_proj.bias": weights["attention.output.bias"][0],
    }
    attention = nn.MultiheadAttention(dense.shape[1], HEADS, dtype=torch.float64)
    mixed = functional_call(attention, given, (dense, dense, dense))[0]
    return (dense + mixed) @ weights["emissions.weight"] + weights["emissions.bias"]


def crf_loss(scores: Tensor, moves: Tensor, gold: list[int]) -> Tensor:
    """The last row and column of `moves` are the sentence's edge."""
    before = moves[-1, :-1] + scores[0]
    for row in scores[1:]:
        before = torch.logsumexp(before[:, None] + moves[:-1, :-1], 0) + row
    gold_score = scores[range(len(gold)), gold].sum() + moves[[-1, *gold], [*gold, -1]].sum()
    return torch.logsumexp(before + moves[:-1, -1], 0) - gold_score


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("tests/fixtures/torch"))
    args = parser.parse_args()
    batch, model = args.out / "batch.conll", args.out / "model.safetensors"
    rows = ("".join(f"{word}\t{label}\n" for word, label in sentence) for sentence in BATCH)
    batch.write_text("\n".join(rows), encoding="utf-8")

    stored = load_file(model)
    weights = {name: value.double().requires_grad_() for name, value in stored.items() if value.is_floating_point()}
    words, characters = (bytes(stored[f"vocabulary.{name}"]).split(b"\xff") for name in ("words", "characters"))
    kinds = json.loads(bytes(stored["description"]))["tags"]["names"]
    tags = ["O", *(f"{role}-{kind}" for kind in kinds for role in "BI")]
    is_illegal = [[to[0] == "I" and to[1:] != start[1:] for to in [*tags, "O"]] for start in [*tags, "O"]]
    moves = weights["crf.moves"].masked_fill(torch.tensor(is_illegal), -1e4)
    losses = []
    for sentence in BATCH:
        spellings = [[1 + characters.index(character.encode()) for character in word] for word, _ in sentence]
        scores = emissions(weights, [1 + words.index(word.encode()) for word, _ in sentence], spellings)
        losses.append(crf_loss(scores, moves, [tags.index(label) for _, label in sentence]))
    loss = torch.stack(losses).mean()
    gradients = dict(zip(weights, torch.autograd.grad(loss, list(weights.values())), strict=True)) | {"loss": loss}
    short = {name: [float(f"{x:.6g}") for x in values.flatten().tolist()] for name, values in gradients.items()}
    (args.out / "gradients.json").write_text(json.dumps(short, separators=(",", ":"), sort_keys=True) + "\n")


if __name__ == "__main__":
    main()
