"""Vocabularies and length-bucketed batches for the PyTorch peers.

Size letters, here and in the other peers: B sentences, T tokens, C characters, K tags.
"""

import random
from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass

import torch
from columns import Sentence
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

UNKNOWN = 1  # 0 is padding


@dataclass
class Batch:
    """Sentences from longest to shortest, padded on the right."""

    rows: list[int]  # [B] places in the corpus
    lengths: Tensor  # [B] on the CPU, where packing wants them
    words: Tensor  # [B, T]
    mask: Tensor  # [B, T] false on padding
    tags: Tensor  # [B, T]
    extras: tuple[Tensor, ...]  # what one model's encoder adds


class Encoder(ABC):
    """Numbers the words, characters and tags of a training set, and turns sentences into batches."""

    def __init__(self, train: list[Sentence], device: str) -> None:
        self.counts = Counter(row[0] for sentence in train for row in sentence)
        self.words = {w: i for i, w in enumerate(self.counts, 2)}
        self.chars = {c: i for i, c in enumerate(sorted({c for w in self.counts for c in w}), 2)}
        self.tag_names = sorted({row[-1] for sentence in train for row in sentence})
        self.tags = {t: i for i, t in enumerate(self.tag_names)}
        self.singleton = torch.tensor([False, False] + [n == 1 for n in self.counts.values()], device=device)
        self.device = device

    @abstractmethod
    def extras(self, sentences: list[list[str]]) -> tuple[Tensor, ...]:
        """The model's own inputs for a batch, given its words."""

    def tie_break(self, sentence: Sentence) -> float:
        """Orders sentences that have the same number of tokens."""
        return random.random()

    def pad(self, rows: list[list[int]], padding: int = 0) -> Tensor:
        return pad_sequence([torch.tensor(r) for r in rows], batch_first=True, padding_value=padding).to(self.device)

    def batch(self, corpus: list[Sentence], rows: list[int]) -> Batch:
        sentences = [[r[0] for r in corpus[i]] for i in rows]
        words = self.pad([[self.words.get(w, UNKNOWN) for w in s] for s in sentences])
        return Batch(
            rows=rows,
            lengths=torch.tensor([len(s) for s in sentences]),
            words=words,
            mask=words > 0,
            tags=self.pad([[self.tags.get(r[-1], 0) for r in corpus[i]] for i in rows]),
            extras=self.extras(sentences),
        )

    def batches(self, corpus: list[Sentence], size: int) -> list[Batch]:
        order = sorted(range(len(corpus)), key=lambda i: (-len(corpus[i]), self.tie_break(corpus[i])))
        return [self.batch(corpus, order[i : i + size]) for i in range(0, len(order), size)]

    def hide_singletons(self, words: Tensor) -> Tensor:
        """Hides a word seen once half the time, so that the unknown word's embedding is trained."""
        hide = self.singleton[words] & (torch.rand_like(words, dtype=torch.float) < 0.5)
        return words.masked_fill(hide, UNKNOWN)
