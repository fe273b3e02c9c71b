"""Build an ONNX graph whose generated tensor names never collide with column names."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

ML_DOMAIN = "ai.onnx.ml"
#: `TreeEnsemble` requires these versions. Using no later ones supports the most runtimes.
OPSETS, IR_VERSION = {"": 21, ML_DOMAIN: 5}, 10


def escape_invalid_utf8(value: Any) -> str:
    """Return `value` as a string, with backslash escapes for anything that is not valid UTF-8."""
    raw = value if isinstance(value, bytes) else str(value).encode("utf-8", "backslashreplace")
    return raw.decode("utf-8", "backslashreplace")


def make_tensor(value: Any, name: str | None = None) -> onnx.TensorProto:
    array = np.asarray(value)
    if array.dtype != object:
        return numpy_helper.from_array(array.astype(array.dtype.newbyteorder("=")), name)
    strings = [escape_invalid_utf8(item).encode() for item in array]
    return onnx.TensorProto(
        name=name, data_type=onnx.TensorProto.STRING, dims=array.shape, string_data=strings
    )


def make_value_info(
    name: str, dtype: DTypeLike, *shape: int | str, description: str = ""
) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape, description
    )


class GraphBuilder:
    def __init__(self, reserved: Iterable[str]) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.outputs: list[onnx.ValueInfoProto] = []
        self._used_names, self._counter = {"", *reserved}, count()

    def reserve_name(self, name: str) -> str:
        """Reserve and return `name`, with underscores appended until it is unique."""
        while name in self._used_names:
            name += "_"
        self._used_names.add(name)
        return name

    def add_constant(self, value: Any) -> str:
        name = self.reserve_name(f"constant_{next(self._counter)}")
        self.constants.append(make_tensor(value, name))
        return name

    def add_multi_output_node(
        self, output_count: int, operator: str, *operands: Any, **attributes: Any
    ) -> list[str]:
        """Add a node and return its output names. An operand is a tensor name or a constant value."""
        sources = [
            operand if isinstance(operand, str) else self.add_constant(operand) for operand in operands
        ]
        names = [self.reserve_name(f"{operator}_{next(self._counter)}") for _ in range(output_count)]
        self.nodes.append(helper.make_node(operator, sources, names, names[0], **attributes))
        return names

    def add_node(self, operator: str, *operands: Any, **attributes: Any) -> str:
        return self.add_multi_output_node(1, operator, *operands, **attributes)[0]

    def cast(self, source: str, dtype: DTypeLike) -> str:
        return self.add_node("Cast", source, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def find_first_true(self, mask: str) -> str:
        """Return the index (n_samples, 1) of the first true value in each row of `mask`."""
        return self.add_node("ArgMax", self.cast(mask, np.int32), axis=1)

    def concat_columns(self, parts: Sequence[str]) -> str:
        return parts[0] if len(parts) == 1 else self.add_node("Concat", *parts, axis=1)

    def add_output(self, name: str, source: str, dtype: DTypeLike, *shape: int | str) -> None:
        name = self.reserve_name(name)
        self.nodes.append(helper.make_node("Identity", [source], [name], name))
        self.outputs.append(make_value_info(name, dtype, *shape))

    def build_model(self, graph_name: str) -> onnx.ModelProto:
        return helper.make_model(
            helper.make_graph(self.nodes, graph_name, self.inputs, self.outputs, self.constants),
            opset_imports=[helper.make_opsetid(*entry) for entry in OPSETS.items()],
            ir_version=IR_VERSION,
            producer_name="xboost",
        )
