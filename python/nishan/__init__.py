"""Trains and runs sequence taggers: named entities, parts of speech and chunks.

tagger = nishan.train("train.conll", out="runs/first").tagger
for sentence in tagger.tag("Amina lives in Karachi."):
    print(sentence["spans"])
"""

import json
import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

from . import _native
from ._native import NishanError

__all__ = ["Alternative", "Document", "Epoch", "NishanError", "Run", "Sentence", "Sentences", "Span", "Tagger", "train"]

Path = str | os.PathLike[str]
Document = str | Sequence[str] | Mapping[str, Any]
"""Raw text, one sentence's tokens, or a mapping with `text` or `tokens`, and perhaps `force`, `forbid` and `id`."""


class Span(TypedDict):
    """`text[start:end]` is the entity, in the text that was given."""

    start: int
    end: int
    text: str
    label: str
    probability: float
    token_start: int
    token_end: int


class Alternative(TypedDict):
    tags: list[str]
    probability: float


class _Extras(TypedDict, total=False):
    id: Any
    n_best: list[Alternative]


class Sentence(_Extras):
    """The same object as a line of `engine tag --output jsonl`."""

    text: str
    start: int
    tokens: list[str]
    offsets: list[tuple[int, int]]
    tags: list[str]
    probabilities: list[float]
    probability: float
    spans: list[Span]


class Epoch(TypedDict):
    """A line of a run's log. Scores are percentages."""

    epoch: int
    loss: float
    train_accuracy: float
    dev_precision: float
    dev_recall: float
    dev_f1: float
    train_seconds: float
    train_tokens_per_s: float


class Sentences(list[Sentence]):
    """The sentences of one document. A notebook shows them with their entities in colour."""

    _has_plain_tags = False

    @property
    def spans(self) -> list[Span]:
        return [span for sentence in self for span in sentence["spans"]]

    def _repr_html_(self) -> str:
        return _native.render([{**sentence, "id": None} for sentence in self], self._has_plain_tags)


class _PlainSentences(Sentences):
    _has_plain_tags = True


def _paths(paths: Path | Iterable[Path] | None) -> list[Path]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths or [])


def _document(document: Document) -> Mapping[str, Any]:
    if isinstance(document, str):
        return {"text": document}
    return document if isinstance(document, Mapping) else {"tokens": list(document)}


def _with_id(document: Mapping[str, Any], sentences: list[Sentence]) -> list[Sentence]:
    """Each sentence gets the very object that is the document's id. With no words, an empty sentence carries it."""
    if document.get("id") is None:
        return sentences
    empty = Sentence(
        text=document.get("text") or "",
        start=0,
        tokens=[],
        offsets=[],
        tags=[],
        probabilities=[],
        probability=1.0,
        spans=[],
    )
    return [{"id": document["id"], **sentence} for sentence in sentences or [empty]]


def _warn(messages: Iterable[str]) -> None:
    for message in messages:
        warnings.warn(message, stacklevel=3)


class Tagger:
    """A model that is ready to tag. It pickles with the model inside, and other threads run while it works."""

    def __init__(
        self,
        model: Path | bytes,
        *,
        segmenter: Path | bytes | None = None,
        gpu: int | None = None,
        threads: int | None = None,
    ) -> None:
        """`model` is a model file, the folder of a run, or a file's bytes. With no `gpu`, it runs on the CPU."""
        self._engines = {os.getpid(): _native.Engine(model, segmenter, gpu, threads)}
        self._device = {"gpu": gpu, "threads": threads}
        self.labels, has_plain_tags = self._engine.labels()
        self._sentences = _PlainSentences if has_plain_tags else Sentences

    @property
    def _engine(self) -> _native.Engine:
        """That of this process. A forked one inherits its parent's engine without the threads, and cannot use it."""
        if os.getpid() not in self._engines:
            if self._device["gpu"] is not None:
                raise NishanError("a GPU cannot be used after a fork\nhelp: start workers with the spawn method")
            inherited = next(iter(self._engines.values()))
            self._engines[os.getpid()] = inherited.forked(self._device["threads"])
        return self._engines[os.getpid()]

    def __getstate__(self) -> dict[str, Any]:
        model, segmenter = self._engine.files()
        return {"model": model, "segmenter": segmenter, **self._device}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Tagger.__init__(self, **state)

    def tag(self, document: Document, *, threshold: float = 0.0, n_best: int = 0, tokenized: bool = False) -> Sentences:
        """The sentences of one document. Entities less likely than `threshold` are left out."""
        return self.tag_all([document], threshold=threshold, n_best=n_best, tokenized=tokenized)[0]

    def tag_all(
        self, documents: Iterable[Document], *, threshold: float = 0.0, n_best: int = 0, tokenized: bool = False
    ) -> list[Sentences]:
        """As `tag` for each document, and much faster than one at a time."""
        if isinstance(documents, str | Mapping):
            raise TypeError("tag_all takes several documents; give one to tag")
        options = {"threshold": float(threshold), "n_best": n_best, "tokenized": tokenized}
        given = [_document(document) for document in documents]
        tagged, messages = self._engine.tag([{**document, "id": None} for document in given], options)
        _warn(messages)
        return [self._sentences(_with_id(*pair)) for pair in zip(given, tagged, strict=True)]

    def evaluate(self, gold: Path | Iterable[Path]) -> dict[str, Any]:
        """Scores on labelled files, as `engine eval --json` gives them."""
        report, messages = self._engine.evaluate(_paths(gold))
        _warn(messages)
        return report


@dataclass(frozen=True)
class Run:
    tagger: Tagger
    """The model that was best on the dev set."""
    epochs: list[Epoch]
    test: dict[str, Any] | None


def _assignment(key: str, value: object) -> str:
    if isinstance(value, str | os.PathLike):
        return f"{key}={os.fspath(value)}"
    return f"{key}={json.dumps(value, default=os.fspath, ensure_ascii=False)}"


def train(
    train: Path | Iterable[Path],
    *,
    out: Path,
    dev: Path | Iterable[Path] | None = None,
    test: Path | Iterable[Path] | None = None,
    preset: str | None = None,
    encoder: Path | None = None,
    config: Path | None = None,
    settings: Mapping[str, object] | None = None,
    init: Path | None = None,
    forget_types: bool = False,
    resume: bool = False,
    overwrite: bool = False,
    segmenter: bool = False,
    gpu: int | None = None,
    threads: int | None = None,
    on_epoch: Callable[[Epoch], None] | None = None,
) -> Run:
    """Does what `engine train` does. `settings` has dotted keys, such as `{"training.epochs": 10}`."""

    def callback(event: str | Epoch) -> None:
        if isinstance(event, str):
            _warn([event])
        elif on_epoch:
            on_epoch(event)

    arguments = {
        "train": _paths(train),
        "dev": _paths(dev),
        "test": _paths(test),
        "out": out,
        "preset": preset,
        "encoder": encoder,
        "config": config,
        "assignments": [_assignment(key, value) for key, value in (settings or {}).items()],
        "init": init,
        "forget_types": forget_types,
        "resume": resume,
        "overwrite": overwrite,
        "segmenter": segmenter,
        "gpu": gpu,
        "threads": threads,
    }
    epochs, report = _native.train(arguments, callback)
    return Run(Tagger(out, gpu=gpu, threads=threads), epochs, report)
