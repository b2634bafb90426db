"""Times cuBLAS on each `linear` line that `engine bench --json` gives on standard input.

The work is the same three products and the bias's gradient, replayed as a graph so that Python's time does not count.
In bfloat16 the operands are stored so. Prints each line again with `torch_seconds`.
"""

import argparse
import json
import sys
from collections.abc import Callable

import torch
from torch_ops import seconds
from torch_steps import capture


def products(rows: int, inputs: int, outputs: int, device: str, dtype: torch.dtype) -> Callable[[], object]:
    shapes = (rows, inputs), (outputs, inputs), (outputs,), (rows, outputs)
    x, weight, bias, upstream = (torch.randn(shape, device=device, dtype=dtype) for shape in shapes)
    return capture(
        lambda: (torch.addmm(bias, x, weight.T), upstream @ weight, upstream.T @ x, upstream.sum(0)),
        device,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", choices=["f32", "tf32", "bf16"], default="f32")
    parser.add_argument("--milliseconds", type=int, default=300)
    args = parser.parse_args()
    torch.set_float32_matmul_precision("high" if args.precision == "tf32" else "highest")
    dtype = torch.bfloat16 if args.precision == "bf16" else torch.float32
    for line in map(json.loads, sys.stdin):
        if line["op"] == "linear":
            work = products(line["rows"], line["inputs"], line["outputs"], args.device, dtype)
            print(json.dumps(line | {"torch_seconds": seconds(work, args.device, args.milliseconds / 1000)}))


if __name__ == "__main__":
    main()
