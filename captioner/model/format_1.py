"""Bringing what release 0.2.0 stored up to the present format. Nothing here imports torch."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

Value = TypeVar("Value")

_KERNEL_WEIGHT = re.compile(r"kernel\.(weight|bias)_(ih|hh)_l0$")
_LAYERS = {"ih": "from_input", "hh": "from_hidden"}


def language(words: Sequence[str], max_length: int) -> dict[str, Any]:
    return {"pieces": words, "treebank": True, "max_length": max_length}


def upgrade_header(header: Mapping[str, Any]) -> dict[str, Any]:
    return {**header, "language": language(header["vocabulary"], header["max_length"])}


def upgrade_tensors(tensors: Mapping[str, Value]) -> dict[str, Value]:
    """The recurrent cells held their weights under the names of torch's own layers."""
    return {
        _KERNEL_WEIGHT.sub(lambda name: f"{_LAYERS[name[2]]}.{name[1]}", name): value for name, value in tensors.items()
    }


def upgrade_average(average: list[Value], names: Sequence[str]) -> list[Value]:
    """A checkpoint's moving average is in the weights' order, and torch's layers put both matrices first."""
    average = list(average)
    for index, name in enumerate(names):
        if average and name.endswith("kernel.weight_hh_l0"):
            average[index], average[index + 1] = average[index + 1], average[index]
    return average
