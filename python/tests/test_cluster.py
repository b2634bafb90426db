import os
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import ROOT, SAMPLE, tagged_by_command


@pytest.mark.parametrize("kind", ["txt", "parquet"])
def test_a_local_cluster_gives_what_the_command_gives(model, tmp_path, kind):
    documents, folder = (SAMPLE / "new.txt").read_text().splitlines(), tmp_path / "texts"
    folder.mkdir()
    for number, document in enumerate(documents):
        path = folder / f"{number}.{kind}"
        path.write_text(document) if kind == "txt" else pq.write_table(pa.table({"text": [document]}), path)
    local = {"RAY_ADDRESS": "local", "RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    command = [sys.executable, ROOT / "examples/tag_folder.py", model, folder, tmp_path / "out"]
    subprocess.run(command, env=os.environ | local, check=True, timeout=200)

    rows = sorted(pq.read_table(tmp_path / "out").to_pylist(), key=lambda row: (row["path"], row["start"]))
    expected = tagged_by_command(model, documents)
    assert [(row["tokens"], row["tags"]) for row in rows] == [(one["tokens"], one["tags"]) for one in expected]
    for row, one in zip(rows, expected, strict=True):
        assert all(span.items() <= other.items() for span, other in zip(row["spans"], one["spans"], strict=True))
