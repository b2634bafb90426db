"""Nishan's default model as a skilled PyTorch user would write it: the yardstick for its speed on a GPU.

It has the same network, language model, BIOES tags, hiding of rare words and running average. It neither swaps
mentions nor chooses a penalty on O, which would only slow it.
"""

import argparse
from collections import Counter

import torch
import torch.nn.functional as F
from columns import Sentence
from torch import Tensor, nn
from torch_batches import UNKNOWN, Batch
from torch_crf import FixedCrf
from torch_harness import Tagger, adam, argument_parser, run
from torch_layers import SpellingEncoder, bilstm, run_bilstm, spell

END_MARK = 0
IGNORED = -100
PREDICTED_WORDS = 1000
PREDICTED_MIN_COUNT = 10
LANGUAGE_MODEL_WEIGHT = 3.0
CASES = 6


def case(word: str) -> int:
    if word.isupper():
        return 0
    if word != word.lower():
        return 1 if word[0].isupper() else 2
    if any(c.isnumeric() for c in word):
        return 3
    return 4 if any(c.isalpha() for c in word) else 5


class DefaultEncoder(SpellingEncoder):
    def __init__(self, train: list[Sentence], args: argparse.Namespace) -> None:
        super().__init__(train, args)
        self.tag_names = [name.replace("S-", "B-", 1).replace("E-", "I-", 1) for name in self.tags]
        self.hiding = torch.tensor([0, 0] + [1 / (1 + n) for n in self.counts.values()], device=self.device)
        counts = Counter(row[0] for sentence in train for row in sentence)
        frequent = [w for w, n in counts.most_common(PREDICTED_WORDS) if n >= PREDICTED_MIN_COUNT]
        self.classes = {w: i for i, w in enumerate(frequent, 2)}
        self.cases = {w: case(w) for w in counts}

    def word_key(self, word: str) -> str:
        return word.lower()

    def labels(self, sentence: Sentence) -> list[str]:
        """BIO as BIOES."""
        tags = [row[-1] for row in sentence]
        last = {"B-": "S-", "I-": "E-"}
        return [
            tag if following == f"I-{tag[2:]}" else last.get(tag[:2], tag[:2]) + tag[2:]
            for tag, following in zip(tags, [*tags[1:], "O"], strict=True)
        ]

    def extras(self, sentences: list[list[str]]) -> tuple[Tensor, ...]:
        """After the spellings come each token's case, and its class in the language model."""
        cases = self.pad([[self.cases[w] if w in self.cases else case(w) for w in s] for s in sentences])
        classes = self.pad([[self.classes.get(w, UNKNOWN) for w in s] for s in sentences], END_MARK)
        return (*super().extras(sentences), cases, classes)


class Default(Tagger):
    batch_size = 16
    gradient_norm = 5.0
    gpu_tagging_sizes = (256, 1024, 4096, 4096)
    averaged_epochs = 3.0

    def __init__(self, train: list[Sentence], args: argparse.Namespace) -> None:
        super().__init__()
        self.args = args
        self.encoder = encoder = DefaultEncoder(train, args)
        self.word = nn.Embedding(len(encoder.words) + 2, 100, sparse=args.device == "cpu")
        nn.init.uniform_(self.word.weight, -0.1, 0.1)
        self.char = nn.Embedding(len(encoder.chars) + 2, 32)
        self.case = nn.Embedding(CASES, 8)
        nn.init.uniform_(self.case.weight, -0.5, 0.5)
        self.char_lstm = bilstm(32, 96, args.graphs)
        self.word_lstm = bilstm(300, 128, args.graphs)
        self.predict = nn.Linear(128, len(encoder.classes) + 2)
        self.emit = nn.Linear(256, len(encoder.tags))
        self.crf = FixedCrf(len(encoder.tags))

    def clipped(self) -> list[nn.Parameter]:
        return [p for p in self.parameters() if p is not self.word.weight]

    def optimizers(self) -> list[torch.optim.Optimizer]:
        return adam(self.clipped(), self.word, self.args)

    def states(self, words: Tensor, batch: Batch) -> Tensor:
        parts = [self.word(words), spell(self.char, self.char_lstm, batch.extras), self.case(batch.extras[3])]
        x = F.dropout(torch.cat(parts, 2), self.args.dropout, self.training)
        return F.dropout(run_bilstm(self.word_lstm, x, batch.lengths, batch.mask), self.args.dropout, self.training)

    def forward(self, words: Tensor, batch: Batch) -> Tensor:
        with torch.autocast(words.device.type, torch.bfloat16, self.args.autocast):
            return self.emit(self.states(words, batch)).float()

    def loss(self, words: Tensor, batch: Batch) -> Tensor:
        classes = F.pad(batch.extras[4], (1, 1), value=END_MARK)
        neighbours = torch.where(batch.mask[..., None], torch.stack([classes[:, 2:], classes[:, :-2]], 2), IGNORED)
        with torch.autocast(words.device.type, torch.bfloat16, self.args.autocast):
            states = self.states(words, batch)
            scores = self.emit(states).float()
            logits = self.predict(states.reshape(-1, 128))
            mean = F.cross_entropy(logits, neighbours.flatten(), ignore_index=IGNORED)
        # The two directions have as many positions, so the sum of their means is twice the joint mean.
        return self.crf.loss(scores, batch) + 2 * LANGUAGE_MODEL_WEIGHT * mean


if __name__ == "__main__":
    run(Default, argument_parser(__doc__, lr=0.003, dropout=0.5).parse_args())
