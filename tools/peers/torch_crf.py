"""Batched linear-chain CRFs, with one transition table or with a table at each token."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch_batches import Batch


@dataclass
class Lattice:
    """Scores split by step in advance: slicing inside the loop would cost a full-size gradient a step."""

    first: Tensor  # [B, K] for the first token's tag
    moves: Sequence[Tensor]  # T - 1 of [K, K] or [B, K, K], from the row's tag to the column's
    emissions: Sequence[Tensor] | None  # T - 1 of [B, K], unless the moves include them


class Crf(nn.Module, ABC):
    def __init__(self, tags: int) -> None:
        super().__init__()
        self.end = nn.Parameter(torch.zeros(tags))

    @abstractmethod
    def lattice(self, scores: Tensor) -> Lattice:
        """Arranges a network's scores [B, T, width] by step."""

    @abstractmethod
    def gold(self, scores: Tensor, batch: Batch) -> Tensor:
        """The summed score of the batch's gold paths, without their ends."""

    def loss(self, scores: Tensor, batch: Batch) -> Tensor:
        """Negative log-likelihood, summed over a sentence and averaged over sentences."""
        lattice, shortest = self.lattice(scores), batch.shortest
        alpha = lattice.first
        for t, moves in enumerate(lattice.moves, 1):
            moved = torch.logsumexp(alpha[:, :, None] + moves, 1)
            if lattice.emissions is not None:
                moved = moved + lattice.emissions[t - 1]
            alpha = moved if t < shortest else torch.where(batch.mask[:, t, None], moved, alpha)
        last = batch.tags.gather(1, batch.mask.sum(1, keepdim=True) - 1)
        gold = self.gold(scores, batch) + self.end[last].sum()
        return (torch.logsumexp(alpha + self.end, 1).sum() - gold) / len(alpha)

    def decode(self, scores: Tensor, batch: Batch) -> Tensor:
        """The best tags [B, T]; padding repeats a sentence's last tag."""
        lattice, shortest = self.lattice(scores), batch.shortest
        stay = torch.arange(len(self.end), device=scores.device)
        best, back = lattice.first, []
        for t, moves in enumerate(lattice.moves, 1):
            moved, source = (best[:, :, None] + moves).max(1)
            if lattice.emissions is not None:
                moved += lattice.emissions[t - 1]
            if t >= shortest:
                live = batch.mask[:, t, None]
                moved, source = torch.where(live, moved, best), torch.where(live, source, stay)
            best = moved
            back.append(source)
        path = [(best + self.end).argmax(1, keepdim=True)]
        for source in reversed(back):
            path.append(source.gather(1, path[-1]))
        return torch.cat(path[::-1], 1)


class FixedCrf(Crf):
    """Takes a score for each tag at each token, and learns one transition table."""

    def __init__(self, tags: int) -> None:
        super().__init__(tags)
        self.width = tags
        self.start, self.moves = nn.Parameter(torch.zeros(tags)), nn.Parameter(torch.zeros(tags, tags))

    def lattice(self, scores: Tensor) -> Lattice:
        first, *rest = scores.unbind(1)
        return Lattice(self.start + first, [self.moves] * len(rest), rest)

    def gold(self, scores: Tensor, batch: Batch) -> Tensor:
        tags, mask = batch.tags, batch.mask
        emitted = (scores.gather(2, tags[..., None])[..., 0] * mask).sum()
        moved = (self.moves[tags[:, :-1], tags[:, 1:]] * mask[:, 1:]).sum()
        return emitted + moved + self.start[tags[:, 0]].sum()


class TokenCrf(Crf):
    """Takes a table [K + 1, K] at each token: a row for each previous tag, then one for the sentence's start."""

    def __init__(self, tags: int) -> None:
        super().__init__(tags)
        self.tags, self.width = tags, (tags + 1) * tags

    def lattice(self, scores: Tensor) -> Lattice:
        tables = scores.unflatten(2, (self.tags + 1, self.tags))
        return Lattice(tables[:, 0, -1], tables[:, 1:, :-1].unbind(1), None)

    def gold(self, scores: Tensor, batch: Batch) -> Tensor:
        previous = nn.functional.pad(batch.tags[:, :-1], (1, 0), value=self.tags)
        cells = previous * self.tags + batch.tags
        return (scores.gather(2, cells[..., None])[..., 0] * batch.mask).sum()
