"""The PyTorch CaBiLSTM, and then the same weights in ONNX Runtime, in f32 and with its dynamic int8 quantisation.

Prints what torch_cabilstm.py does, and then a line for each precision. Batching and Viterbi are the PyTorch peer's.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from columns import read
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.quantization import QuantType, quantize_dynamic
from torch import Tensor, nn
from torch_batches import Batch
from torch_cabilstm import CaBiLstm, parse_arguments
from torch_harness import measure, run


class Graph:
    """Builds an ONNX graph a node at a time. An input is a node's name or a constant."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def name(self, value: str | Tensor | list[int]) -> str:
        if isinstance(value, str):
            return value
        array = value.detach().numpy() if isinstance(value, Tensor) else np.array(value, np.int64)
        self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def add(self, op: str, *inputs: str | Tensor | list[int], skipped: int = 0, **attributes: object) -> str:
        output = f"node{len(self.nodes)}"
        node = helper.make_node(op, [self.name(value) for value in inputs], [""] * skipped + [output])
        node.attribute.extend(helper.make_attribute(key, value) for key, value in attributes.items())
        self.nodes.append(node)
        return output

    def linear(self, x: str, weight: Tensor, bias: Tensor) -> str:
        return self.add("Add", self.add("MatMul", x, weight.T.contiguous()), bias)

    def bilstm(self, lstm: nn.LSTM, x: str, lengths: str, ends_only: bool) -> str:
        def both(name: str) -> Tensor:
            gates = torch.stack([getattr(lstm, f"{name}_l0"), getattr(lstm, f"{name}_l0_reverse")]).chunk(4, 1)
            return torch.cat([gates[0], gates[3], gates[1], gates[2]], 1)

        weights = both("weight_ih"), both("weight_hh"), torch.cat([both("bias_ih"), both("bias_hh")], 1)
        steps, size = self.add("Transpose", x, perm=[1, 0, 2]), lstm.hidden_size
        out = self.add("LSTM", steps, *weights, lengths, skipped=ends_only, hidden_size=size, direction="bidirectional")
        order, shape = ([1, 0, 2], [0, -1]) if ends_only else ([2, 0, 1, 3], [0, 0, -1])
        return self.add("Reshape", self.add("Transpose", out, perm=order), shape)


def export(model: CaBiLstm) -> onnx.ModelProto:
    graph = Graph()
    characters = graph.add("Gather", model.char.weight, "spellings")
    spelled = graph.add("Gather", graph.bilstm(model.char_lstm, characters, "spelling_lengths", True), "of_token")
    x = graph.add("Concat", graph.add("Gather", model.word.weight, "words"), spelled, axis=2)
    x = graph.linear(graph.bilstm(model.word_lstm, x, "lengths", False), model.dense.weight, model.dense.bias)
    thirds = zip(model.qkv.weight.chunk(3), model.qkv.bias.chunk(3), strict=True)
    mixed = graph.add("MultiHeadAttention", *(graph.linear(x, *third) for third in thirds), "", "lengths", num_heads=8)
    graph.nodes[-1].domain = "com.microsoft"
    x = graph.add("Add", x, graph.linear(mixed, model.out.weight, model.out.bias))
    output = helper.make_tensor_value_info(graph.linear(x, model.emit.weight, model.emit.bias), TensorProto.FLOAT, None)
    ranks = {"words": 2, "spellings": 2, "of_token": 2, "lengths": 1, "spelling_lengths": 1}
    inputs = [helper.make_tensor_value_info(name, TensorProto.INT32, [None] * rank) for name, rank in ranks.items()]
    sets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    whole = helper.make_graph(graph.nodes, "cabilstm", inputs, [output], graph.constants)
    return helper.make_model(whole, opset_imports=sets, ir_version=8)


def use_session(model: CaBiLstm, path: Path, threads: int | None) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or 0
    session = onnxruntime.InferenceSession(path, options)

    def scores(words: Tensor, batch: Batch) -> Tensor:
        given = dict(zip(("spellings", "spelling_lengths", "of_token"), batch.extras, strict=True))
        given |= {"words": words, "lengths": batch.lengths}
        return torch.from_numpy(session.run(None, {name: value.int().numpy() for name, value in given.items()})[0])

    model.scores = scores  # type: ignore[method-assign]


def main() -> None:
    args = parse_arguments()
    model = run(CaBiLstm, args)
    assert isinstance(model, CaBiLstm)
    # Otherwise PyTorch's idle threads would compete with ONNX Runtime's.
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        exact, rounded = Path(folder, "f32.onnx"), Path(folder, "int8.onnx")
        onnx.save(export(model), exact)
        extra = {"DefaultTensorType": TensorProto.FLOAT}
        quantize_dynamic(
            exact, rounded, ["MatMul", "LSTM"], weight_type=QuantType.QInt8, reduce_range=True, extra_options=extra
        )
        for path in exact, rounded:
            use_session(model, path, args.threads)
            print(json.dumps({"precision": path.stem} | measure(model, read(args.test), args)))


if __name__ == "__main__":
    main()
