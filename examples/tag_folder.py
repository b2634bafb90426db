"""Tags a folder of text or Parquet files on Ray Data, and writes a Parquet row for each sentence.

    python examples/tag_folder.py runs/first texts/ tagged/ --workers 4

Each line of a text file, or each row of a Parquet file's `text` column, is a document, and offsets count within it.
With RAY_ADDRESS set, it runs on that cluster, whose workers need the `nishan` package and must all see both folders.
"""

import argparse
from pathlib import Path

import nishan
import pyarrow as pa
import ray

SPAN = pa.struct(
    {"start": pa.int64(), "end": pa.int64(), "text": pa.string(), "label": pa.string(), "probability": pa.float64()}
)
STRINGS = pa.list_(pa.string())
SCHEMA = pa.schema(
    {
        "path": pa.string(),
        "document": pa.string(),
        "start": pa.int64(),
        "tokens": STRINGS,
        "tags": STRINGS,
        "spans": pa.list_(SPAN),
    }
)


class Worker:
    """Ray makes one for each worker, so the model is loaded once there. It travels as bytes, through Ray's store."""

    def __init__(self, model: "ray.ObjectRef[bytes]") -> None:
        self.tagger = nishan.Tagger(ray.get(model), threads=1)

    def __call__(self, batch: pa.Table) -> pa.Table:
        documents = [text or "" for text in batch["text"].to_pylist()]
        tagged = zip(batch["path"].to_pylist(), documents, self.tagger.tag_all(documents), strict=True)
        rows = [
            {"path": path, "document": document, **sentence}
            for path, document, sentences in tagged
            for sentence in sentences
        ]
        return pa.Table.from_pylist(rows, SCHEMA)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path, help="a model file, or the folder of a run")
    parser.add_argument("folder", type=Path)
    parser.add_argument("out", type=Path, help="a folder that does not exist yet")
    parser.add_argument("--workers", type=int, default=2)
    args = parser.parse_args()
    if args.out.exists():
        parser.error(f"{args.out} already exists")
    model = ray.put((args.model / "model.safetensors" if args.model.is_dir() else args.model).read_bytes())
    read = ray.data.read_parquet if any(args.folder.rglob("*.parquet")) else ray.data.read_text
    # Workers take under a core each, which leaves room for the tasks that read and write.
    workers = ray.data.ActorPoolStrategy(size=args.workers)
    documents = read(str(args.folder.resolve()), include_paths=True)
    tagged = documents.map_batches(
        Worker, fn_constructor_args=[model], compute=workers, num_cpus=0.5, batch_size=2048, batch_format="pyarrow"
    )
    tagged.write_parquet(str(args.out.resolve()))


if __name__ == "__main__":
    main()
