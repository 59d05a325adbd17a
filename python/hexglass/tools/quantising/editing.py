"""Looks values up in a model's main graph, and changes it in place."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike

from hexglass.model.loading import Model
from hexglass.model.signature import Array
from hexglass.model.values import constant_values, value_infos, values_read

MOVERS = ("Flatten", "Reshape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze")


class GraphIndex:
    """Describes the graph as it was when the index was made."""

    def __init__(self, model: Model) -> None:
        self.model, self.graph = model, model.proto.graph
        self.constants = {tensor.name: tensor for tensor in self.graph.initializer}
        self.infos = value_infos(model)
        self.outputs = {output.name for output in self.graph.output}
        self.producers = {name: node for node in self.graph.node for name in node.output}
        self.readers: dict[str, list[onnx.NodeProto]] = defaultdict(list)
        for node in self.graph.node:
            for name in values_read(node):
                self.readers[name].append(node)
        self._names = {*self.constants, *self.infos, *self.producers, *(node.name for node in self.graph.node)}

    def is_float(self, name: str) -> bool:
        if name in self.constants:
            return self.constants[name].data_type == onnx.TensorProto.FLOAT
        return name in self.infos and self.infos[name].type.tensor_type.elem_type == onnx.TensorProto.FLOAT

    def rank(self, name: str) -> int | None:
        if name in self.constants:
            return len(self.constants[name].dims)
        known = name in self.infos and self.infos[name].type.tensor_type.HasField("shape")
        return len(self.infos[name].type.tensor_type.shape.dim) if known else None

    def values(self, name: str) -> Array:
        return constant_values(self.model, {name})[name]

    def scalar(self, name: str) -> float | None:
        is_one = name in self.constants and np.prod(self.constants[name].dims) == 1
        return float(self.values(name).item()) if is_one else None

    def sole_reader(self, name: str, *op_types: str) -> onnx.NodeProto | None:
        readers = self.readers[name]
        is_sole = len(readers) == 1 and name not in self.outputs and readers[0].op_type in op_types
        return readers[0] if is_sole else None

    def varying(self) -> set[str]:
        """The values that depend on more of the inputs than their shapes."""
        found = {value.name for value in self.graph.input} - self.constants.keys()
        for node in self.graph.node:
            if node.op_type not in ("Shape", "Size") and not found.isdisjoint(values_read(node)):
                found.update(node.output)
        return found

    def new_name(self, like: str) -> str:
        while like in self._names:
            like += "_"
        self._names.add(like)
        return like

    def new_constant(self, like: str, values: ArrayLike) -> str:
        self.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(values), name := self.new_name(like)))
        return name

    def new_node(self, like: str, op_type: str, *inputs: str, **attributes: Any) -> onnx.NodeProto:
        name = self.new_name(f"{like}/{op_type}")
        return onnx.helper.make_node(op_type, inputs, [name], name, **attributes)

    def replace(self, replacements: dict[str, Iterable[onnx.NodeProto]]) -> None:
        """Puts other nodes in the place of those with these names, and drops what nothing reads any more."""
        nodes = [new for node in self.graph.node for new in replacements.get(node.name, [node])]
        needed, kept = set(self.outputs), []
        for node in reversed(nodes):
            if not needed.isdisjoint(node.output):
                needed.update(values_read(node))
                kept.append(onnx.NodeProto.FromString(node.SerializeToString()))
        self.graph.ClearField("node")
        self.graph.node.extend(reversed(kept))
        for position in reversed(range(len(self.graph.initializer))):
            if self.graph.initializer[position].name not in needed:
                del self.graph.initializer[position]
