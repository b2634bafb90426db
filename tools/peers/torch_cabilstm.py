"""CaBiLSTM as a skilled PyTorch user would write it: the yardstick for speed.

It uses length-bucketed batches, packed sequences, one character pass per distinct
word of a batch, fused attention, fused Adam (sparse for words on a CPU), and a batched CRF.
Prints one JSON line an epoch, then one for tagging the test file with the model in memory.
On a GPU, try it with and without --autocast and quote the faster.
"""

import argparse

import torch
import torch.nn.functional as F
from columns import Sentence
from torch import Tensor, nn
from torch_batches import Batch
from torch_crf import FixedCrf
from torch_harness import Tagger, adam, argument_parser, run
from torch_layers import SpellingEncoder, bilstm, run_bilstm, spell


class CaBiLstm(Tagger):
    batch_size = 32
    gradient_norm = 0.82
    gpu_tagging_sizes = (256, 1024, 4096, 4096)

    def __init__(self, train: list[Sentence], args: argparse.Namespace) -> None:
        super().__init__()
        self.args = args
        self.encoder = encoder = SpellingEncoder(train, args)
        self.word = nn.Embedding(len(encoder.words) + 2, 300, sparse=args.device == "cpu")
        nn.init.uniform_(self.word.weight, -0.1, 0.1)
        self.char = nn.Embedding(len(encoder.chars) + 2, 64)
        self.char_lstm = bilstm(64, 150, args.graphs)
        self.word_lstm = bilstm(600, 200, args.graphs)
        self.dense, self.qkv, self.out = nn.Linear(400, 400), nn.Linear(400, 1200), nn.Linear(400, 400)
        self.emit = nn.Linear(400, len(encoder.tags))
        self.crf = FixedCrf(len(encoder.tags))

    def clipped(self) -> list[nn.Parameter]:
        return [p for p in self.parameters() if p is not self.word.weight]

    def optimizers(self) -> list[torch.optim.Optimizer]:
        return adam(self.clipped(), self.word, self.args)

    def drop(self, x: Tensor) -> Tensor:
        return x * F.dropout(x.new_ones(len(x), 1, x.shape[2]), self.args.dropout) if self.training else x

    def forward(self, words: Tensor, batch: Batch) -> Tensor:
        with torch.autocast(words.device.type, torch.bfloat16, self.args.autocast):
            return self.scores(words, batch).float()

    def scores(self, words: Tensor, batch: Batch) -> Tensor:
        x = self.drop(torch.cat([self.word(words), spell(self.char, self.char_lstm, batch.extras)], 2))
        x = self.dense(self.drop(run_bilstm(self.word_lstm, x, batch.lengths, batch.mask)))
        if self.args.attention != "none":
            heads = self.qkv(x).unflatten(2, (3, 8, 50))
            if heads.is_cuda:  # CUDA's fused attention wants a head size that is a multiple of 8
                heads = F.pad(heads, (0, 6))
            q, k, v = heads.permute(2, 0, 3, 1, 4)
            mixed = F.scaled_dot_product_attention(q, k, v, batch.mask[:, None, None], scale=50**-0.5)[..., :50]
            mixed = self.out(mixed.transpose(1, 2).flatten(2))
            x = x + mixed if self.args.attention == "residual" else mixed
        return self.emit(x).tanh() if self.args.tanh else self.emit(x)


def parse_arguments() -> argparse.Namespace:
    parser = argument_parser(__doc__, lr=0.001, dropout=0.25)
    parser.add_argument("--attention", choices=["residual", "plain", "none"], default="residual")
    parser.add_argument("--tanh", action="store_true", help="bound the emission scores, as the paper does")
    return parser.parse_args()


if __name__ == "__main__":
    run(CaBiLstm, parse_arguments())
