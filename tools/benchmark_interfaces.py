"""Tags the lines of a text through the command, the Python package and the server, and compares their speeds.

Needs the `nishan` package, and `wrk` for the load of 64 clients.
"""

import argparse
import json
import re
import subprocess
import tempfile
import time
from pathlib import Path

import nishan
from measuring import heading, ratio, row, run

SECONDS = 3
# Each request takes the next line of the file that is the script's argument.
SCRIPT = """
local bodies, number = {}, 0
function init(args) for line in io.lines(args[1]) do bodies[#bodies + 1] = line end end
function request() number = number % #bodies + 1; return wrk.format("POST", nil, nil, bodies[number]) end
"""


def served_lines(engine: Path, model: Path, documents: Path) -> int:
    script = documents.with_name("script.lua")
    script.write_text(SCRIPT)
    with subprocess.Popen([engine, "serve", "--model", model, "--port=0"], stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr
            address = server.stderr.readline().split()[-1]
            report = run("wrk", "-t1", "-c64", f"-d{SECONDS}s", "-s", script, f"{address}/tag", "--", documents).output
        finally:
            server.terminate()
    assert "Non-2xx" not in report and "Socket errors" not in report, report
    return int(re.findall(r"(\d+) requests in", report)[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("text", type=Path, help="raw text that does not repeat")
    parser.add_argument("--lines", type=int, default=10_000)
    parser.add_argument("--engine", type=Path, default=Path("target/release/engine"))
    args = parser.parse_args()
    lines = args.text.read_text(encoding="utf-8").splitlines()[: args.lines]

    tagger, start = nishan.Tagger(args.model), time.perf_counter()
    batches = (tagger.tag_all(lines[first : first + 1000]) for first in range(0, len(lines), 1000))
    tokens = [sum(len(sentence["tokens"]) for sentence in document) for batch in batches for document in batch]
    speeds = {"Python, 1,000 lines a call": sum(tokens) / (time.perf_counter() - start)}
    with tempfile.TemporaryDirectory() as scratch:
        documents = Path(scratch, "documents.jsonl")
        documents.write_text("".join(json.dumps({"text": line}, ensure_ascii=False) + "\n" for line in lines), "utf-8")
        command = sum(tokens) / run(args.engine, "tag", "--model", args.model, documents).seconds
        rounds, rest = divmod(served_lines(args.engine, args.model, documents), len(lines))
        speeds["Server, 64 clients, a line a request"] = (rounds * sum(tokens) + sum(tokens[:rest])) / SECONDS
    heading("Interfaces", "Through", "Tokens/s", "To the command")
    for name, speed in {"`engine tag --output jsonl`": command, **speeds}.items():
        row([name, f"{speed:,.0f}", ratio(speed, command)])


if __name__ == "__main__":
    main()
