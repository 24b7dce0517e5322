"""Small ONNX graphs over the columns of `samples`, sound and forged."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from tests.detect.samples import COLUMNS

FLOAT = TensorProto.FLOAT


def graph_of(*nodes, **constants):
    """From `rows` to `scores`."""
    graph = helper.make_graph(
        nodes,
        "sample",
        [helper.make_tensor_value_info("rows", FLOAT, [None, len(COLUMNS)])],
        [helper.make_tensor_value_info("scores", FLOAT, None)],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    versions = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 3)]
    return helper.make_model(graph, opset_imports=versions, ir_version=8)


def linear():
    nodes = helper.make_node("MatMul", ["rows", "weights"], ["sum"]), sigmoid("sum")
    return graph_of(*nodes, weights=np.float32([[2], [0], [0], [0], [0], [0]]))


def sigmoid(name):
    return helper.make_node("Sigmoid", [name], ["scores"])


def tree(**changes):
    """Nodes 0 and 2 test `rate`. The others are leaves."""
    attributes = {
        "nodes_treeids": [0] * 5,
        "nodes_nodeids": range(5),
        "nodes_featureids": [0] * 5,
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "BRANCH_LEQ", "LEAF", "LEAF"],
        "nodes_values": [0.0, 0.0, 1e6, 0.0, 0.0],
        "nodes_truenodeids": [1, 0, 3, 0, 0],
        "nodes_falsenodeids": [2, 0, 4, 0, 0],
        "target_treeids": [0] * 3,
        "target_nodeids": [1, 3, 4],
        "target_ids": [0] * 3,
        "target_weights": [0.0, 1.0, 1.0],
        "n_targets": 1,
    }
    return graph_of(
        helper.make_node(
            "TreeEnsembleRegressor", ["rows"], ["scores"], domain="ai.onnx.ml", **attributes | changes
        )
    )


def endless_loop():
    def ports(*names):
        shapes = {"turn": (TensorProto.INT64, []), "on": (TensorProto.BOOL, [])}
        return [
            helper.make_tensor_value_info(name, *shapes.get(name.split("_")[0], (FLOAT, [None, None])))
            for name in names
        ]

    steps = [helper.make_node("Identity", [name], [f"{name}_after"]) for name in ("on", "held")]
    body = helper.make_graph(steps, "body", ports("turn", "on", "held"), ports("on_after", "held_after"))
    loop = helper.make_node("Loop", ["turns", "yes", "rows"], ["sum"], body=body)
    return graph_of(loop, sigmoid("sum"), turns=np.int64(1 << 62), yes=True)


def wild_gather():
    return graph_of(helper.make_node("Gather", ["rows", "at"], ["sum"], axis=1), sigmoid("sum"), at=1 << 30)


def with_weights_in(path):
    model = linear()
    weights = model.graph.initializer[0]
    weights.ClearField("raw_data")
    weights.data_location = TensorProto.EXTERNAL
    weights.external_data.add(key="location", value=str(path))
    return model


def without_output():
    model = linear()
    model.graph.ClearField("output")
    return model
