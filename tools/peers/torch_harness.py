"""The command line, training loop and timings that the PyTorch peers share.

A run prints one JSON line an epoch, then one for tagging the test file with the model in memory.
These peers have only been run on CPUs.
"""

import argparse
import json
import random
import resource
import time
from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
from columns import Sentence, f1_score, labels, read
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch_batches import Batch, Encoder
from torch_crf import Crf


class Tagger(nn.Module, ABC):
    """A network with its training recipe. `forward(words, batch)` gives the scores that its CRF takes."""

    encoder: Encoder
    crf: Crf
    batch_size: int
    gradient_norm: float
    gpu_tagging_sizes: tuple[int, ...]

    @abstractmethod
    def optimizers(self) -> list[torch.optim.Optimizer]:
        """Optimisers that cover every parameter between them; the training loop sets their rate."""

    def clipped(self) -> list[nn.Parameter]:
        return list(self.parameters())

    def loss(self, words: Tensor, batch: Batch) -> Tensor:
        return self.crf.loss(self(words, batch), batch)


def run_bilstm(lstm: nn.LSTM, x: Tensor, lengths: Tensor) -> Tensor:
    if lengths[0] == lengths[-1]:  # an unpadded batch takes the faster dense kernel
        return lstm(x)[0]
    return pad_packed_sequence(lstm(pack_padded_sequence(x, lengths, True))[0], True)[0]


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
    for batch in model.encoder.batches(corpus, size):
        paths = model.crf.decode(model(batch.words, batch), batch).tolist()
        for row, path in zip(batch.rows, paths, strict=True):
            tagged[row] = [names[t] for t in path[: len(corpus[row])]]
    return tagged


def fit(model: Tagger, train: list[Sentence], dev: list[Sentence], args: argparse.Namespace) -> None:
    """Trains, and leaves the model as it was after its best epoch on dev."""
    optimizers, clipped = model.optimizers(), model.clipped()
    batches = model.encoder.batches(train, model.batch_size)
    best_f1, best_state = -1.0, {}
    for epoch in range(args.epochs):
        model.train()
        random.shuffle(batches)
        start = clock(args.device)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = args.lr / (1 + 0.05 * epoch)
        for batch in batches:
            model.loss(model.encoder.hide_singletons(batch.words), batch).backward()
            nn.utils.clip_grad_norm_(clipped, model.gradient_norm)
            for optimizer in optimizers:
                optimizer.step()
                optimizer.zero_grad()
        speed = sum(map(len, train)) / (clock(args.device) - start)
        f1 = 100 * f1_score(labels(dev), tag(model, dev, 128))
        print(json.dumps({"epoch": epoch + 1, "train_tokens_per_s": round(speed), "dev_f1": round(f1, 2)}), flush=True)
        if f1 > best_f1:
            best_f1, best_state = f1, {k: v.clone() for k, v in model.state_dict().items()}
    model.load_state_dict(best_state)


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
    train, dev, test = read(args.train)[: args.sentences], read(args.dev), read(args.test)
    model = build(train, args).to(args.device)
    fit(model, train, dev, args)
    print(json.dumps(measure(model, test, args)), flush=True)
    return model
