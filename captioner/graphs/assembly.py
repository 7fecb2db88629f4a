"""Joining the traced parts into one graph, with ONNX's own loop around the step."""

from collections.abc import Iterable

import onnx
from onnx import NodeProto, TensorProto, ValueInfoProto, helper

from captioner.graphs.tracing import Graphs


def assemble(parts: Graphs, size: int) -> onnx.ModelProto:
    carried = parts.step.graph.output[1:]
    names = [value.name.removeprefix("new_") for value in carried]
    encode, start, step, finish = (_Scope(name, part) for name, part in zip(parts._fields, parts, strict=True))

    # The body reads the memory and the options from the outer graph, and the carried values from its own inputs.
    body = helper.make_graph(
        step.nodes({name: f"before_{name}" for name in names}, "after_"),
        "step",
        [
            _scalar("iteration", TensorProto.INT64),
            _scalar("before_going", TensorProto.BOOL),
            *_like(carried, "before_"),
        ],
        [_scalar("after_going", TensorProto.BOOL), *_like(carried, "after_")],
        step.weights,
    )
    nodes = [
        *encode.nodes(),
        *start.nodes(),
        # A traced graph can take a size only from a tensor's shape.
        helper.make_node("Constant", [], ["one_axis"], value_ints=[1]),
        helper.make_node("Reshape", ["beam", "one_axis"], ["beam_shape"]),
        helper.make_node("ConstantOfShape", ["beam_shape"], ["places"]),
        helper.make_node("Constant", [], ["going"], value=helper.make_tensor("", TensorProto.BOOL, [], [True])),
        helper.make_node("Loop", ["", "going", *names], [f"last_{name}" for name in names], body=body),
        *finish.nodes({name: f"last_{name}" for name in names}),
    ]
    inputs = [
        helper.make_tensor_value_info("pixels", TensorProto.UINT8, ["images", size, size, 3]),
        *(_scalar(name, TensorProto.INT64) for name in ("beam", "min_length", "max_length", "no_repeat_ngram")),
        helper.make_tensor_value_info("opening", TensorProto.INT64, ["opening_tokens"]),
        _scalar("length_penalty", TensorProto.FLOAT),
    ]
    outputs = [
        helper.make_tensor_value_info("tokens", TensorProto.INT64, ["images", "candidates", "time"]),
        helper.make_tensor_value_info("log_scores", TensorProto.FLOAT, ["images", "candidates"]),
        helper.make_tensor_value_info("log_probabilities", TensorProto.FLOAT, ["images", "candidates", "time"]),
        helper.make_tensor_value_info("attention", TensorProto.FLOAT, ["images", "candidates", "time", "cells"]),
        helper.make_tensor_value_info("matched_words", TensorProto.INT64, ["images", "few"]),
        helper.make_tensor_value_info("matches", TensorProto.FLOAT, ["images", "few"]),
    ]
    graph = helper.make_graph(nodes, "captioner", inputs, outputs, [*encode.weights, *start.weights, *finish.weights])
    opsets = [opset for opset in parts.step.opset_import if not opset.domain]
    return helper.make_model(graph, opset_imports=opsets, ir_version=parts.step.ir_version)


class _Scope:
    """A part whose inner names are made its own, and whose inputs and outputs are wired by name."""

    def __init__(self, name: str, part: onnx.ModelProto) -> None:
        self.prefix = f"{name}/"
        self.graph = onnx.compose.add_prefix_graph(part.graph, self.prefix)
        self.weights = self.graph.initializer
        for item in (*self.graph.node, *self.weights):
            item.ClearField("metadata_props")  # torch's stack traces, with this computer's paths in them.

    def nodes(self, sources: dict[str, str] | None = None, output_prefix: str = "") -> list[NodeProto]:
        nodes = []
        for value in self.graph.input:
            name = value.name.removeprefix(self.prefix)
            nodes.append(helper.make_node("Identity", [(sources or {}).get(name, name)], [value.name]))
        nodes += self.graph.node
        for value in self.graph.output:
            name = value.name.removeprefix(f"{self.prefix}new_")
            nodes.append(helper.make_node("Identity", [value.name], [output_prefix + name]))
        return nodes


def _scalar(name: str, kind: int) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, kind, [])


def _like(values: Iterable[ValueInfoProto], prefix: str) -> list[ValueInfoProto]:
    """The same types and ranks, with every size left free."""
    return [
        helper.make_tensor_value_info(
            value.name.replace("new_", prefix), tensor.elem_type, [None] * len(tensor.shape.dim)
        )
        for value in values
        for tensor in [value.type.tensor_type]
    ]
