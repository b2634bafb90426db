"""A training step, run eagerly or replayed as a CUDA graph that is captured once for each shape of batch."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor
from torch_batches import Batch

Step = Callable[[Batch], None]


def device_tensors(batch: Batch) -> list[Tensor]:
    return [batch.words, batch.mask, batch.tags, *batch.extras]


def capture(work: Callable[[], object], device: str, pool: object = None) -> Callable[[], object]:
    """Does `work` once, and returns what repeats it. A CPU has no graphs, so there that is `work` itself."""
    if device == "cpu":
        work()
        return work
    # Libraries set themselves up in their first call, which must not be on the default stream or in a capture.
    warming = torch.cuda.Stream()
    warming.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(warming):
        work()
    torch.cuda.current_stream().wait_stream(warming)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, pool=pool):  # type: ignore[arg-type, unused-ignore]
        work()
    return graph.replay


class GraphedStep:
    """Takes batches from an encoder that rounds their shapes."""

    def __init__(self, step: Step, device: str) -> None:
        self.step = step
        self.device = device
        self.pool = None if device == "cpu" else torch.cuda.graph_pool_handle()
        self.graphs: dict[object, tuple[Batch, Callable[[], object]]] = {}

    def __call__(self, batch: Batch) -> None:
        key = (batch.shortest, *(tensor.shape for tensor in device_tensors(batch)))
        if key in self.graphs:
            inputs, replay = self.graphs[key]
            for to, source in zip(device_tensors(inputs), device_tensors(batch), strict=True):
                to.copy_(source)
            replay()
            return
        words, mask, tags, *extras = (tensor.clone() for tensor in device_tensors(batch))
        inputs = replace(batch, words=words, mask=mask, tags=tags, extras=tuple(extras))
        self.graphs[key] = inputs, capture(lambda: self.step(inputs), self.device, self.pool)
