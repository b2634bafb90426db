"""Compares the engine's hidden states and gradients with those of `transformers`.

With names or folders of real models, this writes what `transformers` computes and runs the engine's test on it.
With `--fixtures` it makes the tiny seeded models of tests/fixtures/encoders again, one of each family.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from safetensors.torch import save_file
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors, trainers
from torch import Tensor, nn
from transformers import AutoConfig, AutoModelForTokenClassification, AutoTokenizer

FIXTURES = Path("tests/fixtures/encoders")
SAMPLE = Path("examples/sample/train.conll")
LABELS = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC", "B-ORG", "I-ORG"]
PIECES = 200
POSITIONS = 64

# Each family's class has other attributes.
Classifier = Any

# The engine's name for each layer of a block, and the names of those that it has side by side.
IN_BERT = {
    "attention.input": ["attention.self.query", "attention.self.key", "attention.self.value"],
    "attention.output": ["attention.output.dense"],
    "attention.norm": ["attention.output.LayerNorm"],
    "feed_forward.input": ["intermediate.dense"],
    "feed_forward.output": ["output.dense"],
    "feed_forward.norm": ["output.LayerNorm"],
}
IN_DISTILBERT = {
    "attention.input": ["attention.q_lin", "attention.k_lin", "attention.v_lin"],
    "attention.output": ["attention.out_lin"],
    "attention.norm": ["sa_layer_norm"],
    "feed_forward.input": ["ffn.lin1"],
    "feed_forward.output": ["ffn.lin2"],
    "feed_forward.norm": ["output_layer_norm"],
}


def read(path: Path) -> list[list[list[str]]]:
    blocks = path.read_text(encoding="utf-8").strip("\n").split("\n\n")
    return [[line.split("\t") for line in block.split("\n")] for block in blocks]


def new_tokenizer(family: str) -> Tokenizer:
    """Of the family's own kind, learnt from the sample. The marks come first, with padding as piece 1."""
    marks = ["[CLS]", "[PAD]", "[SEP]", "[UNK]"] if "roberta" not in family else ["<s>", "<pad>", "</s>", "<unk>"]
    trainer: trainers.Trainer
    if family == "roberta":
        tokenizer = Tokenizer(models.BPE())
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        trainer = trainers.BpeTrainer(vocab_size=PIECES + 200, special_tokens=marks, initial_alphabet=alphabet)
    elif family == "xlm-roberta":
        tokenizer = Tokenizer(models.Unigram())
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
            [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
        )
        trainer = trainers.UnigramTrainer(vocab_size=PIECES, special_tokens=marks, unk_token="<unk>")
    else:
        tokenizer = Tokenizer(models.WordPiece(unk_token="[UNK]"))
        tokenizer.normalizer = normalizers.BertNormalizer(lowercase=family == "distilbert")
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        trainer = trainers.WordPieceTrainer(vocab_size=PIECES, special_tokens=marks)
    tokenizer.train_from_iterator((" ".join(row[0] for row in sentence) for sentence in read(SAMPLE)), trainer)
    tokenizer.post_processor = processors.BertProcessing((marks[2], 2), (marks[0], 0))
    return tokenizer


def make_tiny(family: str, folder: Path) -> None:
    """Each family also stands for another way of keeping a model's files."""
    tokenizer = new_tokenizer(family)
    inner = {"hidden_dim" if family == "distilbert" else "intermediate_size": 24}
    config = AutoConfig.for_model(
        family,
        vocab_size=tokenizer.get_vocab_size(),
        hidden_size=16,
        num_attention_heads=2,
        num_hidden_layers=2,
        max_position_embeddings=POSITIONS,
        pad_token_id=1,
        id2label=dict(enumerate(LABELS)),
        **inner,
    )
    model = AutoModelForTokenClassification.from_config(config)
    # Biases and gains start alike, which would hide a mistake in their names.
    for name, parameter in model.named_parameters():
        nn.init.normal_(parameter, 1.0 if re.search(r"(?i)norm\.weight", name) else 0.0, 0.3)
    dtype = {"xlm-roberta": torch.float16, "distilbert": torch.bfloat16}.get(family, torch.float32)
    model.to(dtype).save_pretrained(folder, max_shard_size="30KB" if family == "roberta" else "1GB")
    if family in ("bert", "roberta"):
        tokenizer.model.save(str(folder))
    else:
        tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    (folder / "tokenizer_config.json").write_text(json.dumps({"do_lower_case": family == "distilbert"}))


def gradients(model: Classifier) -> dict[str, Tensor]:
    """By the engine's names, and in its shapes."""
    base = model.base_model
    is_distilled = not hasattr(base, "encoder")
    first_position = model.config.pad_token_id + 1 if "roberta" in model.config.model_type else 0
    found = {"encoder.positions.table": base.embeddings.position_embeddings.weight.grad[first_position:]}
    layers = {"encoder.norm": [base.embeddings.LayerNorm]}
    for number, block in enumerate((base.transformer if is_distilled else base.encoder).layer):
        for ours, theirs in (IN_DISTILBERT if is_distilled else IN_BERT).items():
            layers[f"encoder.{number}.{ours}"] = [block.get_submodule(name) for name in theirs]
    for name, parts in layers.items():
        found[f"{name}.weight"] = torch.cat([part.weight.grad for part in parts]).t()
        found[f"{name}.bias"] = torch.cat([part.bias.grad for part in parts])
    return found


def write_expected(folder: Path, out: Path) -> None:
    """The loss is the sum of each word's state times `upstream`. It is computed in double precision."""
    tokenizer = AutoTokenizer.from_pretrained(folder, add_prefix_space=True)
    model = AutoModelForTokenClassification.from_pretrained(folder, dtype=torch.float64).eval()
    words = [[row[0] for row in sentence] for sentence in read(FIXTURES / "sentences.conll")]
    encoded = tokenizer(words, is_split_into_words=True, padding=True, return_tensors="pt")
    hidden = model.base_model(encoded["input_ids"], encoded["attention_mask"]).last_hidden_state
    states = torch.stack(
        [hidden[row, encoded.word_ids(row).index(word)] for row, own in enumerate(words) for word in range(len(own))]
    )
    upstream = torch.randn(states.shape).double()
    (states * upstream).sum().backward()
    expected = {"states": states, "upstream": upstream, "scores": model.classifier(states), **gradients(model)}
    save_file({name: tensor.detach().float().contiguous() for name, tensor in expected.items()}, out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*")
    parser.add_argument("--fixtures", action="store_true")
    args = parser.parse_args()
    torch.manual_seed(1)
    for family in ("bert", "roberta", "xlm-roberta", "distilbert") if args.fixtures else ():
        shutil.rmtree(FIXTURES / family, ignore_errors=True)
        make_tiny(family, FIXTURES / family)
        write_expected(FIXTURES / family, FIXTURES / f"{family}.safetensors")
    for name in args.models:
        wanted = ["*.json", "*.txt", "model*.safetensors"]
        folder = Path(name if Path(name).is_dir() else snapshot_download(name, allow_patterns=wanted))
        with tempfile.TemporaryDirectory() as scratch:
            expected = Path(scratch, "expected.safetensors")
            write_expected(folder, expected)
            command = ["cargo", "test", "-q", "--release", "--test=engine", "real_weights", "--", "--ignored"]
            variables = {"NISHAN_ENCODER": str(folder), "NISHAN_EXPECTED": str(expected)}
            print(name, flush=True)
            subprocess.run([*command, "--nocapture"], env=os.environ | variables, check=True)


if __name__ == "__main__":
    main()
