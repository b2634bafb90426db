"""Runs a command on a GPU under CUPTI, and prints where the card's time and the host's calls to the driver went.

It needs nvcc, and the CUPTI that comes with PyTorch. Tracing adds about a microsecond to each kernel.
"""

import argparse
import os
import subprocess
import sysconfig
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from measuring import heading, row

FIRST_KERNEL = "unpack_batch"
LISTED = 16


@dataclass
class Activity:
    is_on_card: bool
    stream: int
    start_us: float
    length_us: float
    name: str


def build(library: Path) -> None:
    nvidia = Path(sysconfig.get_paths()["purelib"]) / "nvidia"
    cupti = next(nvidia.glob("*/lib/libcupti.so.*"))
    source = Path(__file__).with_name("cupti_trace.cpp")
    options = ["-shared", "-cudart=none", "-Xcompiler=-fPIC", f"-I{cupti.parent.with_name('include')}"]
    linking = [f"-Xlinker={cupti}", f"-Xlinker=-rpath={cupti.parent}"]
    subprocess.run([os.environ.get("NVCC", "nvcc"), source, *options, *linking, "-o", library], check=True)


def read(trace: Path) -> list[Activity]:
    activities = []
    for line in trace.read_text().splitlines():
        kind, stream, start, end, name = line.split("\t")
        length = (int(end) - int(start)) / 1000
        activities.append(Activity(kind == "card", int(stream), int(start) % 10**15 / 1000, length, name))
    return sorted(activities, key=lambda activity: activity.start_us)


def print_totals(title: str, activities: list[Activity]) -> None:
    lengths = defaultdict(list)
    for activity in activities:
        lengths[activity.name].append(activity.length_us)
    heading(title, "Name", "Times", "Total, ms", "Mean, µs")
    for name, own in sorted(lengths.items(), key=lambda item: -sum(item[1]))[:LISTED]:
        row([name, len(own), f"{sum(own) / 1000:.1f}", f"{sum(own) / len(own):.1f}"])


def print_step(card: list[Activity]) -> None:
    """Of the steps that begin with the commonest launch, the one of median length."""
    starts = [number for number, activity in enumerate(card) if activity.name.startswith(FIRST_KERNEL)]
    kinds = defaultdict(list)
    for first, end in pairwise(starts):
        kinds[card[first].name].append(card[first:end])
    if not kinds:
        return
    steps = max(kinds.values(), key=len)
    steps.sort(key=lambda step: step[-1].start_us - step[0].start_us)
    step = steps[len(steps) // 2]
    heading("The median step", "Kernel and grid", "Stream", "Start, µs", "Length, µs")
    for one in step:
        row([one.name, one.stream, f"{one.start_us - step[0].start_us:.1f}", f"{one.length_us:.1f}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trace", type=Path, help="keep the raw trace here; with no command, only read it")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        library, trace = Path(scratch) / "trace.so", args.trace or Path(scratch) / "trace.tsv"
        if args.command:
            build(library)
            variables = os.environ | {"CUDA_INJECTION64_PATH": str(library), "CUPTI_TRACE": str(trace)}
            subprocess.run(args.command, env=variables, stdout=subprocess.DEVNULL, check=True)
        activities = read(trace)
    card = [activity for activity in activities if activity.is_on_card]
    print_totals("The host's calls", [activity for activity in activities if not activity.is_on_card])
    print_totals("The card's work", card)
    print_step(card)


if __name__ == "__main__":
    main()
