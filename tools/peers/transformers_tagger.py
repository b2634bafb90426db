"""A token classifier in `transformers`: the usual fine-tuning, and tagging.

`train` prints one JSON line an epoch, and then the test F1 of the epoch that was best on dev. `tag` writes columns, and
prints its speed once the model is loaded. A word takes the scores of its first piece. Batches hold
sentences of like length, so that little padding is computed.
"""

import argparse
import json
import random
import resource
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from columns import Sentence, f1_score, labels, read
from torch import Tensor, nn
from transformers import AutoModelForTokenClassification, AutoTokenizer, get_linear_schedule_with_warmup

IGNORED = -100

# Each family's class has other attributes.
Classifier = Any


@dataclass
class Batch:
    # Each sentence's place in its corpus.
    rows: list[int]
    inputs: dict[str, Tensor]
    # For each sentence, the first piece of each word. A word with none has that of the start mark.
    first_pieces: list[list[int]]


class Reader:
    def __init__(self, name: str, device: str, has_joined_words: bool = False) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(name, add_prefix_space=True)
        self.device = device
        self.has_joined_words = has_joined_words

    def batches(self, corpus: list[Sentence], size: int) -> Iterator[Batch]:
        words = [[row[0].replace("_", " ") if self.has_joined_words else row[0] for row in one] for one in corpus]
        encoded = self.tokenizer(words, is_split_into_words=True, truncation=True, max_length=512)
        order = sorted(range(len(corpus)), key=lambda row: len(encoded["input_ids"][row]))
        for start in range(0, len(order), size):
            rows = order[start : start + size]
            padded = self.tokenizer.pad({"input_ids": [encoded["input_ids"][row] for row in rows]}, return_tensors="pt")
            first_pieces = []
            for row in rows:
                firsts = {word: piece for piece, word in reversed(list(enumerate(encoded.word_ids(row))))}
                first_pieces.append([firsts.get(word, 0) for word in range(len(corpus[row]))])
            yield Batch(rows, {key: value.to(self.device) for key, value in padded.items()}, first_pieces)


def clock(device: str) -> float:
    if device != "cpu":
        torch.cuda.synchronize()
    return time.perf_counter()


def targets(batch: Batch, corpus: list[Sentence], tag_numbers: dict[str, int]) -> Tensor:
    ids = batch.inputs["input_ids"]
    numbers = torch.full(ids.shape, IGNORED)
    for place, (row, first_pieces) in enumerate(zip(batch.rows, batch.first_pieces, strict=True)):
        numbers[place, first_pieces] = torch.tensor([tag_numbers[word[-1]] for word in corpus[row]])
    return numbers.to(ids.device)


@torch.inference_mode()
def tag(model: Classifier, reader: Reader, corpus: list[Sentence], size: int) -> list[list[str]]:
    model.eval()
    tagged: list[list[str]] = [[] for _ in corpus]
    for batch in reader.batches(corpus, size):
        best = model(**batch.inputs).logits.argmax(-1).tolist()
        for row, first_pieces, own in zip(batch.rows, batch.first_pieces, best, strict=True):
            tagged[row] = [model.config.id2label[own[piece]] for piece in first_pieces]
    return tagged


def blocks(model: Classifier) -> nn.ModuleList:
    base = model.base_model
    return (base.encoder if hasattr(base, "encoder") else base.transformer).layer


def new_classifier(args: argparse.Namespace, tag_names: list[str]) -> Classifier:
    sizes = {"num_hidden_layers": args.layers} if args.layers else {}
    model = AutoModelForTokenClassification.from_pretrained(
        args.model, id2label=dict(enumerate(tag_names)), dtype=torch.float32, **sizes
    )
    if args.trained:
        embeddings = model.base_model.embeddings
        frozen = blocks(model)[: -args.trained]
        (embeddings if frozen else embeddings.word_embeddings).requires_grad_(False)
        frozen.requires_grad_(False)
    return model.to(args.device)


def train(args: argparse.Namespace) -> None:
    data, dev, test = read(args.train), read(args.dev), read(args.test)
    tag_names = sorted({name for sentence in labels(data) for name in sentence})
    tag_numbers = {name: number for number, name in enumerate(tag_names)}
    reader = Reader(args.model, args.device, args.joined)
    model = new_classifier(args, tag_names)
    batches = [(batch.inputs, targets(batch, data, tag_numbers)) for batch in reader.batches(data, args.batch)]
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trained, args.lr, weight_decay=0.01, fused=True)
    steps = args.epochs * len(batches)
    schedule = get_linear_schedule_with_warmup(optimizer, steps // 10, steps)
    best_f1 = -1.0
    best_state = {}
    for epoch in range(args.epochs):
        model.train()
        random.shuffle(batches)
        start = clock(args.device)
        for inputs, numbers in batches:
            with torch.autocast(args.device, torch.bfloat16, enabled=args.autocast):
                loss = model(**inputs, labels=numbers).loss
            loss.backward()
            nn.utils.clip_grad_norm_(trained, 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
        seconds = clock(args.device) - start
        f1 = 100 * f1_score(labels(dev), tag(model, reader, dev, args.batch))
        speed = round(sum(map(len, data)) / seconds)
        record = {"epoch": epoch + 1, "train_seconds": seconds, "train_tokens_per_s": speed, "dev_f1": round(f1, 2)}
        print(json.dumps(record), flush=True)
        if f1 > best_f1:
            best_f1 = f1
            best_state = {name: value.clone() for name, value in model.state_dict().items()}
    model.load_state_dict(best_state)
    test_f1 = 100 * f1_score(labels(test), tag(model, reader, test, args.batch))
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    print(json.dumps({"test_f1": round(test_f1, 2), "training_peak_mb": peak_mb}))


def tag_file(args: argparse.Namespace) -> None:
    reader = Reader(args.model, args.device)
    model = AutoModelForTokenClassification.from_pretrained(args.model, dtype=torch.float32).to(args.device)
    start = clock(args.device)
    corpus = read(args.file)
    with open(args.out, "w", encoding="utf-8") as out:
        for sentence, tags in zip(corpus, tag(model, reader, corpus, args.batch), strict=True):
            out.write("".join(f"{row[0]}\t{name}\n" for row, name in zip(sentence, tags, strict=True)) + "\n")
    speed = sum(map(len, corpus)) / (clock(args.device) - start)
    print(json.dumps({"tag_tokens_per_s": round(speed)}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    training = commands.add_parser("train")
    tagging = commands.add_parser("tag")
    for command, work in (training, train), (tagging, tag_file):
        command.set_defaults(work=work)
        command.add_argument("model", help="a name on the Hub, or a folder")
        command.add_argument("--device", default="cpu")
        command.add_argument("--threads", type=int)
        command.add_argument("--batch", type=int, default=16, help="sentences")
    tagging.add_argument("file")
    tagging.add_argument("--out", required=True)
    for name in "train", "dev", "test":
        training.add_argument(name)
    training.add_argument("--epochs", type=int, default=5)
    training.add_argument("--lr", type=float, default=5e-5)
    training.add_argument("--layers", type=int, help="keep only so many")
    training.add_argument("--trained", type=int, help="train only the top N layers, and not the pieces' embeddings")
    training.add_argument("--joined", action="store_true", help="read `_` in a word as a space")
    training.add_argument("--autocast", action="store_true", help="mixed precision, for a GPU")
    args = parser.parse_args()
    random.seed(1)
    torch.manual_seed(1)
    torch.set_flush_denormal(True)
    torch.set_float32_matmul_precision("highest" if args.device == "cpu" else "high")
    if args.threads:
        torch.set_num_threads(args.threads)
    args.work(args)


if __name__ == "__main__":
    main()
