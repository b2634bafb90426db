"""Running the binary under ptxsim, and reading what it counted."""

import re
from dataclasses import dataclass
from pathlib import Path

from measuring import Word

CARDS = ("gtx1080ti", "h100")
UNITS = {"k": 1e3, "M": 1e6, "G": 1e9}


@dataclass
class Simulator:
    run: Path
    engine: Path

    def command(self, card: str, profile: Path | None = None) -> list[Word]:
        """With a profile it does not look for races, which would take twice as long."""
        options: list[Word] = ["--no-races", "--profile", profile] if profile else []
        return [self.run, "--card", card, *options, "--", self.engine]


@dataclass
class Kernel:
    name: str
    spilled_bytes: int
    warp_instructions: float
    flops: float

    @property
    def multiply_adds(self) -> float:
        """In warp instructions. A lone addition counts as half of one, and idle lanes do not count."""
        return self.flops / 64


def number(text: str) -> float:
    return float(text[:-1]) * UNITS[text[-1]] if text[-1] in UNITS else float(text)


def kernels(profile: Path) -> list[Kernel]:
    rows = (line.split() for line in profile.read_text().split("\n\n")[1].splitlines()[1:])
    return [Kernel(row[0], int(row[5]), number(row[9]), number(row[10])) for row in rows]


def calls(profile: Path) -> dict[str, int]:
    """How often each kind of call to the driver was made."""
    return {name: int(count) for name, count in re.findall(r"^([a-z ]+): (\d+)", profile.read_text(), re.M)}
