"""A trained network as an ONNX graph that does less arithmetic for the same answer.

A sequence starts with its one-hot columns, which most rows share with many others. The graph finds a
batch's distinct starts, and takes only those through the convolutions and a one-way LSTM. Each row then
goes on from its start's state. Tracing cannot write that, so the graph is built layer by layer.
"""

from typing import Any

import numpy as np
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import nn

from ids_plugin.compiled import Array
from ids_plugin.detect.specialists.members import INPUT
from ids_plugin.detect.specialists.scaling import STEP, Scaling
from ids_plugin.learn.specialists.networks import Attention, Convolution, Network, Recurrent, Residual

_OPSET, _IR_VERSION = 17, 8
_END = 1 << 30


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: dict[tuple[object, ...], Any] = {}

    def outputs(self, count: int, operator: str, *inputs: Any, **attributes: Any) -> list[str]:
        """An input is the name of an earlier output, or a constant."""
        names = [f"t{len(self.nodes)}.{number}" for number in range(count)]
        named = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        self.nodes.append(helper.make_node(operator, named, names, **attributes))
        return names

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        return self.outputs(1, operator, *inputs, **attributes)[0]

    def slice(self, value: str, axis: int, start: int, end: int = _END) -> str:
        return self("Slice", value, [start], [end], [axis])

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        key = array.dtype, array.shape, array.tobytes()
        if key not in self.constants:
            self.constants[key] = numpy_helper.from_array(array, f"c{len(self.constants)}")
        return str(self.constants[key].name)


@torch.no_grad()
def to_onnx(network: Network, scaling: Scaling) -> Array:
    graph = _Graph()
    overall = list(network.overall)
    margin = -(-_reach(network.local) // STEP)  # steps at a cut that see beyond it
    shared = scaling.numbers_from // STEP - margin
    if shared <= 2 * margin or not len(scaling.plain):
        value = _local(graph, network.local, INPUT)
    else:
        starts = graph.slice(INPUT, 1, 0, (shared + margin) * STEP)
        distinct, _, which = graph.outputs(3, "Unique", starts, axis=0)
        head = graph.slice(_local(graph, network.local, distinct), 0, 0, shared)
        rest = graph.slice(INPUT, 1, (shared - margin) * STEP)
        tail = graph.slice(_local(graph, network.local, rest), 0, margin)
        if isinstance(first := overall[0], Recurrent) and not first.lstm.bidirectional:
            state = [graph("Gather", each, which, axis=1) for each in _lstm(graph, first.lstm, head)[1:]]
            value, overall = _recurrent(graph, first, tail, *state), overall[1:]
        else:
            value = graph("Concat", graph("Gather", head, which, axis=1), tail, axis=0)
    for layer in overall:
        value = _layer(graph, layer, value)
    output = graph("Sigmoid", graph("Gather", value, -1, axis=1))
    body = helper.make_graph(
        graph.nodes,
        "specialist",
        [helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, ["rows", scaling.width])],
        [helper.make_tensor_value_info(output, TensorProto.FLOAT, ["rows"])],
        list(graph.constants.values()),
    )
    model = helper.make_model(body, ir_version=_IR_VERSION, opset_imports=[helper.make_opsetid("", _OPSET)])
    return np.frombuffer(model.SerializeToString(), np.uint8)


def _reach(local: nn.Module) -> int:
    """How many positions to either side a step depends on."""
    reach, stride = 0, 1
    for layer in local.modules():
        reach += stride * isinstance(layer, Convolution)
        stride *= 2 if isinstance(layer, nn.MaxPool1d) else 1
    return reach


def _local(graph: _Graph, local: nn.Module, sequences: str) -> str:
    """As pictures one line high, for which onnxruntime has its fastest kernels."""
    value = _layer(graph, local, graph("Unsqueeze", sequences, [1, 2]))
    return graph("Transpose", graph("Squeeze", value, [2]), perm=[2, 0, 1])


def _layer(graph: _Graph, layer: nn.Module, value: str) -> str:
    match layer:
        case nn.Sequential():
            output = value
            for each in layer:
                output = _layer(graph, each, output)
            return graph("Add", output, value) if isinstance(layer, Residual) else output
        case Convolution():
            return graph(
                "Relu", graph("Conv", value, layer.weight[:, :, None], layer.bias, pads=[0, 1, 0, 1])
            )
        case nn.MaxPool1d():
            return graph("MaxPool", value, kernel_shape=[1, 2], strides=[1, 2])
        case nn.BatchNorm1d():
            numbers = layer.weight, layer.bias, layer.running_mean, layer.running_var
            return graph("BatchNormalization", value, *numbers, epsilon=layer.eps)
        case Attention():
            return _attention(graph, layer, value)
        case Recurrent():
            return _recurrent(graph, layer, value)
        case nn.Linear():
            return _dense(graph, value, layer.weight, layer.bias)
        case nn.ReLU():
            return graph("Relu", value)
        case nn.Dropout():
            return value
    raise TypeError(f"{type(layer).__name__} has no ONNX form")


def _dense(graph: _Graph, value: str, weight: torch.Tensor, bias: torch.Tensor) -> str:
    return graph("Add", graph("MatMul", value, weight.T), bias)


def _attention(graph: _Graph, layer: Attention, steps: str) -> str:
    def by_head(number: int, order: list[int], factor: float = 1) -> str:
        weight, bias = (each.chunk(3)[number] * factor for each in (layer.in_proj_weight, layer.in_proj_bias))
        heads = graph("Reshape", _dense(graph, steps, weight, bias), [0, 0, layer.num_heads, layer.head_dim])
        return graph("Transpose", heads, perm=order)

    queries, keys = by_head(0, [1, 2, 0, 3], layer.head_dim**-0.5), by_head(1, [1, 2, 3, 0])
    mixed = graph("MatMul", graph("Softmax", graph("MatMul", queries, keys)), by_head(2, [1, 2, 0, 3]))
    joined = graph("Reshape", graph("Transpose", mixed, perm=[2, 0, 1, 3]), [0, 0, layer.embed_dim])
    return graph("Add", steps, _dense(graph, joined, layer.out_proj.weight, layer.out_proj.bias))


def _recurrent(graph: _Graph, layer: Recurrent, steps: str, *state: str) -> str:
    outputs, last, _ = _lstm(graph, layer.lstm, steps, *state)
    if layer.every_step:
        return graph("Reshape", graph("Transpose", outputs, perm=[0, 2, 1, 3]), [0, 0, -1])
    return graph("Reshape", graph("Transpose", last, perm=[1, 0, 2]), [0, -1])


def _lstm(graph: _Graph, lstm: nn.LSTM, steps: str, *state: str) -> list[str]:
    """Every step's output, and the last hidden and cell states."""

    def stacked(prefix: str) -> torch.Tensor:
        """By direction. PyTorch's gates are input, forget, cell, output; ONNX has output second."""
        ways = (each.chunk(4) for name, each in lstm.named_parameters() if name.startswith(prefix))
        return torch.stack([torch.cat([gates[k] for k in (0, 3, 1, 2)]) for gates in ways])

    weights = (
        stacked("weight_ih"),
        stacked("weight_hh"),
        torch.cat([stacked("bias_ih"), stacked("bias_hh")], 1),
    )
    direction = "bidirectional" if lstm.bidirectional else "forward"
    return graph.outputs(
        3, "LSTM", steps, *weights, "", *state, hidden_size=lstm.hidden_size, direction=direction
    )
