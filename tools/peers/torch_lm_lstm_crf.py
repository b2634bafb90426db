"""LM-LSTM-CRF as a skilled PyTorch user would write it: the yardstick for its speed and F1.

It uses length-bucketed batches, unpacked character LSTMs, one pass over the characters for the tagger and
both language models, one product for each highway layer, fused SGD, and a batched CRF.
Prints one JSON line an epoch, then one for tagging the test file with the model in memory.
On a GPU, try it with and without --autocast and quote the faster.
"""

import argparse
from itertools import accumulate

import torch
import torch.nn.functional as F
from columns import Sentence
from torch import Tensor, nn
from torch_batches import UNKNOWN, Batch, Encoder
from torch_crf import FixedCrf, TokenCrf
from torch_harness import Tagger, argument_parser, run
from torch_layers import run_bilstm

END_MARK = 0  # the language models' class for either end of a sentence; UNKNOWN is their class for rare words
IGNORED = -100
LANGUAGE_MODEL_MIN_COUNT = 5


class TextEncoder(Encoder):
    """Spells a sentence as a space, then each word followed by a space."""

    def __init__(self, train: list[Sentence], args: argparse.Namespace) -> None:
        super().__init__(train, args)
        self.chars.setdefault(" ", len(self.chars) + 2)
        frequent = [w for w, n in self.counts.items() if n >= LANGUAGE_MODEL_MIN_COUNT]
        classes = {w: i for i, w in enumerate(frequent, 2)}
        self.classes = len(classes) + 2
        # Padding maps to the end mark, which is then what follows a sentence's last word.
        self.class_of_word = torch.tensor(
            [END_MARK, UNKNOWN] + [classes.get(w, UNKNOWN) for w in self.words], device=self.device
        )

    def tie_break(self, sentence: Sentence) -> float:
        """Like character counts keep the padding of the character LSTMs small."""
        return -sum(len(row[0]) for row in sentence)

    def extras(self, sentences: list[list[str]]) -> tuple[Tensor, ...]:
        """Characters [C, B], then three indexes into the flattened [C, B].

        They give the reversed texts [C, B], the space after each word in the forward text [B, T],
        and the space before it in the reversed text [B, T].
        """
        chars = self.pad([[self.chars.get(c, UNKNOWN) for c in f" {' '.join(s)} "] for s in sentences]).T.contiguous()
        spaces = self.pad([list(accumulate((len(w) + 1 for w in s), initial=0)) for s in sentences])
        last, size = spaces.amax(1, keepdim=True), len(sentences)
        column = torch.arange(size, device=self.device)[:, None]
        mirrored = (last - torch.arange(len(chars), device=self.device)) % len(chars)
        reverse, after, before = (at * size + column for at in (mirrored, spaces[:, 1:], last - spaces[:, :-1]))
        return chars, reverse.T.contiguous(), after, before

    def neighbours(self, batch: Batch) -> Tensor:
        """The class of each token's next word, then of its previous one: [2, B, T]."""
        classes = F.pad(self.class_of_word[batch.words], (1, 1), value=END_MARK)
        return torch.where(batch.mask, torch.stack([classes[:, 2:], classes[:, :-2]]), IGNORED)


class Highway(nn.Module):
    """g * relu(Wx + b) + (1 - g) * x, where g = sigmoid(Vx + c)."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.both = nn.Linear(size, 2 * size)

    def forward(self, x: Tensor) -> Tensor:
        changed, gate = self.both(x).chunk(2, -1)
        return torch.lerp(x.to(gate.dtype), changed.relu(), gate.sigmoid())


class LmLstmCrf(Tagger):
    encoder: TextEncoder
    batch_size = 10
    gradient_norm = 5.0
    gpu_tagging_sizes = (128, 256, 512, 1024, 2048)

    def __init__(self, train: list[Sentence], args: argparse.Namespace) -> None:
        super().__init__()
        self.args = args
        self.encoder = encoder = TextEncoder(train, args)
        # Momentum moves every row at every step, so sparse gradients would save nothing.
        self.word, self.char = nn.Embedding(len(encoder.words) + 2, 100), nn.Embedding(len(encoder.chars) + 2, 30)
        for embedding in (self.word, self.char):
            nn.init.uniform_(embedding.weight, -0.1, 0.1)
        self.forward_lstm, self.backward_lstm = nn.LSTM(30, 300), nn.LSTM(30, 300)
        self.tagger_highway, self.next_highway, self.previous_highway = Highway(600), Highway(300), Highway(300)
        self.predict = nn.Linear(300, encoder.classes)
        self.word_lstm = nn.LSTM(700, 150, bidirectional=True, batch_first=True)
        crf = TokenCrf(len(encoder.tags)) if args.transitions == "token" else FixedCrf(len(encoder.tags))
        self.emit, self.crf = nn.Linear(300, crf.width), crf

    def optimizers(self) -> list[torch.optim.Optimizer]:
        return [torch.optim.SGD(self.parameters(), momentum=0.9, fused=True)]

    def drop(self, x: Tensor) -> Tensor:
        if not self.training or x.is_cuda:
            return F.dropout(x, self.args.dropout, self.training)
        # On a CPU, uniform numbers are drawn faster than the Bernoulli ones of F.dropout.
        return x * torch.rand_like(x).ge_(self.args.dropout).div_(1 - self.args.dropout)

    def read(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The forward state after each word and the backward state before it, each [B, T, 300]."""
        chars, reverse, after, before = batch.extras
        # Both texts are padded on the right, so padding reaches no state that is read and nothing needs packing.
        text = self.drop(self.char(chars))
        forward = self.forward_lstm(text)[0].flatten(0, 1)
        backward = self.backward_lstm(F.embedding(reverse, text.flatten(0, 1)))[0].flatten(0, 1)
        return self.drop(F.embedding(after, forward)), self.drop(F.embedding(before, backward))

    def scores(self, words: Tensor, forward: Tensor, backward: Tensor, batch: Batch) -> Tensor:
        spelled = self.tagger_highway(torch.cat([forward, backward], 2))
        x = self.drop(torch.cat([self.word(words), spelled], 2))
        return self.emit(self.drop(run_bilstm(self.word_lstm, x, batch.lengths, batch.mask))).float()

    def forward(self, words: Tensor, batch: Batch) -> Tensor:
        with torch.autocast(words.device.type, torch.bfloat16, self.args.autocast):
            return self.scores(words, *self.read(batch), batch)

    def loss(self, words: Tensor, batch: Batch) -> Tensor:
        with torch.autocast(words.device.type, torch.bfloat16, self.args.autocast):
            forward, backward = self.read(batch)
            scores = self.scores(words, forward, backward, batch)
            logits = self.predict(torch.stack([self.next_highway(forward), self.previous_highway(backward)]))
            mean = F.cross_entropy(logits.flatten(0, 2), self.encoder.neighbours(batch).flatten(), ignore_index=IGNORED)
        # The two directions have as many positions, so the sum of their means is twice the joint mean.
        return self.crf.loss(scores, batch) + 2 * mean


def main() -> None:
    parser = argument_parser(__doc__, lr=0.01, dropout=0.5)
    parser.add_argument(
        "--transitions", choices=["token", "fixed"], default="token", help="a table scored at each token, or one table"
    )
    args = parser.parse_args()
    if args.graphs:
        parser.error("this peer has no --graphs")
    run(LmLstmCrf, args)


if __name__ == "__main__":
    main()
