"""The command line, training loop and timings that the PyTorch peers share.

A run prints one JSON line an epoch, then one for tagging the test file with the model in memory.
These peers have only been run on CPUs.
"""

import argparse
import copy
import json
import random
import resource
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
from columns import Sentence, f1_score, labels, read
from torch import Tensor, nn
from torch_batches import Batch, Encoder
from torch_crf import Crf
from torch_steps import GraphedStep

AVERAGINGS = 16


class Tagger(nn.Module, ABC):
    """A network with its training recipe. `forward(words, batch)` gives the scores that its CRF takes."""

    encoder: Encoder
    crf: Crf
    batch_size: int
    gradient_norm: float
    gpu_tagging_sizes: tuple[int, ...]
    # The model is a running average of its weights over about this many epochs.
    averaged_epochs = 0.0

    @abstractmethod
    def optimizers(self) -> list[torch.optim.Optimizer]:
        """Optimisers that cover every parameter between them; the training loop sets their rate."""

    def clipped(self) -> list[nn.Parameter]:
        return list(self.parameters())

    def loss(self, words: Tensor, batch: Batch) -> Tensor:
        return self.crf.loss(self(words, batch), batch)


def adam(dense: list[nn.Parameter], table: nn.Embedding, args: argparse.Namespace) -> list[torch.optim.Optimizer]:
    if table.sparse:
        return [torch.optim.Adam(dense, fused=True), torch.optim.SparseAdam([table.weight])]
    # A graph reads its rate from a tensor.
    rate = torch.tensor(args.lr, device=args.device) if args.graphs else args.lr
    return [torch.optim.Adam([*dense, table.weight], rate, fused=True, capturable=args.graphs)]


def argument_parser(description: str | None, lr: float, dropout: float) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    for name in ("train", "dev", "test"):
        parser.add_argument(name)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--sentences", type=int, help="train on the first N sentences only")
    parser.add_argument("--large", help="time tagging on this file, in place of the test file")
    parser.add_argument("--lr", type=float, default=lr)
    parser.add_argument("--dropout", type=float, default=dropout)
    parser.add_argument("--autocast", action="store_true", help="mixed precision, for a GPU")
    parser.add_argument("--graphs", action="store_true", help="round the shapes of batches, and replay steps as graphs")
    parser.add_argument("--save", help="end by writing the trained model to this file, and measure nothing more")
    parser.add_argument("--load", help="only tag the test file with a model from --save, to standard output")
    return parser


def clock(device: str) -> float:
    if device != "cpu":
        torch.cuda.synchronize()
    return time.perf_counter()


@torch.inference_mode()
def tag(model: Tagger, corpus: list[Sentence], size: int) -> list[list[str]]:
    model.eval()
    names = model.encoder.tag_names
    tagged: list[list[str]] = [[] for _ in corpus]
    for batch in model.encoder.batches(corpus, size, is_labelled=False):
        paths = model.crf.decode(model(batch.words, batch), batch).tolist()
        for row, path in zip(batch.rows, paths, strict=True):
            tagged[row] = [names[t] for t in path[: len(corpus[row])]]
    return tagged


def set_rate(optimizer: torch.optim.Optimizer, rate: float) -> None:
    group = optimizer.param_groups[0]
    group["lr"] = group["lr"].fill_(rate) if isinstance(group["lr"], Tensor) else rate


@torch.no_grad()
def blend(average: Tagger, model: Tagger, taken: int) -> None:
    """Early on, the average follows the weights more closely."""
    share = 1 / max(1, min(model.averaged_epochs * AVERAGINGS, taken / 4))
    torch._foreach_lerp_(list(average.parameters()), list(model.parameters()), share)


def fit(model: Tagger, train: list[Sentence], dev: list[Sentence], args: argparse.Namespace) -> None:
    """Trains, and leaves the model as it was after its best epoch on dev."""
    optimizers, clipped = model.optimizers(), model.clipped()
    # Moving a copy to its device lays its recurrent weights out for cuDNN again.
    scored = (
        copy.deepcopy(model, {id(model.encoder): model.encoder}).to(args.device) if model.averaged_epochs else model
    )

    def eager_step(batch: Batch) -> None:
        model.loss(model.encoder.hide(batch.words), batch).backward()
        nn.utils.clip_grad_norm_(clipped, model.gradient_norm)
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()

    step = GraphedStep(eager_step, args.device) if args.graphs else eager_step
    batches = model.encoder.batches(train, model.batch_size, is_labelled=True)
    best_f1, best_state, averagings = -1.0, {}, 0
    for epoch in range(args.epochs):
        model.train()
        random.shuffle(batches)
        start = clock(args.device)
        for optimizer in optimizers:
            set_rate(optimizer, args.lr / (1 + 0.05 * epoch))
        for done, batch in enumerate(batches, 1):
            step(batch)
            if scored is not model and done * AVERAGINGS // len(batches) > (done - 1) * AVERAGINGS // len(batches):
                averagings += 1
                blend(scored, model, averagings)
        speed = sum(map(len, train)) / (clock(args.device) - start)
        f1 = 100 * f1_score(labels(dev), tag(scored, dev, 128))
        print(json.dumps({"epoch": epoch + 1, "train_tokens_per_s": round(speed), "dev_f1": round(f1, 2)}), flush=True)
        if f1 > best_f1:
            best_f1, best_state = f1, {k: v.clone() for k, v in scored.state_dict().items()}
    model.load_state_dict(best_state)


def tag_file(model: Tagger, args: argparse.Namespace) -> None:
    corpus = read(args.test)
    tagged = tag(model, corpus, 128 if args.device == "cpu" else model.gpu_tagging_sizes[-1])
    for sentence, tags in zip(corpus, tagged, strict=True):
        sys.stdout.write("".join([f"{row[0]}\t{tag}\n" for row, tag in zip(sentence, tags, strict=True)]) + "\n")


def measure(model: Tagger, test: list[Sentence], args: argparse.Namespace) -> dict[str, float]:
    """Test F1, tagging speed at the best batch size (reading the file included), and latency."""
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    speed = 0.0
    for size in (32, 64, 128, 256) if args.device == "cpu" else model.gpu_tagging_sizes:
        start = clock(args.device)
        tagged = tag(model, read(args.large or args.test), size)
        speed = max(speed, sum(map(len, tagged)) / (clock(args.device) - start))
    tagged = tag(model, test, 128) if args.large else tagged
    start = clock(args.device)
    tag(model, test[:200], 1)
    one_ms = 1000 * (clock(args.device) - start) / len(test[:200])
    return {
        "test_f1": round(100 * f1_score(labels(test), tagged), 2),
        "tag_tokens_per_s": round(speed),
        "one_sentence_ms": round(one_ms, 2),
        "training_peak_mb": peak_mb,
    }


def run(build: Callable[[list[Sentence], argparse.Namespace], Tagger], args: argparse.Namespace) -> Tagger:
    random.seed(1)
    torch.manual_seed(1)
    torch.set_flush_denormal(True)
    torch.set_float32_matmul_precision("highest" if args.device == "cpu" else "high")
    if args.threads:
        torch.set_num_threads(args.threads)
    if args.load:
        model: Tagger = torch.load(args.load, weights_only=False).to(args.device)
        tag_file(model, args)
        return model
    train = read(args.train)[: args.sentences]
    model = build(train, args).to(args.device)
    fit(model, train, read(args.dev), args)
    if args.save:
        torch.save(model, args.save)
    else:
        print(json.dumps(measure(model, read(args.test), args)), flush=True)
    return model
