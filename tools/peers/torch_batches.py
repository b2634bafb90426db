"""Vocabularies and length-bucketed batches for the PyTorch peers.

Size letters, here and in the other peers: B sentences, T tokens, C characters, K tags.
"""

import argparse
import random
from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from columns import Sentence
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

UNKNOWN = 1  # 0 is padding
# For graphs, lengths are rounded to multiples of this.
BUCKET_LENGTH = 4


def round_up(size: int, step: int) -> int:
    return -(-size // step) * step


@dataclass
class Batch:
    """Sentences from longest to shortest, padded on the right."""

    rows: list[int]  # [B] places in the corpus
    lengths: Tensor  # [B] on the CPU, where packing wants them
    shortest: int  # no sentence has fewer tokens
    words: Tensor  # [B, T]
    mask: Tensor  # [B, T] false on padding
    tags: Tensor  # [B, T]
    extras: tuple[Tensor, ...]  # what one model's encoder adds


class Encoder(ABC):
    """Numbers the words, characters and tags of a training set, and turns sentences into batches."""

    def __init__(self, train: list[Sentence], args: argparse.Namespace) -> None:
        self.device: str = args.device
        self.is_bucketed: bool = args.graphs
        self.counts = Counter(self.word_key(row[0]) for sentence in train for row in sentence)
        self.words = {w: i for i, w in enumerate(self.counts, 2)}
        self.chars = {c: i for i, c in enumerate(sorted({c for s in train for row in s for c in row[0]}), 2)}
        self.tag_names = sorted({label for sentence in train for label in self.labels(sentence)})
        self.tags = {t: i for i, t in enumerate(self.tag_names)}
        # How often each word is hidden, so that the unknown word's embedding is trained.
        self.hiding = torch.tensor([0, 0] + [0.5 * (n == 1) for n in self.counts.values()], device=self.device)

    def word_key(self, word: str) -> str:
        return word

    def labels(self, sentence: Sentence) -> list[str]:
        """What the model learns to give."""
        return [row[-1] for row in sentence]

    @abstractmethod
    def extras(self, sentences: list[list[str]]) -> tuple[Tensor, ...]:
        """The model's own inputs for a batch, given its words."""

    def tie_break(self, sentence: Sentence) -> float:
        """Orders sentences that have the same number of tokens."""
        return random.random()

    def pad(self, rows: list[list[int]], padding: int = 0) -> Tensor:
        padded = pad_sequence([torch.tensor(r) for r in rows], batch_first=True, padding_value=padding)
        if self.is_bucketed:
            padded = F.pad(padded, (0, -padded.shape[1] % BUCKET_LENGTH), value=padding)
        return padded.to(self.device)

    def batch(self, corpus: list[Sentence], rows: list[int], is_labelled: bool) -> Batch:
        sentences = [[r[0] for r in corpus[i]] for i in rows]
        words = self.pad([[self.words.get(self.word_key(w), UNKNOWN) for w in s] for s in sentences])
        shortest = len(sentences[-1])
        return Batch(
            rows=rows,
            lengths=torch.tensor([len(s) for s in sentences]),
            shortest=shortest - (shortest - 1) % BUCKET_LENGTH if self.is_bucketed else shortest,
            words=words,
            mask=words > 0,
            tags=self.pad([[self.tags[t] for t in self.labels(corpus[i])] for i in rows]) if is_labelled else words,
            extras=self.extras(sentences),
        )

    def batches(self, corpus: list[Sentence], size: int, is_labelled: bool) -> list[Batch]:
        order = sorted(range(len(corpus)), key=lambda i: (-len(corpus[i]), self.tie_break(corpus[i])))
        return [self.batch(corpus, order[i : i + size], is_labelled) for i in range(0, len(order), size)]

    def hide(self, words: Tensor) -> Tensor:
        return words.masked_fill(torch.rand_like(words, dtype=torch.float) < self.hiding[words], UNKNOWN)
