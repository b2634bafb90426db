"""The recurrent layers that the PyTorch peers share, on packed batches or on padded ones of a fixed shape."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch_batches import UNKNOWN, Encoder, round_up

# Inputs that are 1 on padding. One would do, but cuDNN is faster on multiples of 8.
PADDING_FLAGS = 8
BUCKET_WORDS = 64


def bilstm(inputs: int, hidden: int, is_padded: bool) -> nn.LSTM:
    """A graph cannot pack, so there padding shuts the input gates, and the backward direction still starts at zero."""
    lstm = nn.LSTM(inputs + PADDING_FLAGS * is_padded, hidden, bidirectional=True, batch_first=True)
    with torch.no_grad():
        lstm.get_parameter("weight_ih_l0_reverse")[:hidden, inputs:] = -10.0
    return lstm


def run_padded(lstm: nn.LSTM, x: Tensor, mask: Tensor) -> Tensor:
    flags = (~mask).to(x.dtype)[..., None].expand(-1, -1, PADDING_FLAGS)
    return lstm(torch.cat([x, flags], 2))[0]


def run_bilstm(lstm: nn.LSTM, x: Tensor, lengths: Tensor, mask: Tensor) -> Tensor:
    if lstm.input_size > x.shape[2]:
        return run_padded(lstm, x, mask)
    if lengths[0] == lengths[-1]:  # an unpadded batch takes the faster dense kernel
        return lstm(x)[0]
    return pad_packed_sequence(lstm(pack_padded_sequence(x, lengths, True))[0], True)[0]


class SpellingEncoder(Encoder):
    def extras(self, sentences: list[list[str]]) -> tuple[Tensor, ...]:
        """The spellings of the batch's distinct words, their lengths, and which spelling each token has."""
        longest_first = sorted(dict.fromkeys(w for s in sentences for w in s), key=len, reverse=True)
        types = {w: i for i, w in enumerate(longest_first)}
        spellings = [[self.chars.get(c, UNKNOWN) for c in w] for w in types]
        if self.is_bucketed:
            spellings += [[UNKNOWN]] * (round_up(len(types), BUCKET_WORDS) - len(types))
        return (
            self.pad(spellings),
            torch.tensor([len(s) for s in spellings], device=self.device if self.is_bucketed else "cpu"),
            self.pad([[types[w] for w in s] for s in sentences]),
        )


def spell(table: nn.Embedding, lstm: nn.LSTM, extras: tuple[Tensor, ...]) -> Tensor:
    """Each token's last character states in both directions, from what a SpellingEncoder gave."""
    spellings, lengths, spelling_of_token = extras[:3]
    if lstm.input_size > table.embedding_dim:
        forward, backward = run_padded(lstm, table(spellings), spellings > 0).chunk(2, 2)
        last = (lengths - 1)[:, None, None].expand(-1, 1, lstm.hidden_size)
        ends = [forward.gather(1, last)[:, 0], backward[:, 0]]
    else:
        ends = list(lstm(pack_padded_sequence(table(spellings), lengths, True))[1][0].unbind())
    return F.embedding(spelling_of_token, torch.cat(ends, 1))
