"""A traced encoder's convolutions in 8-bit integers.

Plain rounding ruins CLIP's features. Four things mend that:

- All of a tensor's channels share one scale, so the narrow ones are first stretched (Nagel et al. 2019).
- A kernel reads pixels that are much alike, so its weights are rounded so as to keep their sum (Guo et al. 2022).
- A convolution's inputs are positive, so what is left of its weights' errors is a shift, which its bias undoes.
- The first convolutions are far more sensitive than the rest, so they stay in float.
"""

import copy
from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper

from captioner.pictures.preprocessing import Pixels
from captioner.sessions import open_session

LARGEST_WEIGHT = 64  # Seven bits. With eight, x86 processors without VNNI overflow their 16-bit sums.
COVERED_SHARE = 0.98  # Of the pictures, in each channel's range: one outlier does not set a scale.
NARROWEST_SHARE = 0.05  # A channel with less of the widest one's range is stretched no further.
CHANNELWISE = ("Relu", "Add", "AveragePool", "MaxPool")  # Scaling a channel before these is scaling it after them.

Calibration = Mapping[str, np.ndarray]  # By a tensor's lasting name: its channels' lows, means and highs, (3, channels)


def calibrate(traced: onnx.ModelProto, pictures: Iterable[Pixels]) -> dict[str, np.ndarray]:
    names, probed = _Network(traced).lasting_names, copy.deepcopy(traced)
    probed.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    session, seen = open_session(probed.SerializeToString()), defaultdict(list)
    for pixels in pictures:
        for name, values in zip(names.values(), session.run(list(names), {"pixels": pixels[None]}), strict=True):
            seen[name].append([reduce(values, axis=(0, 2, 3)) for reduce in (np.min, np.mean, np.max)])

    def summary(lows: np.ndarray, means: np.ndarray, highs: np.ndarray) -> np.ndarray:
        return np.stack([np.quantile(lows, 1 - COVERED_SHARE, 0), means.mean(0), np.quantile(highs, COVERED_SHARE, 0)])

    return {name: summary(*np.swapaxes(each, 0, 1)).astype(np.float32) for name, each in seen.items()}


def quantize(traced: onnx.ModelProto, calibration: Calibration, in_float: int) -> onnx.ModelProto:
    """All but the first `in_float` convolutions in integers, with the sums and pools between them."""
    network = _Network(traced)
    ranges = {tensor: calibration[name].astype(np.float32) for tensor, name in network.lasting_names.items()}
    _stretch_channels(network, ranges)
    writer, convolutions = _Writer(network, ranges), 0
    for node in network.nodes:
        convolutions += node.op_type == "Conv"
        writer.add(node, in_integers=convolutions > in_float and node.output[0] in network.results)

    read = {tensor for node in writer.nodes for tensor in node.input}
    weights = [numpy_helper.from_array(value, name) for name, value in network.weights.items() if name in read]
    graph = helper.make_graph(writer.nodes, traced.graph.name, traced.graph.input, traced.graph.output, weights)
    return helper.make_model(graph, opset_imports=traced.opset_import, ir_version=traced.ir_version)


class _Network:
    """A copy of a graph, and which of its tensors can be in integers."""

    def __init__(self, traced: onnx.ModelProto) -> None:
        self.nodes = [copy.deepcopy(node) for node in traced.graph.node]
        self.weights = {weight.name: numpy_helper.to_array(weight) for weight in traced.graph.initializer}
        self.shapes = {value.name: value.type.tensor_type.shape.dim for value in traced.graph.value_info}
        self.readers: dict[str, list[NodeProto]] = defaultdict(list)
        self.results: dict[str, str] = {}  # Of convolutions and what follows them channel by channel.
        inputs = {}
        for node in self.nodes:
            for tensor in node.input:
                self.readers[tensor].append(node)
            if node.op_type == "Conv" and np.ndim(self.weights.get(node.input[1], 0)) == 4:
                self.results[node.output[0]], inputs[node.input[0]] = node.input[1], f"{node.input[1]}/input"
                self._own_weights(node)
            elif node.op_type in CHANNELWISE and self.results.keys() >= set(node.input):
                self.results[node.output[0]] = f"{self.results[node.input[0]]}/{node.op_type}"
        # torch numbers its tensors differently from release to release, so these are named after the layers' weights.
        self.lasting_names = {
            tensor: name for tensor, name in (inputs | self.results).items() if not self.only_feeds(tensor, "Relu")
        }

    def only_feeds(self, tensor: str, operator: str) -> bool:
        return [reader.op_type for reader in self.readers[tensor]] == [operator]

    def has_even_sides(self, tensor: str) -> bool:
        return tensor in self.shapes and all(side.dim_value % 2 == 0 for side in self.shapes[tensor][2:])

    def _own_weights(self, conv: NodeProto) -> None:
        """Give it a bias, and share nothing: the exporter stores equal weights once."""
        weight, names = self.weights[conv.input[1]], [f"{conv.output[0]}/weight", f"{conv.output[0]}/bias"]
        bias = self.weights[conv.input[2]] if conv.input[2:] else np.zeros(len(weight), np.float32)
        self.weights.update(zip(names, (weight, bias), strict=True))
        conv.input[1:] = names


def _stretch_channels(network: _Network, ranges: dict[str, np.ndarray]) -> None:
    """Divide channels in the convolutions that write them, and multiply them in those that read them."""
    linked = {tensor: frozenset([tensor]) for tensor in network.results}
    for node in network.nodes:
        if node.op_type != "Conv" and node.output[0] in linked:
            joined = frozenset().union(*(linked[tensor] for tensor in (*node.input, node.output[0])))
            linked.update(dict.fromkeys(joined, joined))

    weights = network.weights
    for tensors in dict.fromkeys(linked.values()):
        uses = (node for node in network.nodes if tensors.intersection(node.input))
        readers = [node for node in uses if node.op_type == "Conv" or node.output[0] not in tensors]
        if not readers or any(node.output[0] not in network.results for node in readers):
            continue
        peaks = np.max([abs(ranges[node.input[0]]).max(0) for node in readers], 0)
        # Only half-way to equal ranges, since what the tensor gains in precision the readers' weights lose.
        widths = np.sqrt(peaks.clip(max(NARROWEST_SHARE * peaks.max(), 1e-12)))
        for tensor in tensors & ranges.keys():
            ranges[tensor] = ranges[tensor] / widths
        for _, weight, bias in (node.input for node in network.nodes if _is_conv_into(node, tensors)):
            weights[weight], weights[bias] = weights[weight] / widths[:, None, None, None], weights[bias] / widths
        for _, weight, _ in (node.input for node in readers):
            weights[weight] = weights[weight] * _as_read_by(weights[weight], widths)


def _is_conv_into(node: NodeProto, tensors: frozenset[str]) -> bool:
    return node.op_type == "Conv" and node.output[0] in tensors


def _as_read_by(weight: np.ndarray, of_channels: np.ndarray) -> np.ndarray:
    """A value for each input channel, laid out like the weights of a convolution, which may have groups."""
    groups = of_channels.reshape(-1, weight.shape[1], 1, 1)
    return groups.repeat(len(weight) // len(groups), 0)


def _round_kernels(weight: np.ndarray) -> np.ndarray:
    """To the nearest integers, except for as few in each kernel as bring its sum nearest too."""
    exact = weight.reshape(*weight.shape[:2], -1)
    errors = exact.round() - exact
    excess = errors.sum(2, keepdims=True).round()
    worst_first = (-errors * np.sign(excess)).argsort(2, stable=True).argsort(2, stable=True)
    rounded = exact.round() - np.sign(excess) * (worst_first < abs(excess))
    return rounded.clip(-LARGEST_WEIGHT, LARGEST_WEIGHT).reshape(weight.shape)


class _Writer:
    """Puts ONNX's pairs of QuantizeLinear and DequantizeLinear around nodes, which a runtime then runs in integers."""

    def __init__(self, network: _Network, ranges: dict[str, np.ndarray]) -> None:
        self.network, self.weights, self.ranges = network, network.weights, ranges
        self.nodes: list[NodeProto] = []
        self.steps: dict[str, float] = {}  # Of the tensors that have been rounded.

    def add(self, node: NodeProto, *, in_integers: bool) -> None:
        node = copy.deepcopy(node)
        if in_integers:
            for tensor in node.input:
                self._round_tensor(tensor)
            if node.op_type == "Conv":
                self._round_weights(node)
            elif node.op_type == "AveragePool":
                node = self._pool_as_convolution(node)
        node.input[:] = [f"{tensor}/rounded" if tensor in self.steps else tensor for tensor in node.input]
        self.nodes.append(node)
        if in_integers:
            self._round_tensor(node.output[0])

    def _round_tensor(self, tensor: str) -> None:
        if tensor in self.steps or tensor not in self.ranges:
            return
        low, high = self.ranges[tensor].min(), self.ranges[tensor].max()
        if self.network.only_feeds(tensor, "Add"):
            (total,) = self.network.readers[tensor]
            if self.network.only_feeds(total.output[0], "Relu"):  # Below this, the ReLU gives zero anyway.
                low = max(low, *(-self.ranges[other].max() for other in total.input if other != tensor))
        low, high = min(low, 0), max(high, 1e-6)
        self.steps[tensor] = step = (high - low) / 255
        scale = self._scale(tensor, np.array(step), np.array(round(-low / step), np.uint8))
        self.nodes += [
            helper.make_node("QuantizeLinear", [tensor, *scale], [f"{tensor}/integers"]),
            helper.make_node("DequantizeLinear", [f"{tensor}/integers", *scale], [f"{tensor}/rounded"]),
        ]

    def _round_weights(self, conv: NodeProto) -> None:
        source, weight_name, bias_name = conv.input
        weight, bias = self.weights.pop(weight_name), self.weights.pop(bias_name)
        least = abs(bias) / self.steps[source] / 2**30 + 1e-12  # Or a bias would overflow its 32 bits.
        steps = np.maximum(abs(weight).max((1, 2, 3)) / LARGEST_WEIGHT, least)
        integers = _round_kernels(weight / steps[:, None, None, None])
        errors = integers * steps[:, None, None, None] - weight
        bias = bias - (errors * _as_read_by(weight, self.ranges[source][1])).sum((1, 2, 3))
        bias_steps = steps * self.steps[source]
        self._store(weight_name, integers.astype(np.int8), steps)
        self._store(bias_name, (bias / bias_steps).round().astype(np.int32), bias_steps)

    def _pool_as_convolution(self, pool: NodeProto) -> NodeProto:
        """ONNX Runtime's own integer pool goes through floats, and is several times slower."""
        given = {each.name: helper.get_attribute_value(each) for each in pool.attribute}
        if any(given.get("pads", ())):
            return pool
        halves = given["kernel_shape"] == given.get("strides") == [2, 2]
        if not halves or (given.get("ceil_mode") and not self.network.has_even_sides(pool.input[0])):
            # Without padding this changes nothing, but its integer pool would count cells beyond the edge.
            given["count_include_pad"] = 0
            return helper.make_node(pool.op_type, pool.input, pool.output, **given)
        channels, name = self.ranges[pool.input[0]].shape[1], f"{pool.output[0]}/weight"
        self._store(name, np.ones((channels, 1, 2, 2), np.int8), np.full(channels, 0.25))
        return helper.make_node("Conv", [pool.input[0], name], pool.output, group=channels, strides=[2, 2])

    def _store(self, name: str, integers: np.ndarray, steps: np.ndarray) -> None:
        self.weights[f"{name}/integers"] = integers
        scale = self._scale(name, steps, np.zeros(len(steps), integers.dtype))
        self.nodes.append(helper.make_node("DequantizeLinear", [f"{name}/integers", *scale], [name], axis=0))

    def _scale(self, name: str, step: np.ndarray, zero: np.ndarray) -> list[str]:
        self.weights[f"{name}/step"], self.weights[f"{name}/zero"] = step.astype(np.float32), zero
        return [f"{name}/step", f"{name}/zero"]
