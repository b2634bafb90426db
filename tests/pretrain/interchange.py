"""Checks that gensim and fastText load what `engine pretrain` writes, and makes the fixtures in data/ with fastText.

Needs fasttext and gensim, so `cargo test` does not run it.
"""

import argparse
import random
import subprocess
import tempfile
from pathlib import Path

import fasttext
import numpy as np
from gensim.models import KeyedVectors
from gensim.models.fasttext import load_facebook_model

SEEN = ["Hà_Nội", "người", "Việt", "ở", "سنڌي", "ٻولي", "۽", "پاکستان", "the", "a", "😀", "\N{NO-BREAK SPACE}", "東京"]
UNSEEN = ["Hà_Nam", "Việt_kiều", "سنڌين", "ٻوليون", "them", "😀😀", "京"]


def write_text(folder: Path) -> Path:
    draw, text = random.Random(0), folder / "text.txt"
    text.write_text("".join(" ".join(draw.choices(SEEN, k=8)) + "\n" for _ in range(300)), encoding="utf-8")
    return text


def make_fixtures(text: Path) -> None:
    data = Path(__file__).parent / "data"
    # fastText initialises a tenth of its matrix for each thread, and leaves the rest as it finds it.
    model = fasttext.train_unsupervised(str(text), dim=4, bucket=97, minn=1, maxn=4, t=1, thread=11, verbose=0)
    model.save_model(str(data / "fasttext.bin"))
    rows = [" ".join([word, *map(str, model[word])]) + "\n" for word in [*model.words, *UNSEEN]]
    (data / "fasttext-expected.txt").write_text("".join(rows), encoding="utf-8")


def check(engine: Path, text: Path) -> None:
    def pretrain(method: str, name: str, *options: str) -> str:
        out = str(text.with_name(name))
        command = [str(engine), "pretrain", method, f"--text={text}", f"--out={out}", "--tokenized", "--threads=1"]
        subprocess.run([*command, "--force", *options], check=True, capture_output=True)
        return out

    for level in ("--level=word", "--level=char"):
        glove = KeyedVectors.load_word2vec_format(pretrain("glove", "glove.vec", level))
        for other in (
            KeyedVectors.load_word2vec_format(pretrain("glove", "glove.vec.gz", level)),
            KeyedVectors.load_word2vec_format(pretrain("glove", "glove.bin", level), binary=True),
            KeyedVectors.load_word2vec_format(pretrain("glove", "glove.txt", level, "--format=glove"), no_header=True),
        ):
            assert other.index_to_key == glove.index_to_key
            np.testing.assert_array_equal(other.vectors, glove.vectors)

        options = (level, "--buckets=5000", "--subsample=0")
        ours = KeyedVectors.load_word2vec_format(pretrain("fasttext", "fasttext.vec", *options))
        binary = pretrain("fasttext", "fasttext.bin", *options)
        for model in (fasttext.load_model(binary), load_facebook_model(binary).wv):
            np.testing.assert_allclose([model[word] for word in ours.index_to_key], ours.vectors, atol=1e-5)
    print("gensim and fastText read every format back")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", type=Path, default=Path("target/release/engine"))
    parser.add_argument("--make-fixtures", action="store_true")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        text = write_text(Path(folder))
        if args.make_fixtures:
            make_fixtures(text)
        check(args.engine, text)


if __name__ == "__main__":
    main()
