"""Times PyTorch's counterpart of each op that `engine bench --json` lists on standard input.

Prints each line again with `torch_seconds`: the fastest of f32 (TF32 on a GPU), bfloat16 and float16.
"""

import argparse
import json
import sys
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_batches import Batch
from torch_crf import FixedCrf
from torch_harness import clock
from torch_layers import run_bilstm

Work = Callable[[], object]


def with_backward(forward: Callable[[], Tensor], leaves: list[Tensor]) -> Work:
    upstream = torch.randn_like(forward())
    return lambda: torch.autograd.grad(forward(), leaves, upstream)


def counterpart(line: dict[str, Any], device: str, dtype: torch.dtype) -> Work | None:
    def leaf(*shape: int) -> Tensor:
        return torch.randn(shape, device=device, dtype=dtype).requires_grad_()

    lengths = torch.tensor(line.get("lengths", [0]))
    count, longest = len(lengths), int(lengths[0])
    mask = (torch.arange(longest) < lengths[:, None]).to(device)
    match line["op"]:
        case "linear":
            leaves = [leaf(line["rows"], line["inputs"]), leaf(line["outputs"], line["inputs"]), leaf(line["outputs"])]
            return with_backward(lambda: F.linear(*leaves), leaves)
        case "bilstm":
            lstm = nn.LSTM(line["inputs"], line["hidden"], bidirectional=True, batch_first=True).to(device, dtype)
            x = leaf(count, longest, line["inputs"])
            return with_backward(lambda: run_bilstm(lstm, x, lengths, mask), [x, *lstm.parameters()])
        case "attention":
            # CUDA's fused attention wants a head size that is a multiple of 8.
            size = line["size"] if device == "cpu" else -(-line["size"] // 8) * 8
            q, k, v = (leaf(count, line["heads"], longest, size) for _ in range(3))
            return with_backward(lambda: F.scaled_dot_product_attention(q, k, v), [q, k, v])
        case "crf_loss" | "viterbi" if dtype == torch.float32:
            crf, scores = FixedCrf(line["tags"]).to(device), leaf(count, longest, line["tags"])
            tags = torch.randint(line["tags"], (count, longest), device=device)
            batch = Batch(
                rows=[], words=tags, tags=tags, mask=mask, lengths=lengths, shortest=int(lengths[-1]), extras=()
            )
            if line["op"] == "viterbi":
                return torch.inference_mode()(lambda: crf.decode(scores, batch))
            return with_backward(lambda: crf.loss(scores, batch), [scores, *crf.parameters()])
    return None


def seconds(work: Work, device: str, budget: float) -> float:
    """The mean over the fastest of four rounds, as `engine bench` takes it."""

    def timed(times: int) -> float:
        start = clock(device)
        for _ in range(times):
            work()
        return (clock(device) - start) / times

    once = min(timed(1), timed(1))
    times = int(budget / 4 / once)
    return min([once] + [timed(times) for _ in range(4 if times else 0)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--milliseconds", type=int, default=300)
    args = parser.parse_args()
    torch.set_float32_matmul_precision("highest" if args.device == "cpu" else "high")
    dtypes = [torch.float32] if args.device == "cpu" else [torch.float32, torch.bfloat16, torch.float16]
    for line in map(json.loads, sys.stdin):
        works = (counterpart(line, args.device, dtype) for dtype in dtypes)
        times = [seconds(work, args.device, args.milliseconds / 1000) for work in works if work]
        print(json.dumps(line | {"torch_seconds": min(times, default=None)}), flush=True)


if __name__ == "__main__":
    main()
